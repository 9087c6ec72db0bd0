import pytest

import helpers


@pytest.mark.parametrize(
    ("weights", "main_file"), [(True, "model.safetensors"), (False, "tokenizer.json")]
)
def test_a_failed_download_gives_its_cause_unless_the_cache_will_do(
    weights, main_file, tmp_path, monkeypatch
):
    def fail(*_, **__):
        raise ConnectionError("connection reset")

    (config := tmp_path / "config.json").touch()
    monkeypatch.setattr("helpers.files.hub.snapshot_download", fail)
    monkeypatch.setattr("helpers.files.hub.try_to_load_from_cache", lambda *_: str(config))
    with pytest.raises(helpers.VocabError, match=r"could not be fetched.*connection reset"):
        helpers.model_folder("owner/name", weights=weights)
    (tmp_path / main_file).touch()
    assert helpers.model_folder("owner/name", weights=weights) == tmp_path
