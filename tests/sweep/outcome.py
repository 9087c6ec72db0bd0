"""One architecture's result. Worker processes import this, which they cannot from `__main__`."""

import tempfile
import traceback
import warnings
from pathlib import Path

import torch
import transformers
from support import save
from sweep.narrow import narrow_model
from sweep.round_trip import round_trip

import helpers
from helpers.errors import first_line

CORPUS = helpers.sample(helpers.Corpus("zh").train(), 20_000, max_chars=200)


def outcome(kind):
    torch.set_num_threads(1)
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            model = narrow_model(kind)
            save(model.bfloat16(), folder / "base")
            options = {"use_kernels": False, "output_loading_info": True}
            _, found = type(model).from_pretrained(folder / "base", **options)
            assert not found["missing_keys"], "transformers does not load all that it saved"
        except Exception as error:
            return "not built", first_line(error)
        (corpus := folder / "corpus.txt").write_text("\n".join(CORPUS), encoding="utf-8")
        try:
            round_trip(type(model), folder / "base", corpus, folder)
        except helpers.VocabError as error:
            return "refused", str(error).replace(name, "")
        except Exception as error:
            ours = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if "site-packages" not in frame.filename
            ]
            return "FAILED", f"{Path(ours[-1].filename).name}:{ours[-1].lineno} {error!r}"
    return "passed", ""
