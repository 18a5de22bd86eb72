# SPDX-License-Identifier: BSD-3-Clause
"""A step of training a transformer, as a job of a machine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orrery import params
from orrery.batch import Job, NodeType, Work
from orrery.errors import InputError
from orrery.gpu_node.devices import gpu_figure
from orrery.knl_memory.kernels import NODE_MODELS
from orrery.llm import memory, search, symmetry
from orrery.llm.hugging_face import read_config
from orrery.llm.layout import TRAINER, Layout
from orrery.llm.models import MODELS, Transformer
from orrery.llm.program import most_launches, trace_of
from orrery.llm.timing import Timer, libraries
from orrery.program.trace import require_room
from orrery.runs import Run
from orrery.summary import Summary
from orrery.system import System
from orrery.textfiles import counted, readable

USUAL_MODEL = "gpt3-1.3b"
#: The headline names the pipeline's bubble, and the host's calls, from these shares of a step.
_NOTABLE_BUBBLE, _NOTABLE_HOST = 0.1, 0.85


def model_named(name: str | Path) -> Transformer:
    """Returns one of ``MODELS``, or the model of a config.json."""
    if (known := MODELS.get(str(name).lower().replace("llama-", "llama"))) is not None:
        return known
    if not Path(name).exists() and not str(name).lower().endswith(".json"):
        hint = params.nearest(str(name), MODELS)
        raise InputError(f"there is no model '{name}', and no such config.json; {hint}")
    return read_config(name)


@dataclass(kw_only=True)
class LlmTraining(Job):
    """One step of training, with a rank for each GPU.

    docs/reference/llm.md lists the ``params``, under llm_trainer.
    """

    #: It is a key of ``MODELS``, the path of a config.json, or a shape of your own.
    model: str | Path | Transformer = USUAL_MODEL
    params: Mapping[str, Any] = field(default_factory=dict)
    #: With "fast", what the GPUs of a node do by themselves is timed once, before the run.
    node_model: str = "fast"
    #: Of replicas that must take equally long, only some are simulated in full.
    symmetry: bool = True
    node_kind: str | None = "gpu"

    def __post_init__(self) -> None:
        model = self.model if isinstance(self.model, Transformer) else model_named(self.model)
        self.name = self.name or model.name
        if self.node_model not in NODE_MODELS:
            raise InputError(f"node_model is '{self.node_model}', but must be detailed or fast")
        if self.node_kind != "gpu":
            raise InputError(f"node_kind of {self.name} is '{self.node_kind}', but must be gpu")
        self.layout = Layout.of(model, self.params)
        self._full_replicas = self.layout.data_parallel
        #: It names the machine's GPU, once the job has a machine.
        self._gpu = "GPU"

    def node_count(self) -> int:
        raise InputError(f"{self.name} counts GPUs, so its nodes depend on the machine")

    def nodes_on(self, node: NodeType) -> int:
        layout = self.layout
        require_room(self.name, layout.gpus)
        self._gpu = f"{(node.devices.model or '').upper()} GPU".strip()
        check_precision(layout, node)
        search.check(layout, self.params, node.gpu_memory_bytes, node.gpus)
        return -(-layout.gpus // node.gpus)

    def work(self, node: NodeType) -> Work:
        timer = Timer(node) if self.node_model == "fast" else None
        in_full = symmetry.in_full(self.layout, node, timer if self.symmetry else None)
        self._full_replicas = len(in_full) // self.layout.span("context")
        trace = trace_of(self.name, self.layout, timer, in_full)
        gpus = list(range(min(node.gpus, self.layout.gpus)))
        return Work(
            trace, len(gpus), {"libraries": libraries(self.layout.framework_time), "gpus": gpus}
        )

    def summarize(
        self, system: System, node: NodeType, index: int, run_alone: Callable[[Job], Run]
    ) -> None:
        layout, model = self.layout, self.layout.model
        for name, needs in layout.idle().items():
            system.refuse(needs, **{name: self.params.get(name)})
        for warning in warnings_of(layout, node):
            system.warn(warning)
        own = {"model": model.name, "sequence": model.sequence, "node_model": self.node_model}
        system.note_workload(TRAINER, f"job{index}", layout.values() | own)
        arguments = {
            "index": index,
            "layout": describe(layout),
            "gpus": layout.gpus,
            "tokens": layout.global_batch * model.sequence,
            "ideal_s": ideal_seconds(layout, node),
            "memory": memory.fullest(layout)._asdict(),
            "bubble": layout.bubble,
            "slowdowns": node.devices.slowdowns,
            "host_s": most_launches(layout) * layout.framework_time,
        }
        system.summarize(summarize_step, lambda: arguments)

    def headline(self) -> list[str]:
        layout, model = self.layout, self.layout.model
        return [
            f"{model.name}, of {_in_words(model.parameters)} parameters, on "
            f"{counted(layout.gpus, self._gpu)} with {layout.framework}",
            "{if step_s}  Step {step_s} s, {tokens_per_s} tokens/s, {mfu:%} of the peak (MFU)",
            f"  {describe(layout)}",
            f"  The global batch is {counted(layout.global_batch, 'sequence')} of "
            f"{counted(model.sequence, 'token')}. Each replica has {layout.micro_batches:,} "
            f"micro-batch{'es' * (layout.micro_batches > 1)} of {layout.micro_batch}",
            *[
                f"  Of {layout.data_parallel} equal replicas, {self._full_replicas} ran in full; "
                "--symmetry off runs all"
            ]
            * (self._full_replicas < layout.data_parallel),
        ]


def _in_words(number: int) -> str:
    word, size = ("billion", 1e9) if number >= 0.9995e9 else ("million", 1e6)
    return f"{readable(float(f'{number / size:.3g}'))} {word}"


def describe(layout: Layout) -> str:
    ways = {
        "tensor": layout.tensor_parallel,
        "context": layout.context_parallel,
        "pipeline": layout.pipeline_parallel,
        "data": layout.data_parallel,
    }
    text = " x ".join(
        f"{name} {count}" for name, count in ways.items() if count > 1 or name != "context"
    )
    more = [f"{layout.interleave} chunks of layers a stage"] * (layout.interleave > 1)
    more += [f"experts on {layout.expert_parallel} replicas"] * (layout.expert_parallel > 1)
    more += ["sequence-parallel"] * layout.sequence_parallel
    more += [f"sharding {layout.sharding}"] * (layout.copies > 1)
    return ", ".join([f"Layout: {text}", *more, f"recompute {layout.recompute}", layout.precision])


def check_precision(layout: Layout, node: NodeType) -> None:
    if layout.precision == "fp8" and not gpu_figure(node, "fp8_speedup"):
        raise InputError(
            f"precision is 'fp8', which the GPUs of {node.devices.title} lack; use bf16"
        )


def warnings_of(layout: Layout, node: NodeType) -> list[str]:
    """FlashAttention needs the tensor cores of Ampere, which also brought tf32."""
    if layout.attention == "unfused" or gpu_figure(node, "tf32_speedup") > 1:
        return []
    return [
        f"The GPUs of {node.devices.title} are too old for FlashAttention, so a real step would "
        "be slower and need more memory. Give --attention unfused."
    ]


def ideal_seconds(layout: Layout, node: NodeType) -> float:
    """A step would take this long at an MFU of 1."""
    speedup = gpu_figure(node, "fp8_speedup" if layout.precision == "fp8" else "fp16_speedup")
    flop = layout.global_batch * layout.model.sequence * layout.model.flop_per_token
    return flop / (layout.gpus * speedup * gpu_figure(node, "flop_rate"))


def summarize_step(
    summary: Summary,
    index: int,
    layout: str,
    gpus: int,
    tokens: int,
    ideal_s: float,
    memory: Mapping[str, float],
    bubble: float,
    slowdowns: Mapping[int, float],
    host_s: float,
) -> None:
    job, gigabytes = summary.rows("jobs")[index], sum(memory.values()) / 1e9
    summary.add("gpu_count", gpus)
    summary.keep_max("gpu_memory_gb", gigabytes)
    parts = ", ".join(f"{name} {size / 1e9:.3g}" for name, size in memory.items() if size)
    summary.notes.append(f"  The fullest GPU of {job['name']} holds {gigabytes:.3g} GB: {parts}")
    if job["killed"]:  # Its step is not whole, so it has no rate.
        return
    step = job["runtime_s"]
    if slowdowns:
        summary.notes.append(
            f"  A step waits for its slowest GPU. Kernels take {max(slowdowns.values()):g} times "
            f"as long on GPU{'s' * (len(slowdowns) > 1)} {', '.join(map(str, slowdowns))}"
        )
    if bubble >= _NOTABLE_BUBBLE:
        summary.notes.append(
            f"  Its stages stand idle for {bubble:.0%} of the passes, in the pipeline's bubble. A "
            "larger --global-batch or --interleave shortens that"
        )
    if host_s >= _NOTABLE_HOST * step * (1 - bubble):
        summary.notes.append(
            f"  Its host launches kernels for {host_s / step:.0%} of the step, so the GPUs wait "
            "for it. A larger --micro-batch needs fewer launches"
        )
    rates = {"step_s": step, "mfu": ideal_s / step, "tokens_per_s": tokens / step}
    summary.add_row(
        "llm_training",
        job=job["name"],
        layout=layout,
        **rates,
        **{f"{name}_gb": size / 1e9 for name, size in memory.items()},
    )
    summary.keep_max("step_s", step)
    summary.keep_min("mfu", rates["mfu"])
    summary.add("tokens_per_s", rates["tokens_per_s"])
