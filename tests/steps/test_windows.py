"""No command deletes, moves or overwrites a file while it is in use, which Windows would refuse."""

import gc
import mmap
import sys
import tempfile

import pytest
from support import load
from windows_rules import windows_rules

import helpers
from helpers.cli import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the rules are read from /proc")


@pytest.fixture
def refusals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gc.disable()  # a file must not depend on a chance collection to be let go
    with windows_rules(tmp_path) as found:
        yield found
    gc.enable()


def test_the_rules_see_what_windows_refuses(refusals, tmp_path):
    (file := tmp_path / "a:b").write_bytes(b"1")
    assert refusals == ["the name a:b"]
    file = file.rename("plain")
    with file.open("rb") as stream:
        mapped = mmap.mmap(stream.fileno(), 1, access=mmap.ACCESS_READ, trackfd=False)
    file.unlink()
    assert refusals[-1] == f"os.remove {tmp_path / 'plain'}" and mapped[:] == b"1"


def test_a_whole_run_and_its_export(refusals, corpus_file):
    # Weights that are stored in fp32 need no conversion, so they stay mapped once they are loaded.
    load(helpers.model_folder("tiny")).float().save_pretrained("base")
    helpers.load_tokenizer("tiny").save_pretrained("base")
    run = f"run --model base --corpus {corpus_file} --out run --new-tokens 50 --replay en"
    run += " --steps 22 --init-steps 2 --batch-size 2 --length 16 --eval-bytes 500"
    for command in (run, "export --model run/model --out gguf"):
        assert main(command.split()) == 0
    assert not refusals, "\n".join(refusals)
