# SPDX-License-Identifier: BSD-3-Clause
"""Writes the programs of data-parallel training.

NCCL 2.27 sums across nodes in one call. With older versions that has three phases, as in Horovod.
A node reduces its gradients to the GPU beside its NIC, those GPUs of all nodes sum them in a ring,
and each broadcasts the result in its node. With several NICs, each does so for an equal part.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, count, pairwise

from orrery import native
from orrery.batch import Work
from orrery.errors import InputError
from orrery.gpu_node.kernels import DATA_TYPES, Kernel
from orrery.gpu_node.layers import Layer
from orrery.gpu_node.plan import Values
from orrery.params import Metric, Param, param
from orrery.program.trace import NO_PARENT, Context, Trace, require_room

# Stochastic gradient descent with momentum keeps a weight, a gradient and a velocity for each
# parameter. An update reads all three and writes two, with two multiplications and two additions.
_VALUES_PER_PARAMETER, _UPDATE_ACCESSES, _UPDATE_FLOP = 3, 5, 4
#: These are the streams of the layers, the sums in a node, the next batch, the ring across nodes,
#: and the broadcast of its result.
_LAYERS, _SUMS, _INPUT, _RING, _RESULT = range(1, 6)
#: TensorFlow 1.1 takes this long for each kernel. It is set on ResNet-50 with 32 images on one
#: P100.
_TENSORFLOW_S = 115e-6
#: The timeline has as many whole iterations as fit in this many launches of a rank, and at least 1.
_TRACED_LAUNCHES = 4096

MEMORY_METRICS: list[Metric] = [
    ("gpu_memory_needed_bytes", "B", "The fullest GPU needs this much memory."),
    ("gpu_out_of_memory", "", "It is 1 if a GPU needs more memory than it has, and otherwise 0."),
]


def training_params() -> list[Param]:
    return [
        param("batch", "integer", "256", "An iteration has this many samples.", "1 1e9"),
        param(
            "scaling",
            ("strong", "weak"),
            "strong",
            "Strong scaling divides the batch among the GPUs, and weak scaling gives it to each.",
        ),
        param("overlap", "flag", "off", "The gradients are summed during the backward pass."),
        param(
            "bucket_size",
            "B",
            "4MiB",
            "With overlap, an all-reduce starts once this much of the gradients is ready.",
        ),
        param("value_size", "B", "4B", "A parameter or an activation has this size.", "0.125B 16B"),
        param(
            "data_type",
            ("auto", *DATA_TYPES),
            "auto",
            "Layers with weights compute in this type. With auto, values of up to 2 B take fp16, "
            "those of up to 4 B tf32, as cuDNN does, and larger ones fp64.",
        ),
        param(
            "framework_time",
            "s",
            "",
            "The framework holds up the GPU for this long before each kernel. By default that is "
            "TensorFlow's 115us for a named network on P100s, where it was measured, and else 0s.",
            "0s 1s",
        ),
        param(
            "activation_copies",
            "number",
            "2",
            "Memory holds this many values for each activation: itself and its gradient. Raise it "
            "for a framework's workspace.",
            "0.01 100",
        ),
    ]


def curve_sizes(largest: int, has_curve: bool) -> list[int]:
    """A curve has the powers of two below the largest size, and then that."""
    return [1 << n for n in range(32) if has_curve and 1 << n < largest] + [largest]


@dataclass(frozen=True)
class DataParallel:
    """A model that trains on the same ``gpus`` of each of some ``nodes``."""

    layers: Sequence[Layer]
    #: These are the values of ``training_params``.
    values: Values
    gpu_memory_bytes: float
    gpus: Sequence[int]
    nodes: int = 1
    #: These GPUs sum across nodes, each through the NIC beside it.
    leaders: Sequence[int] = ()
    #: The GPUs have this key in ``GPU_MODELS``.
    gpu_model: str = ""
    #: If this is set, the sum across nodes is one call, which NCCL divides among the NICs.
    is_flat: bool = False

    def __post_init__(self) -> None:
        if not self.parameters:
            raise InputError("layers has no layer with parameters, so there is nothing to train")
        if self.batch < self.ranks:
            raise InputError(
                f"batch is {self.batch}, but each of {self.ranks} GPUs needs a sample; raise it, "
                "or use fewer GPUs"
            )

    @property
    def ranks(self) -> int:
        return self.nodes * len(self.gpus)

    @property
    def has_phases(self) -> bool:
        return self.nodes > 1 and not self.is_flat

    @property
    def batch(self) -> int:
        return int(self.values["batch"] * (self.ranks if self.values["scaling"] == "weak" else 1))

    @property
    def data_type(self) -> str:
        size, chosen = self.values["value_size"], self.values["data_type"]
        usual = "fp16" if size <= 2 else "tf32" if size <= 4 else "fp64"
        return usual if chosen == "auto" else str(chosen)

    @property
    def framework_time(self) -> float:
        is_measured = self.gpu_model.startswith("p100") and any(one.shape for one in self.layers)
        given = self.values["framework_time"]
        return float(_TENSORFLOW_S * is_measured if given is None else given)

    @cached_property
    def parameters(self) -> float:
        return sum(layer.parameters for layer in self.layers)

    @cached_property
    def activations(self) -> float:
        return sum(layer.activations for layer in self.layers)

    def memory(self) -> dict[str, float]:
        """What the fullest GPU needs and has, and the largest batch that would fit."""
        fixed = self.values["value_size"] * _VALUES_PER_PARAMETER * self.parameters
        each = self.values["value_size"] * self.values["activation_copies"] * self.activations
        samples = max(0, (self.gpu_memory_bytes - fixed) // each) if each else 0
        return {
            "needed": fixed + each * -(-self.batch // self.ranks),
            "capacity": self.gpu_memory_bytes,
            "largest_batch": samples * (1 if self.values["scaling"] == "weak" else self.ranks),
        }

    @property
    def fits(self) -> bool:
        return self.memory()["needed"] <= self.gpu_memory_bytes

    def collectives(self) -> list[Values]:
        """The smallest and the largest of each collective that an iteration runs within a node."""
        if len(self.gpus) == 1:
            return []
        parts = len(self.leaders) if self.has_phases else 1
        sizes = [min(end - start, 2**50) for start, end in self.buckets.values()]
        return [
            {"name": name, "bytes": max(size // parts, 1), "gpus": self.gpus}
            for name in (("reduce", "bcast") if self.has_phases else ("allreduce",))
            for size in (min(sizes), max(sizes))
        ]

    @cached_property
    def buckets(self) -> dict[int, tuple[int, int]]:
        """A stretch of the gradients, in their backward order, by the layer that completes it."""
        buckets, start, unsummed = {}, 0, 0.0
        for index in reversed(range(self.first_layer, len(self.layers))):
            unsummed += self.values["value_size"] * self.layers[index].parameters
            is_full = self.values["overlap"] and unsummed >= self.values["bucket_size"]
            if unsummed and (is_full or index == self.first_layer):
                buckets[index] = (start, start + math.ceil(unsummed))
                start, unsummed = buckets[index][1], 0
        return buckets

    @property
    def first_layer(self) -> int:
        """A first layer with neither FLOP nor parameters is the input, which the host copies."""
        return int(not (self.layers[0].flop or self.layers[0].parameters))

    def work(self, name: str, libraries: Values, iterations: int = 1) -> Work:
        """The job. If the model does not fit, its ranks end at once."""
        require_room(name, self.ranks, 400 * len(self.layers) * self.fits)
        writer = _Writer(self, name)
        bodies = [list(writer.iteration(rank)) for rank in range(self.ranks * self.fits)]
        launches = max(map(len, bodies), default=1)
        writer.trace.programs = [
            "\n".join([f"repeat {iterations}", *body, "done", "end\n"]) for body in bodies
        ] or [f"compute 0 0 on {_LAYERS}\nend\n"]
        timeline = launches * min(iterations, max(1, _TRACED_LAUNCHES // launches))
        fields = {"libraries": libraries, "gpus": self.gpus, "timeline": timeline}
        return Work(writer.trace, len(self.gpus), fields)


class _Writer:
    def __init__(self, model: DataParallel, name: str) -> None:
        self._model = model
        weighted = [layer for layer in reversed(model.layers) if layer.parameters]
        # A message is named after the layer whose gradients it starts in.
        contexts = [Context(0, f"all-reduce of {layer.name}", "", 0) for layer in weighted]
        self.trace = Trace(name, model.ranks, [Context(NO_PARENT, name, "", 0), *contexts])
        sizes = (model.values["value_size"] * layer.parameters for layer in weighted)
        self._gradient_starts = [0, *map(math.ceil, accumulate(sizes))][:-1]
        self._contexts: dict[str, int] = {}
        self._requests = count(1)
        self._kernels: dict[tuple[tuple[str, object], ...], int] = {}
        # The ranks' shares of the batch have at most two sizes, so few passes differ.
        self._pass = cache(self._write_pass)
        if model.has_phases:
            # Each leader has a communicator across the nodes, and then each node has its own.
            each = len(model.gpus)
            firsts = [model.gpus.index(gpu) for gpu in model.leaders]
            self.trace.communicators = [list(range(first, model.ranks, each)) for first in firsts]
            self.trace.communicators += [
                list(range(first, first + each)) for first in range(0, model.ranks, each)
            ]

    def iteration(self, rank: int) -> Iterator[str]:
        model, size = self._model, self._model.values["value_size"]
        samples = model.batch * (rank + 1) // model.ranks - model.batch * rank // model.ranks
        first = model.first_layer
        self._requests = count(1)
        fetched = next(self._requests)
        if first and (volume := int(size * model.layers[0].activations * samples)):
            gpu = model.gpus[rank % len(model.gpus)]
            yield f"copy {self._context('next batch')} -1 {gpu} {volume} on {_INPUT} as {fetched}"

        for index in range(first, len(model.layers)):
            yield from self._pass(index, samples, "forward")
        after = ""
        for index in reversed(range(first, len(model.layers))):
            *earlier, line = self._pass(index, samples, "backward")
            yield from earlier
            if model.ranks == 1 or index not in model.buckets:
                yield line
                continue
            yield f"{line} as {(computed := next(self._requests))}"
            lines, summed = self._sum(rank, *model.buckets[index], computed)
            yield from lines
            after = f" after {summed}"
        flop, moved = _UPDATE_FLOP * model.parameters, _UPDATE_ACCESSES * size * model.parameters
        update = self._kernel("update", {"flop": flop, "bytes": moved})
        yield f"{update} as {(last := next(self._requests))}{after}"
        yield f"wait 0 {' '.join(map(str, range(1, last + 1)))}"

    def _write_pass(self, index: int, samples: int, way: str) -> list[str]:
        """Going backward, a layer finds the gradients of its input and of its parameters."""
        model, layer = self._model, self._model.layers[index]
        label = f"{layer.name} {way}"
        if layer.shape:
            # Nothing needs the gradients of the images.
            gradients = ["weights"] if index == model.first_layer else ["inputs", "weights"]
            return [
                self._kernel(label, layer.shape.kernel(samples, part, model.data_type))
                for part in (gradients if way == "backward" else [way])
            ]
        times = 2 if way == "backward" and layer.parameters else 1
        values = samples * (layer.inputs + layer.activations) + layer.parameters
        kernel = {
            "flop": times * samples * layer.flop,
            "bytes": times * model.values["value_size"] * values,
            "data_type": model.data_type if layer.parameters else None,
        }
        return [self._kernel(label, kernel)]

    def _sum(self, rank: int, start: int, end: int, computed: int) -> tuple[list[str], int]:
        """The lines that sum a stretch of the gradients, and the request of the last."""
        model, lines = self._model, []
        node, slot = divmod(rank, len(model.gpus))
        last = computed

        def add(
            name: str, context: int, group: int, root: int, sizes: str, stream: int, after: int
        ) -> int:
            request = next(self._requests)
            lines.append(
                f"{name} {context} {group} {root} {request} {sizes} on {stream} after {after}"
            )
            return request

        def all_reduce(group: int, low: int, high: int, stream: int, after: int) -> int:
            # The layers' gradients are fused in one buffer, whose parts have consecutive contexts.
            cuts = [low, *(one for one in self._gradient_starts if low < one < high), high]
            sizes = " ".join(str(b - a) for a, b in pairwise(cuts))
            context = sum(one <= low for one in self._gradient_starts)
            return add("allreduce", context, group, 0, sizes, stream, after)

        if not model.has_phases:
            return lines, all_reduce(0, start, end, _SUMS, computed)
        nics = len(model.leaders)
        cuts = [start + (end - start) * nic // nics for nic in range(nics + 1)]
        for nic, (low, high) in enumerate(pairwise(cuts)):
            if low == high:
                continue
            if len(model.gpus) == 1:
                return lines, all_reduce(1, low, high, _RING, computed)
            root = model.gpus.index(model.leaders[nic])
            inside = (1 + nics + node, root, str(high - low))
            last = add("reduce", self._context("reduce in the node"), *inside, _SUMS, computed)
            if slot == root:
                last = all_reduce(1 + nic, low, high, _RING, last)
            last = add("bcast", self._context("broadcast in the node"), *inside, _RESULT, last)
        return lines, last

    def _context(self, label: str) -> int:
        if label not in self._contexts:
            self._contexts[label] = len(self.trace.contexts)
            self.trace.contexts.append(Context(0, label, "", 0))
        return self._contexts[label]

    def _kernel(self, label: str, kernel: Kernel) -> str:
        key = tuple(kernel.items())
        if key not in self._kernels:
            self._kernels[key] = len(self.trace.kernels)
            idle = self._model.framework_time or None
            self.trace.kernels.append(native.as_text({**kernel, "idle_s": idle}))
        return f"kernel {self._context(label)} {self._kernels[key]} on {_LAYERS}"
