# SPDX-License-Identifier: BSD-3-Clause
"""What a GPU holds: weights, gradients, Adam's state, and the activations of passes under way.

The activations follow Korthikanti et al., "Reducing Activation Recomputation in Large Transformer
Models" (2022). A framework's workspace and NCCL's buffers come on top.
"""

from typing import NamedTuple

from orrery.llm.layout import Layout
from orrery.llm.operations import VALUE
from orrery.llm.schedule import warm_up

#: Adam keeps a weight and two moments, each of 32 bits.
_OPTIMIZER_BYTES = 12
#: Adam takes gradients of this many bytes, so narrower ones are copied for the update.
_WIDE = 4


class Parameters(NamedTuple):
    """A GPU computes with this many parameters. Fewer GPUs share those of its experts."""

    dense: int
    experts: int = 0


class Memory(NamedTuple):
    """A GPU needs this many bytes for each. Their sum is its peak."""

    weights: float
    gradients: float
    optimizer: float
    activations: float
    #: The update copies gradients of 16 bits to 32. This much of that copy does not fit into the
    #: room that the activations have left by then.
    update: float


def parts_of(layout: Layout, chunk: int) -> list[str]:
    is_last = chunk == len(layout.chunks) - 1
    return ["embedding"] * (chunk == 0) + ["layer"] * layout.chunks[chunk] + ["output"] * is_last


def parameters_of(layout: Layout, part: str) -> Parameters:
    model, tensor = layout.model, layout.tensor_parallel
    table = -(-model.vocabulary // tensor) * model.hidden
    if part == "embedding":
        return Parameters(table + model.embedded_positions * model.hidden)
    if part == "output":
        return Parameters(0 if model.is_tied and layout.pipeline_parallel == 1 else table)
    heads = model.heads // tensor + max(model.kv_heads // tensor, 1)
    dense = 2 * model.hidden * model.head_size * heads + model.small_parameters
    mlps = model.experts // layout.expert_parallel * model.mlp_weights // tensor
    return Parameters(dense, mlps) if layout.expert_parallel > 1 else Parameters(dense + mlps)


def _of_ends(layout: Layout, stage: int) -> int:
    """Returns the stage's parameters in the embedding and the output layer."""
    ends = ["embedding"] * (stage == 0) + ["output"] * (stage == layout.pipeline_parallel - 1)
    return sum(parameters_of(layout, part).dense for part in ends)


def stage_parameters(layout: Layout, stage: int) -> Parameters:
    layer = parameters_of(layout, "layer")
    layers = sum(layout.chunks[stage :: layout.pipeline_parallel])
    return Parameters(layers * layer.dense + _of_ends(layout, stage), layers * layer.experts)


def owned(layout: Layout, parameters: Parameters) -> float:
    """Returns how many of the parameters this GPU's optimizer updates."""
    if layout.sharding == "none":
        return sum(parameters)
    return (parameters.dense + parameters.experts * layout.expert_parallel) / layout.copies


def _activations(layout: Layout, recompute: str) -> float:
    """A layer keeps these bytes from its forward pass."""
    model, tensor = layout.model, layout.tensor_parallel
    if recompute == "full":
        return VALUE * layout.own_tokens * model.hidden
    # A product keeps its input in its own type, and a dropout keeps a mask of bytes.
    operand = 1 if layout.precision == "fp8" else VALUE
    around = layout.own_tokens * model.hidden * 2 * (VALUE + operand + model.has_dropout)
    heads = 2 * VALUE * (model.heads // tensor + max(model.kv_heads // tensor, 1)) * model.head_size
    inner = (VALUE * (1 + model.is_gated) + operand) * model.active_experts * model.ffn / tensor
    routed = (VALUE + operand) * model.hidden * model.active_experts * (model.experts > 1)
    has_scores = layout.attention == "unfused" and recompute == "none"
    scores = (VALUE + (VALUE + 1) * model.has_dropout) * model.heads // tensor * model.sequence
    return around + layout.tokens * (heads + inner + routed + scores * has_scores)


def stage_memory(layout: Layout, stage: int) -> Memory:
    parameters = stage_parameters(layout, stage)
    whole, own = sum(parameters), owned(layout, parameters)
    # FSDP gathers the layer at work and the next one, and casts their weights from the optimizer's.
    # The embedding and the output layer belong to its outermost unit, which stays gathered.
    at_work = min(2 * sum(parameters_of(layout, "layer")) + _of_ends(layout, stage), whole)
    under_way = min(warm_up(layout, stage) + 1, layout.micro_batches * layout.interleave)
    layers = sum(layout.chunks[stage :: layout.pipeline_parallel]) / layout.interleave
    kept = _activations(layout, layout.recompute)
    activations = under_way * layers * kept + _activations(layout, "none") - kept
    if stage == layout.pipeline_parallel - 1:  # The logits and their gradients are there too.
        activations += 2 * VALUE * layout.tokens * layout.model.vocabulary / layout.tensor_parallel
    widened = _WIDE * own * (layout.gradient_bytes < _WIDE)
    return Memory(
        VALUE * (at_work if layout.sums_always and layout.sharding == "full" else whole),
        layout.gradient_bytes * (min(own + at_work, whole) if layout.sums_always else whole),
        _OPTIMIZER_BYTES * own,
        activations,
        max(widened - activations, 0),
    )


def fullest(layout: Layout) -> Memory:
    """Returns the memory of the fullest GPU.

    Earlier stages have more passes under way, so it is on the first stage, on the first of those
    with the most layers, or on the last, which has the logits.
    """
    stages = layout.pipeline_parallel
    layers = [sum(layout.chunks[stage::stages]) for stage in range(stages)]
    candidates = {0, layers.index(max(layers)), stages - 1}
    return max((stage_memory(layout, stage) for stage in sorted(candidates)), key=sum)
