"""A training step, in embedding warm-up and in full fine-tuning, beside the usual ways.

python benchmarks/training_step.py

The usual ways are PEFT's `trainable_token_indices`, masked gradients, and transformers' own loss.
Each runs in a process of its own, in fp32, with the same batches, loop and fused AdamW.
"""

import statistics
import sys
import time
from contextlib import ExitStack
from itertools import product
from typing import Any

import torch
from process import measure

import helpers
from helpers.course.shapes import real_skeleton
from helpers.training.freezing import trainable_for
from helpers.training.loss import ModelWithLoss

STEPS = 5
WAYS = {"new_rows": ("ours", "PEFT", "masking"), "everything": ("ours", "transformers")}


def build(name: str) -> tuple[Any, list[int], tuple[int, int]]:
    """The model, its new ids, and the shape of a batch."""
    torch.manual_seed(0)
    if name == "SmolLM2":
        model = helpers.load_model("HuggingFaceTB/SmolLM2-135M")
        old = range(49152)
        layout = helpers.Layout(
            tuple(old), tuple(range(49152, 53152)), tuple((i, i + 1) for i in old[:4000])
        )
        return helpers.expand_model(model, layout, in_place=True), list(layout.new_ids), (4, 128)
    sizes = {"hidden_size": 512, "intermediate_size": 1792, "num_attention_heads": 8}
    skeleton = real_skeleton("Llama 3 8B", vocab_size=128256 + 15000, num_hidden_layers=2, **sizes)
    return type(skeleton)(skeleton.config), list(range(128256, 128256 + 15000)), (4, 256)


def run(name: str, trains: Any, way: str) -> None:
    model, new_ids, shape = build(name)
    table, head = model.get_input_embeddings().weight, model.get_output_embeddings().weight

    def mask(matrix: Any) -> None:
        matrix.grad[: new_ids[0]] = 0

    with ExitStack() as stack:
        if way == "ours":
            optimizer = stack.enter_context(
                trainable_for(model, helpers.Stage(trains, 1, 1e-4, 1e-4), new_ids)
            )
            objective = ModelWithLoss(model)
        else:
            model.requires_grad_(trains == "everything")
            if way == "PEFT":
                import peft

                # The engine behind trainable_token_indices, without the LoRA that it requires.
                layers = ["embed_tokens"] + ["lm_head"] * (table is not head)
                model = peft.get_peft_model(
                    model, peft.TrainableTokensConfig(target_modules=layers, token_indices=new_ids)
                )
            for matrix in {table, head} if way == "masking" else ():
                matrix.requires_grad_().register_post_accumulate_grad_hook(mask)
            trained = [p for p in model.parameters() if p.requires_grad]
            optimizer = torch.optim.AdamW(trained, 1e-4, weight_decay=0, fused=True)
        seconds, first = [], None
        for batch in torch.randint(len(table), (STEPS, *shape), generator=torch.manual_seed(0)):
            began = time.perf_counter()
            loss = (
                objective(batch, batch)
                if way == "ours"
                else model(batch, labels=batch, use_cache=False)
            )["loss"]
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(
                [p for p in model.parameters() if p.requires_grad], 1.0
            )
            first = first or f"{loss.item():.4f} | {norm.item():.4f}"
            optimizer.step()
            optimizer.zero_grad()
            seconds.append(time.perf_counter() - began)
    print(f"{batch.numel() / statistics.median(seconds[1:]):.0f} | {first}")


if __name__ == "__main__":
    if sys.argv[1:]:
        run(*sys.argv[1:])
    else:
        print("| model | stage | way | tokens a second | first loss | its gradient norm | peak |")
        for model_name, stage in product(("SmolLM2", "shallow"), WAYS):
            for way_name in WAYS[stage]:
                cost = measure(sys.executable, __file__, model_name, stage, way_name)
                row = model_name, stage, way_name, cost.output, f"{cost.megabytes:,.0f} MB"
                print(f"| {' | '.join(row)} |", flush=True)
