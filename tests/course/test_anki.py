"""The flashcards in Anki's own library: `make test-real`, which installs it."""

import pytest

from helpers.course import interview

pytestmark = pytest.mark.real


def test_importing_twice_gives_one_card_for_each_question_and_language(tmp_path):
    anki = pytest.importorskip("anki.collection")
    interview.write_flashcards(file := tmp_path / "cards.txt")
    collection = anki.Collection(str(tmp_path / "collection.anki2"))
    for _ in range(2):
        settings = collection.get_csv_metadata(str(file), None)
        collection.import_csv(anki.ImportCsvRequest(path=str(file), metadata=settings))
        for language in ("en", "zh"):
            found = collection.find_notes(f'"deck:Vocabulary expansion" tag:{language}')
            assert len(found) == len(interview.questions())
    front, back = collection.get_note(min(found)).fields
    assert front == interview.questions()[0].wordings["zh"].ask and "<details>" in back
    collection.close()
