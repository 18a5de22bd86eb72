# SPDX-License-Identifier: BSD-3-Clause
"""The kernels and collectives of one GPU in one pass over a part of the model.

The kernels are those that the frameworks launch, with Megatron-LM's division of the matrices. A
kernel without a shape is bound by the memory, so it counts the tensors that it reads and writes.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from orrery.gpu_node.kernels import Kernel, attention, gemm
from orrery.llm.layout import Layout

#: Activations and weights have this many bytes.
VALUE = 2
_OUTPUT_LAYER = "output layer"


@dataclass(frozen=True)
class Collective:
    name: str
    #: It is a kind of communicator that ``Layout.members`` knows.
    group: str
    #: This is the whole buffer, of which each member has a block.
    size: int


@dataclass(frozen=True)
class Operation:
    """With both a kernel and a collective, it runs them beside each other."""

    label: str
    kernel: tuple[tuple[str, object], ...] = ()
    collective: Collective | None = None


Block = tuple[Operation, ...]
Operations = Iterator[Operation]


def _kernel(label: str, kernel: Kernel) -> Operation:
    return Operation(label, tuple(kernel.items()))


def moving(label: str, size: float) -> Operation:
    """Returns a kernel that reads and writes that many bytes."""
    return _kernel(label, {"bytes": round(size)})


def launches_of(block: Block) -> int:
    return sum(bool(one.kernel) + bool(one.collective) for one in block)


class Blocks:
    """Each part of the model has a forward and a backward block."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._model = layout, layout.model
        model, tensor = layout.model, layout.tensor_parallel
        self._heads = model.heads // tensor
        self._queries = self._heads * model.head_size
        self._keys = max(model.kv_heads // tensor, 1) * model.head_size
        self._ffn = -(-model.ffn // tensor)
        self._vocabulary = -(-model.vocabulary // tensor)
        #: These are the bytes of the hidden states: all of a pass's, and those in this GPU's norms.
        self._states = VALUE * layout.tokens * model.hidden
        self._own_states = VALUE * layout.own_tokens * model.hidden
        #: LLM Foundry has one kernel for the loss, since it does not divide the vocabulary.
        self._has_fused_loss = layout.framework == "llm-foundry" and tensor == 1

        forward = (*self._attention_forward(), *self._mlp_forward())
        again = {"none": (), "selective": tuple(self._scores_forward()), "full": forward}
        recomputed = tuple(
            replace(one, label=f"{one.label}, again") for one in again[layout.recompute]
        )
        self.forward = {
            "embedding": tuple(self._embed()),
            "layer": forward,
            "output": tuple(self._output_forward()),
        }
        self.backward = {
            "embedding": tuple(self._embed_backward()),
            "layer": (*recomputed, *self._mlp_backward(), *self._attention_backward()),
            "output": tuple(self._output_backward()),
        }
        #: A stage sends the next only its share of the hidden states, which that one then gathers.
        self.sent_bytes = self._states // tensor
        self.received = () if layout.sequence_parallel else tuple(self._tensor("allgather"))

    def changed(self, change: Callable[[Block], Block]) -> "Blocks":
        other = copy.copy(self)
        other.forward = {part: change(block) for part, block in self.forward.items()}
        other.backward = {part: change(block) for part, block in self.backward.items()}
        other.received = change(self.received)
        return other

    def all(self) -> list[Block]:
        return [*self.forward.values(), *self.backward.values(), self.received]

    def _collective(self, name: str, group: str, size: int, label: str) -> Operations:
        if len(self._layout.members(group, 0)) > 1:
            yield Operation(label, collective=Collective(name, group, size))

    def _tensor(self, name: str, size: int = 0) -> Operations:
        return self._collective(name, "tensor", size or self._states, f"tensor-parallel {name}")

    def _gather(self) -> Operations:
        return self._tensor("allgather") if self._layout.sequence_parallel else iter(())

    def _sum(self) -> Operations:
        return self._tensor("reduce_scatter" if self._layout.sequence_parallel else "allreduce")

    def _with(
        self,
        kernel: Operation,
        before: Operations | None = None,
        after: Operations | None = None,
        overlaps: bool = False,
    ) -> Operations:
        """Yields a kernel between its collectives. With overlap, one of them runs beside it."""
        earlier, later = list(before or ()), list(after or ())
        if (overlaps or self._layout.overlap) and earlier + later:
            kernel = replace(kernel, collective=(earlier or later).pop().collective)
        yield from (*earlier, kernel, *later)

    def _product(self, label: str, m: int, n: int, k: int, count: int = 1) -> Operation:
        return _kernel(label, gemm(m, n, k, "fp8" if self._is_narrow(label) else "bf16", count))

    def _is_narrow(self, label: str) -> bool:
        """The output layer keeps 16 bits when the layers have 8."""
        return self._layout.precision == "fp8" and not label.startswith(_OUTPUT_LAYER)

    def _cast(self, label: str, values: int) -> Operations:
        """In fp8, each operand is cast, and also stored transposed for the backward pass."""
        if self._is_narrow(label):
            yield moving(f"{label} cast", (VALUE + 2) * values)

    def _linear(self, label: str, inputs: int, outputs: int, is_first: bool) -> Operations:
        """The first matrix of a pair is divided by its outputs, and the second by its inputs."""
        layout = self._layout
        yield from self._cast(label, (layout.own_tokens if is_first else layout.tokens) * inputs)
        product = self._product(label, layout.tokens, outputs, inputs)
        yield from (
            self._with(product, self._gather())
            if is_first
            else self._with(product, after=self._sum())
        )

    def _linear_backward(self, label: str, inputs: int, outputs: int, is_first: bool) -> Operations:
        """Megatron-LM always hides the collectives of the first matrix behind its two products."""
        layout = self._layout
        yield from self._cast(label, (layout.tokens if is_first else layout.own_tokens) * outputs)
        of_inputs = self._product(f"{label}, gradient of inputs", layout.tokens, inputs, outputs)
        of_weights = self._product(f"{label}, gradient of weights", inputs, outputs, layout.tokens)
        yield from self._with(of_inputs, self._gather(), overlaps=is_first)
        yield from self._with(of_weights, after=self._sum() if is_first else None, overlaps=True)
        yield self._accumulation(label, inputs * outputs)
        if self._model.has_biases:
            yield moving(
                f"{label}, gradient of bias",
                VALUE * outputs * (layout.tokens if is_first else layout.own_tokens),
            )

    def _accumulation(self, label: str, weights: int) -> Operation:
        """Each micro-batch adds its gradients to those of the step, or to FSDP's flat buffer."""
        return moving(f"{label}, accumulation", (VALUE + 2 * self._layout.gradient_bytes) * weights)

    def _residual(self) -> Operation:
        mask = 0.5 * self._model.has_dropout
        return moving("residual", (3 + mask) * self._own_states)

    def _norm_backward(self) -> Operations:
        yield moving("norm, gradient of weights", 2 * self._own_states)
        yield moving("norm, gradient of inputs", 3 * self._own_states)
        yield moving("residual, backward", 3 * self._own_states)

    def _dropout_backward(self) -> Operations:
        if self._model.has_dropout:
            yield moving("dropout, backward", 2.5 * self._own_states)

    def _rotation(self) -> Operations:
        for width in (self._queries, self._keys) if self._model.is_rotary else ():
            yield moving("rotary positions", 2 * VALUE * self._layout.tokens * width)

    def _attention_forward(self) -> Operations:
        hidden = self._model.hidden
        yield moving("norm", 2 * self._own_states)
        yield from self._linear(
            "queries, keys and values", hidden, self._queries + 2 * self._keys, True
        )
        yield from self._rotation()
        yield from self._scores_forward()
        yield from self._linear("attention's projection", self._queries, hidden, False)
        yield self._residual()

    def _attention_backward(self) -> Operations:
        hidden, width = self._model.hidden, self._queries + 2 * self._keys
        yield from self._dropout_backward()
        yield from self._linear_backward("attention's projection", self._queries, hidden, False)
        yield from self._scores_backward()
        yield from self._rotation()
        yield moving("joining the gradients of attention", 2 * VALUE * self._layout.tokens * width)
        yield from self._linear_backward("queries, keys and values", hidden, width, True)
        yield from self._norm_backward()

    def _flash(self, way: str) -> Operation:
        """The kernel skips later tokens, except those in a query's own tile of 128.

        If only some layers have a window, each layer gets the mean of their work.
        """
        layout, model = self._layout, self._model
        seen = sum(
            layers * min(window - window * window // (2 * model.sequence) + 64, model.sequence)
            for layers, window in model.windows
        )
        queries, keys = model.sequence // layout.context_parallel, seen // model.layers
        sizes = (layout.micro_batch * self._heads, queries, keys)
        return _kernel(
            f"attention {way}", attention(*sizes, model.head_size, way, int(layout.attention[-1]))
        )

    def _of_context(self, name: str) -> Operations:
        size = 2 * VALUE * self._layout.micro_batch * self._model.sequence * self._keys
        return self._collective(name, "context", size, f"context-parallel {name}")

    def _of_heads(self, label: str, is_square: bool) -> Operation:
        """Returns a product for each head. With ``is_square`` its result is a square of scores."""
        sequence, head = self._model.sequence, self._model.head_size
        shape = (sequence, sequence, head) if is_square else (sequence, head, sequence)
        return _kernel(label, gemm(*shape, "bf16", self._layout.micro_batch * self._heads))

    @property
    def _scores(self) -> int:
        return VALUE * self._layout.tokens * self._heads * self._model.sequence

    def _scores_forward(self) -> Operations:
        if self._layout.attention != "unfused":
            yield from self._with(self._flash("forward"), self._of_context("allgather"))
            return
        yield self._of_heads("scores", True)
        yield moving("softmax", 1.5 * self._scores)  # It reads only what the mask leaves.
        if self._model.has_dropout:
            yield moving("dropout of scores", 2.5 * self._scores)
        yield self._of_heads("weighted values", False)
        yield moving("transposition", 2 * VALUE * self._layout.tokens * self._queries)

    def _scores_backward(self) -> Operations:
        if self._layout.attention != "unfused":
            yield from self._with(
                self._flash("backward"),
                self._of_context("allgather"),
                self._of_context("reduce_scatter"),
            )
            return
        yield self._of_heads("gradient of scores", True)
        yield self._of_heads("gradient of values", False)
        if self._model.has_dropout:
            yield moving("dropout of scores, backward", 2.5 * self._scores)
        yield moving("softmax, backward", 2 * self._scores)
        yield self._of_heads("gradient of queries", False)
        yield self._of_heads("gradient of keys", False)
        yield from [moving("scaling", 2 * VALUE * self._layout.tokens * self._queries)] * 2

    @property
    def _inner(self) -> int:
        """These are the bytes of one tensor within the MLP."""
        return VALUE * self._layout.tokens * self._model.active_experts * self._ffn

    def _mlp_forward(self) -> Operations:
        model = self._model
        wide = (1 + model.is_gated) * self._ffn
        activation = moving("activation", (2 + model.is_gated) * self._inner)
        yield moving("norm", 2 * self._own_states)
        if model.experts == 1:
            yield from self._linear("MLP up", model.hidden, wide, True)
            yield activation
            yield from self._linear("MLP down", self._ffn, model.hidden, False)
        else:
            yield from self._dispatch("forward")
            yield from self._of_experts("experts up", model.hidden, wide, False)
            yield activation
            yield from self._of_experts("experts down", self._ffn, model.hidden, False)
            yield from self._combine("forward")
        yield self._residual()

    def _mlp_backward(self) -> Operations:
        model = self._model
        wide = (1 + model.is_gated) * self._ffn
        activation = moving("activation, backward", (3 + 2 * model.is_gated) * self._inner)
        yield from self._dropout_backward()
        if model.experts == 1:
            yield from self._linear_backward("MLP down", self._ffn, model.hidden, False)
            yield activation
            yield from self._linear_backward("MLP up", model.hidden, wide, True)
        else:
            yield from self._dispatch("backward")
            yield from self._of_experts("experts down", self._ffn, model.hidden, True)
            yield activation
            yield from self._of_experts("experts up", model.hidden, wide, True)
            yield from self._combine("backward")
        yield from self._norm_backward()

    def _dispatch(self, way: str) -> Operations:
        """The router is taken to give all experts the same number of tokens."""
        layout, model = self._layout, self._model
        yield _kernel(f"router {way}", gemm(layout.own_tokens, model.experts, model.hidden, "bf16"))
        yield moving("sorting by expert", (1 + model.active_experts) * self._own_states)
        yield from self._exchange()
        if layout.sequence_parallel:
            yield from self._tensor("allgather", model.active_experts * self._states)

    def _combine(self, way: str) -> Operations:
        layout, active = self._layout, self._model.active_experts
        if layout.sequence_parallel:
            yield from self._tensor("reduce_scatter", active * self._states)
        yield from self._exchange()
        yield moving(f"summing the experts, {way}", (1 + active) * self._own_states)
        if not layout.sequence_parallel:
            yield from self._tensor("allreduce")

    def _exchange(self) -> Operations:
        size = self._model.active_experts * self._own_states
        return self._collective("alltoall", "expert", size, "expert-parallel alltoall")

    def _of_experts(self, label: str, inputs: int, outputs: int, is_backward: bool) -> Operations:
        routed = self._layout.tokens * self._model.active_experts
        count = self._model.experts // self._layout.expert_parallel
        each = -(-routed // count)
        yield from self._cast(label, routed * (outputs if is_backward else inputs))
        if is_backward:
            yield self._product(f"{label}, gradient of inputs", each, inputs, outputs, count)
            yield self._product(f"{label}, gradient of weights", inputs, outputs, each, count)
            yield self._accumulation(label, inputs * outputs * count)
        else:
            yield self._product(label, each, outputs, inputs, count)

    def _embed(self) -> Operations:
        yield moving("embedding", 2 * self._states)
        yield from self._sum()
        if self._model.embedded_positions:
            yield moving("positions", (3 + 2.5 * self._model.has_dropout) * self._own_states)

    def _embed_backward(self) -> Operations:
        """The gradient is as large as the embedding. It is cleared, filled and accumulated."""
        yield from self._gather()
        yield moving(
            "embedding, backward",
            2 * self._states + 4 * VALUE * self._vocabulary * self._model.hidden,
        )

    @property
    def _logits(self) -> int:
        return VALUE * self._layout.tokens * self._vocabulary

    def _output_forward(self) -> Operations:
        yield moving("norm", 2 * self._own_states)
        yield from self._linear(_OUTPUT_LAYER, self._model.hidden, self._vocabulary, True)
        if self._has_fused_loss:
            yield moving("loss", self._logits)
            # It also logs the cross entropy and the perplexity, each from a softmax of its own.
            yield from [moving("metrics", 3 * self._logits)] * 2
            return
        # The loss across GPUs widens the logits to 32 bits. It then takes their maximum, subtracts
        # it, exponentiates, sums and divides.
        for passes in (3, 2, 4, 4, 2, 4):
            yield moving("loss", passes * self._logits)
        for _ in range(3):
            yield from self._tensor("allreduce", 4 * self._layout.tokens)

    def _output_backward(self) -> Operations:
        for passes in (2,) if self._has_fused_loss else (4, 3):
            yield moving("loss, backward", passes * self._logits)
        yield from self._linear_backward(_OUTPUT_LAYER, self._model.hidden, self._vocabulary, True)
        yield moving("norm, gradient of inputs", 5 * self._own_states)
