# SPDX-License-Identifier: BSD-3-Clause
"""How a training step is divided among GPUs, and which divisions are possible."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from orrery import native, params
from orrery.llm.models import Transformer
from orrery.params import WORKLOADS, Declaration, Param, param
from orrery.textfiles import counted

TRAINER = "llm_trainer"
RECOMPUTATIONS = ("none", "selective", "full")
SHARDINGS = ("none", "optimizer", "gradients", "full")
#: A GPU runs at most this many forward passes in a step.
_MOST_PASSES = 50_000

#: Each framework has its defaults.
FRAMEWORKS: dict[str, dict[str, Any]] = {
    "megatron": {
        "attention": "unfused",
        "sharding": "none",
        "overlap": False,
        "gradient_bits": "16",
    },
    "nemo": {
        "attention": "flash3",
        "sharding": "optimizer",
        "gradient_bits": "16",
        "overlap": True,
    },
    "llm-foundry": {
        "attention": "flash1",
        "sharding": "full",
        "gradient_bits": "32",
        "overlap": True,
    },
}


def _params() -> list[Param]:
    def count(name: str, default: str, meaning: str) -> Param:
        return param(name, "integer", default, meaning, "1 1e9")

    def by_framework(name: str) -> str:
        usual = (f"{native.text_of(own[name])} with {key}" for key, own in FRAMEWORKS.items())
        return f" The default is {', '.join(usual)}."

    return [
        count(
            "gpus",
            "16",
            "The job has this many GPUs. They hold as many data-parallel replicas of the model as "
            "the tensor, pipeline and context parallelism leave room for.",
        ),
        count(
            "global_batch",
            "",
            "A step trains on this many sequences in all. By default each replica of the model has "
            "8 micro-batches for each pipeline stage.",
        ),
        count("micro_batch", "1", "A forward or backward pass has this many sequences."),
        count("tensor_parallel", "1", "Each matrix is divided among this many GPUs."),
        count("pipeline_parallel", "1", "The layers are divided into this many pipeline stages."),
        count(
            "interleave",
            "1",
            "Each pipeline stage has this many separate chunks of layers (virtual stages).",
        ),
        count("context_parallel", "1", "Each sequence is divided among this many GPUs."),
        count(
            "expert_parallel",
            "1",
            "The experts are divided among this many data-parallel replicas.",
        ),
        param(
            "sequence_parallel",
            "flag",
            "",
            "The tensor-parallel GPUs also divide the norms and dropouts. By default only the "
            "framework nemo does so.",
        ),
        param(
            "recompute",
            RECOMPUTATIONS,
            "none",
            "The backward pass computes again nothing, the attention, or each whole layer.",
        ),
        param(
            "sharding",
            SHARDINGS,
            "",
            "The data-parallel replicas divide nothing, the optimizer's state (ZeRO 1), also the "
            "gradients (ZeRO 2), or also the weights (ZeRO 3, FSDP)." + by_framework("sharding"),
        ),
        param(
            "precision",
            ("bf16", "fp16", "fp8"),
            "bf16",
            "The layers' matrix products have this type, and all else has 16 bits. The types bf16 "
            "and fp16 take equally long.",
        ),
        param(
            "gradient_bits",
            ("16", "32"),
            "",
            "Gradients are kept and summed with this many bits." + by_framework("gradient_bits"),
        ),
        param(
            "framework",
            list(FRAMEWORKS),
            "megatron",
            "The job has the kernels and the defaults of this framework.",
        ),
        param(
            "attention",
            ("unfused", "flash1", "flash2", "flash3"),
            "",
            "Attention is separate kernels, or this version of FlashAttention."
            + by_framework("attention"),
        ),
        param(
            "overlap",
            "flag",
            "",
            "Communication runs beside the kernels wherever it can." + by_framework("overlap"),
        ),
        param(
            "framework_time",
            "s",
            "50.5us",
            "The host takes this long to launch a kernel or a collective. It is calibrated on a "
            "run of Megatron-DeepSpeed.",
            "0s 1s",
        ),
    ]


WORKLOADS[TRAINER] = Declaration(
    "The job LlmTraining runs one step of training a transformer.",
    _params,
    [
        ("step_s", "s", "A step takes this long, with the optimizer's update."),
        (
            "mfu",
            "share",
            "The model's own arithmetic, with no recomputation, is this share of what the GPUs' "
            "peak in the job's precision would give.",
        ),
        ("gpu_memory_gb", "GB", "The fullest GPU holds this much."),
        ("tokens_per_s", "1/s", "All the GPUs together train on this many tokens a second."),
        ("gpu_count", "", "This many GPUs are in use."),
    ],
)


def usual_batch(values: Mapping[str, Any]) -> int:
    """By default, each replica has 8 micro-batches for each stage."""
    stages = max(values["gpus"] // (values["tensor_parallel"] * values["context_parallel"]), 1)
    return int(8 * values["micro_batch"] * stages)


@dataclass(frozen=True)
class Layout:
    """The fields are the parameters of ``TRAINER``.

    Ranks count through the tensor-parallel GPUs first, then the context-parallel ones, then the
    replicas, and last the stages, as in Megatron-LM.
    """

    model: Transformer
    gpus: int
    global_batch: int
    micro_batch: int
    tensor_parallel: int
    pipeline_parallel: int
    interleave: int
    context_parallel: int
    expert_parallel: int
    sequence_parallel: bool
    recompute: str
    sharding: str
    precision: str
    gradient_bits: str
    framework: str
    attention: str
    overlap: bool
    framework_time: float

    @classmethod
    def of(cls, model: Transformer, given: Mapping[str, object]) -> "Layout":
        """Fills in the defaults. The result may be impossible, which ``faults`` shows."""
        values = params.read(TRAINER, given)
        usual = FRAMEWORKS[values["framework"]] | {
            "sequence_parallel": values["framework"] == "nemo" and values["tensor_parallel"] > 1,
            "global_batch": usual_batch(values),
        }
        return cls(
            model,
            **{name: usual[name] if values[name] is None else values[name] for name in values},
        )

    def values(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)[1:]}

    def idle(self) -> dict[str, str]:
        """These parameters have no effect in this layout. Each comes with what it needs."""
        return {
            name: needs
            for name, needs, is_met in (
                ("sequence_parallel", "tensor_parallel of 2 or more", self.tensor_parallel > 1),
                ("sharding", "2 or more replicas", self.copies > 1),
                ("overlap", "2 or more GPUs", self.gpus > 1),
            )
            if not is_met
        }

    @property
    def gradient_bytes(self) -> int:
        return int(self.gradient_bits) // 8

    @property
    def replica_gpus(self) -> int:
        return self.tensor_parallel * self.context_parallel * self.pipeline_parallel

    @property
    def data_parallel(self) -> int:
        return self.gpus // self.replica_gpus

    @property
    def copies(self) -> int:
        """This many GPUs compute with the same weights, experts aside."""
        return self.data_parallel * self.context_parallel

    @property
    def sums_always(self) -> bool:
        """Sharded gradients must be summed in every backward pass, and not only in the last."""
        return self.copies > 1 and self.sharding in ("gradients", "full")

    @property
    def micro_batches(self) -> int:
        return self.global_batch // (self.data_parallel * self.micro_batch)

    @property
    def has_too_many_passes(self) -> bool:
        return self.micro_batches * self.interleave > _MOST_PASSES

    @property
    def tokens(self) -> int:
        """A GPU's matrix products work on this many tokens in a pass."""
        return self.micro_batch * self.model.sequence // self.context_parallel

    @property
    def bubble(self) -> float:
        """Equal stages stand idle for this share of the passes, while the pipeline fills."""
        idle = self.pipeline_parallel - 1
        return idle / (idle + self.interleave * self.micro_batches)

    @property
    def own_tokens(self) -> int:
        """A GPU's norms work on this many tokens in a pass."""
        return self.tokens // (self.tensor_parallel if self.sequence_parallel else 1)

    @cached_property
    def chunks(self) -> list[int]:
        """Each chunk has this many layers. Chunk N is on stage N modulo ``pipeline_parallel``.

        Where they do not divide evenly, the last and the first have fewer, since they also hold
        the output layer and the embedding.
        """
        count = self.pipeline_parallel * self.interleave
        most = -(-self.model.layers // count)
        shorter = set([count - 1, *range(count - 1)][: most * count - self.model.layers])
        return [most - (chunk in shorter) for chunk in range(count)]

    def faults(self) -> Iterator[str]:
        """Yields the reasons why the step cannot be divided so, the most basic first."""
        model, tensor, stages = self.model, self.tensor_parallel, self.pipeline_parallel
        replicas = counted(self.data_parallel, "replica")
        if self.gpus % self.replica_gpus:
            yield (
                f"a replica has {self.replica_gpus} GPUs, as the product of tensor_parallel, "
                f"pipeline_parallel and context_parallel, which does not divide {self.gpus}"
            )
            return
        if self.global_batch % (self.data_parallel * self.micro_batch):
            yield (
                f"global_batch is {self.global_batch}, which {replicas} cannot divide into "
                f"micro-batches of {self.micro_batch}"
            )
            return
        if model.heads % tensor or (model.kv_heads % tensor and tensor % model.kv_heads):
            yield f"tensor_parallel is {tensor}, which " + (
                f"does not divide {counted(model.heads, 'head')}"
                if model.heads % tensor
                else f"is no divisor and no multiple of {model.kv_heads} key-value heads"
            )
        if stages * self.interleave > model.layers:
            yield (
                f"pipeline_parallel and interleave make {stages * self.interleave} chunks, which "
                f"exceed the {counted(model.layers, 'layer')}"
            )
        if self.interleave > 1 and (stages == 1 or self.micro_batches % stages):
            yield (
                "interleave needs 2 or more stages, and micro-batches in a multiple of their "
                f"number, but pipeline_parallel is {stages} and a replica has {self.micro_batches}"
            )
        if self.has_too_many_passes:
            yield (
                f"a GPU would run more than {_MOST_PASSES:,} passes in a step, which is the limit; "
                "global_batch counts sequences, not tokens"
            )
        if model.sequence % (self.context_parallel * (tensor if self.sequence_parallel else 1)):
            yield (
                "context_parallel and sequence_parallel do not divide a sequence of "
                f"{model.sequence}"
            )
        if self.context_parallel > 1 and self.attention == "unfused":
            yield "context_parallel needs FlashAttention, but attention is unfused"
        if model.experts % self.expert_parallel or self.data_parallel % self.expert_parallel:
            yield (
                f"expert_parallel is {self.expert_parallel}, but must divide both the "
                f"{counted(model.experts, 'expert')} and the {replicas}"
            )

    def span(self, group: str) -> int:
        """The ranks of a group of that kind lie within an aligned block of this many."""
        context = self.tensor_parallel * self.context_parallel
        spans = {
            "tensor": self.tensor_parallel,
            "context": context,
            "expert": context * self.expert_parallel,
        }
        return spans.get(group, self.gpus // self.pipeline_parallel)

    def members(self, group: str, rank: int) -> Sequence[int]:
        """Returns the ranks of the communicator of that kind to which ``rank`` belongs."""
        tensor, stage = self.tensor_parallel, self.gpus // self.pipeline_parallel
        if group in ("forward", "backward", "pipeline"):
            return range(rank % stage, self.gpus, stage)
        if group == "tied":
            return range(rank % stage, self.gpus, max(self.gpus - stage, stage))
        if group == "expert_data":
            context, span = self.span("context"), self.span("expert")
            return [
                one
                for one in self.members("data", rank)
                if one % span // context == rank % span // context
            ]
        stride = {
            "tensor": 1,
            "context": tensor,
            "expert": tensor * self.context_parallel,
            "data": tensor,
        }[group]
        start = rank - rank % self.span(group)
        return range(start + rank % stride, start + self.span(group), stride)
