"""Fit a plan to the memory at hand, or refuse it before any work is done."""

from collections.abc import Iterator
from dataclasses import replace

from helpers.errors import VocabError
from helpers.files.sizes import gigabytes
from helpers.training import distributed
from helpers.training.memory import Footprint
from helpers.training.plan import Plan

_USABLE = 0.9  # the estimate is not exact, and an allocator wastes some memory


def fit_plan(plan: Plan, footprint: Footprint, memory: int, calibrated: bool = False) -> Plan:
    """The best variant of `plan` that needs no more than `memory` bytes on each device.

    Stages that the user named are never changed. The default ends in full fine-tuning if that fits,
    or else in LoRA, or else with embedding warm-up alone.
    """
    if plan.shard and distributed.world_size() == 1:
        raise VocabError("Sharding needs several processes; start the command with torchrun.")
    if plan.shard and footprint.precision == "fp16":
        raise VocabError("Sharded training needs --precision bf16 or fp32, not fp16.")
    least = float("inf")
    for variant in (
        each for stages in _stages(plan, footprint, calibrated) for each in _ways(stages, footprint)
    ):
        least = min(least, peak_memory(variant, footprint))
        if least <= _USABLE * memory:
            return variant
    remedies = ["a device with more memory", "a smaller model"]
    if footprint.loaded < _USABLE * memory:
        remedies.insert(0, "leaving out --stages" if plan.stages else "a shorter --length")
    if footprint.weight == 4:
        remedies.insert(0, "--precision bf16")
    raise VocabError(
        f"This plan needs at least {gigabytes(least / _USABLE)} on the {footprint.device.type}, "
        f"which has {gigabytes(memory)} to use. Try {', '.join(remedies[:-1])} or {remedies[-1]}."
    )


def peak_memory(plan: Plan, footprint: Footprint) -> float:
    stages, batches = plan.outline(footprint.model, footprint.device, bool(footprint.new_tokens))
    return max(footprint.training(stage, batches) for stage in stages)


def sampling_batch(footprint: Footprint, length: int, memory: int) -> int:
    """How many replay samples to generate at once. A CPU gains nothing from more than 64."""
    sizes = [2**n for n in range(6 if footprint.device.type == "cpu" else 9, -1, -1)]
    return next((n for n in sizes if footprint.sampling(n, length) <= 0.8 * memory), 1)


def _stages(plan: Plan, footprint: Footprint, calibrated: bool) -> Iterator[Plan]:
    yield plan
    if plan.stages is None:
        given = footprint.model, footprint.device, bool(footprint.new_tokens)
        stages, _ = plan.outline(*given, calibrated=calibrated)
        yield replace(plan, stages=[stage.trains for stage in stages[:-1]] + ["lora"])
        if footprint.new_tokens:
            yield replace(plan, stages=["new_rows"])


def _ways(plan: Plan, footprint: Footprint) -> Iterator[Plan]:
    """Ways to save memory that leave the result as it is, from the fastest to the slowest."""
    stages, batches = plan.outline(footprint.model, footprint.device, bool(footprint.new_tokens))
    most, accumulation = batches.split(distributed.world_size())
    micros = [n for n in range(most - 1, 0, -1) if most * accumulation % n == 0]
    full = any(stage.trains == "everything" for stage in stages)
    can_shard = full and distributed.world_size() > 1 and footprint.precision != "fp16"
    can_recompute = footprint.model.supports_gradient_checkpointing
    for shard in sorted({plan.shard, plan.shard or can_shard}):
        for recompute in sorted({plan.recompute, plan.recompute or can_recompute}):
            for micro in (plan.micro_batch, *micros):
                yield replace(plan, micro_batch=micro, recompute=recompute, shard=shard)
