"""Put one saved model through every command, and judge the results with plain transformers."""

import json
import math

import numpy as np
import torch
import transformers
from support import but_the_card, tensors

import helpers
from helpers import Budget, Plan
from helpers.training.loss import ModelWithLoss
from helpers.training.trainable_tokens import trainable_tokens

TEXT = "We the people 今天天气很好，我们在北京。<|stop|>"


def plain(model_class, folder):
    options = {"dtype": torch.float32, "use_kernels": False, "output_loading_info": True}
    model, found = model_class.from_pretrained(folder, **options)
    assert not found["missing_keys"] and not found["mismatched_keys"], found
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def logits(model, ids):
    with torch.no_grad():
        return model(input_ids=torch.tensor([ids]), use_cache=False).logits[0]


def round_trip(model_class, base, corpus, folder, stages=("new_rows", "everything")):
    """Raises `VocabError` if a command refuses the model, and `AssertionError` if one is wrong."""
    grown, expanded, trained = (folder / name for name in ("grown", "expanded", "trained"))
    (words := folder / "words.txt").write_text("<|stop|>\n")
    helpers.write_tokenizer(base, corpus, grown, new_tokens=60, words=words)
    tokenizer = transformers.AutoTokenizer.from_pretrained(grown)
    expected = tokenizer(TEXT).input_ids
    config = json.loads((grown / "tokenizer_config.json").read_bytes()) | {"eos_token": "<|stop|>"}
    (grown / "tokenizer_config.json").write_text(json.dumps(config))
    layout = helpers.expand_checkpoint(base, grown, expanded).layout

    (old, old_tokenizer), (new, tokenizer) = (plain(model_class, f) for f in (base, expanded))
    assert tokenizer(TEXT).input_ids == expected, "the tokenizer gives other ids in the model"
    assert len(set(expected) & set(layout.new_ids)) > 1, "the new tokens are not used"
    assert tokenizer.decode(expected, skip_special_tokens=True) == TEXT.removesuffix("<|stop|>")
    assert tokenizer.eos_token_id in np.ravel(new.generation_config.eos_token_id)
    english = old_tokenizer("We the people of the United States").input_ids
    assert tokenizer("We the people of the United States").input_ids == english
    before = logits(old, english)[:, :2048]
    torch.testing.assert_close(logits(new, english)[:, :2048], before, rtol=1e-4, atol=1e-4)
    stored, start = tensors(base), tensors(expanded)
    assert dtypes(start) == dtypes(stored)
    for name, tensor in stored.items():
        kept = start[name] if start[name].shape == tensor.shape else start[name][: len(tensor)]
        assert torch.equal(kept.float(), tensor.float()), name
    assert_no_new_fault(expanded, base)

    helpers.expand_checkpoint(base, grown, folder / "calibrated", corpus=corpus, budget=Budget(2))
    calibrated = plain(model_class, folder / "calibrated")[0]
    torch.testing.assert_close(logits(calibrated, english)[:, :2048], before, rtol=1e-4, atol=1e-4)
    assert logits(calibrated, expected).isfinite().all()

    batch = torch.tensor([expected])
    loss = torch.nn.functional.cross_entropy(logits(new, expected)[:-1], batch[0, 1:])
    torch.testing.assert_close(ModelWithLoss(new)(batch, batch)["loss"], loss)
    with trainable_tokens(new, layout.new_ids):
        torch.testing.assert_close(ModelWithLoss(new)(batch, batch)["loss"], loss)

    settings = "steps=2,warmup=0,row_lr=2e-5,body_lr=2e-5"  # a random model's weights are small
    plan = Plan([f"{stage}:{settings}" for stage in stages], batch_size=2, length=16)
    helpers.train_checkpoint(expanded, corpus, trained, plan=plan)
    end, (model, _) = tensors(trained), plain(model_class, trained)
    assert dtypes(end) == dtypes(start)
    assert small_files(trained).items() >= small_files(expanded).items()
    changed = {name for name in end if not torch.equal(end[name].float(), start[name].float())}
    vocabulary = {name for name in stored if stored[name].shape != start[name].shape}
    assert changed & vocabulary, "the embeddings did not train"
    assert bool(changed - vocabulary) == (stages != ("new_rows",)), "the wrong tensors trained"
    for name in changed - vocabulary:  # a tensor written to the wrong place would be far off
        assert (end[name].float() - start[name].float()).abs().max() < 1e-3, name
    assert_no_new_fault(trained, base)

    (text := folder / "text.txt").write_text(TEXT.removesuffix("<|stop|>"), encoding="utf-8")
    result, ids = helpers.evaluate(trained, text), expected[:-1]
    ids = ids if ids[0] == tokenizer.bos_token_id else [tokenizer.eos_token_id, *ids]
    losses = torch.nn.functional.cross_entropy(
        logits(model, ids)[:-1], torch.tensor(ids[1:]), reduction="sum"
    )
    assert math.isclose(result["bits"][0], losses / math.log(2), rel_tol=1e-3), (
        "wrong bits per byte"
    )
    return trained


def dtypes(state):
    return {name: tensor.dtype for name, tensor in state.items()}


def small_files(folder):
    return {name: data for name, data in but_the_card(folder).items() if "safetensors" not in name}


def assert_no_new_fault(model, base):
    def faults(*folders):
        return {each.check: each.found for each in helpers.audit(*folders) if each.level == "fault"}

    found = faults(model, base)
    assert not found or found.keys() <= faults(base).keys(), found
