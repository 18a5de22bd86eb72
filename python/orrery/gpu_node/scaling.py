# SPDX-License-Identifier: BSD-3-Clause
"""Training on 1, 2, 4 and more GPUs of a node, and what that shares with a curve across nodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from orrery import native, params
from orrery.batch import NodeType, Work
from orrery.errors import InputError
from orrery.gpu_node import plan as gpu
from orrery.gpu_node.layers import layers_of
from orrery.gpu_node.plan import Plan, Values
from orrery.gpu_node.training import MEMORY_METRICS, DataParallel, curve_sizes, training_params
from orrery.params import WORKLOADS, Declaration, Metric, param
from orrery.summary import Summary
from orrery.system import System
from orrery.textfiles import counted

TRAINER = "gpu_trainer"


def scaling_metrics(unit: str) -> list[Metric]:
    return [
        ("time_s", "s", f"An iteration on all {unit}s takes this long, if it fits in memory."),
        ("gpu_samples_per_s", "1/s", "All the GPUs together train on this many samples a second."),
        (
            "gpu_scaling_efficiency",
            "share",
            f"This is the rate of each {unit} over the same on the fewest {unit}s that ran. It is "
            "absent if no fewer ran.",
        ),
        *MEMORY_METRICS,
        gpu.GPU_COUNT,
    ]


WORKLOADS[TRAINER] = Declaration(
    "Node.train times an iteration of data-parallel training, with a host thread for each GPU.",
    lambda: [
        param("layers", "text", None, "These are the model's layers, as a list of Layer."),
        *training_params(),
        param("curve", "flag", "on", "The run also trains on the first 1, 2, 4 and more GPUs."),
        *gpu.nccl_params(),
        *gpu.choice_params(),
    ],
    [
        *scaling_metrics("GPU"),
        (
            "gpu_iterations_per_s",
            "1/s",
            "All the GPUs together make this many iterations a second.",
        ),
        ("gpu_waiting_share", "share", "The busiest GPU runs no layer for this share of the time."),
        ("gpu_intensity", "", "This is the activations of the whole batch over the parameters."),
        (
            "gpu_intensity_per_gpu",
            "",
            "This is the activations of one GPU's samples over the parameters.",
        ),
        gpu.RING_COUNT,
    ],
)


def refuse_idle_training(
    system: System, workload: str, model: DataParallel, given: Values, may_scale: bool
) -> None:
    declared, typed = params.declared(workload), getattr(system.options, "given", ())
    texts = native.as_text({name: given[name] for name in given if name != "layers"})
    for name, needs, is_met in (
        ("scaling", "2 or more GPUs", model.ranks > 1),
        ("overlap", "2 or more GPUs", model.ranks > 1),
        ("bucket_size", "overlap", model.values["overlap"]),
        ("curve", "2 or more GPUs" if workload == TRAINER else "2 or more nodes", may_scale),
    ):
        if (
            name in texts
            and not is_met
            and (name in typed or texts[name] != declared[name]["default"])
        ):
            system.refuse(needs, **{name: texts[name]})


def point_of(model: DataParallel, size: int) -> dict[str, Any]:
    """What a summary must know of one size of a curve."""
    lacks_framework = model.values["framework_time"] is None and not model.framework_time
    return {
        "size": size,
        "batch": model.batch,
        "fits": model.fits,
        "lacks_framework": lacks_framework,
        **model.memory(),
    }


def add_rates(summary: Summary, points: Sequence[dict[str, Any]], units: str) -> list[str]:
    """Add the rate and the efficiency to points that have a ``time_s``, and report the last.

    Efficiency is relative to the smallest size that ran. Returns the lines that follow the table.
    """
    ran = [point for point in points if point["fits"]]
    for point in points:
        point["time_s"] *= point["fits"]
        point["rate"] = point["batch"] / point["time_s"] if point["fits"] else 0
    for point in points:
        has_baseline = point["fits"] and len(ran) > 1
        each = point["rate"] / point["size"]
        point["efficiency"] = each / (ran[0]["rate"] / ran[0]["size"]) if has_baseline else None
    last = points[-1]
    summary.keep_max("gpu_memory_needed_bytes", last["needed"])
    summary.keep_max("gpu_out_of_memory", int(not last["fits"]))
    if not last["fits"]:
        largest = f"The largest batch that fits is {last['largest_batch']:.0f}."
        return [
            f"Out of memory: a GPU needs {last['needed'] / 2**30:.2f} GiB and has "
            f"{last['capacity'] / 2**30:.2f}. "
            + (largest if last["largest_batch"] else "Not even one sample fits.")
        ]
    summary.keep_max("time_s", last["time_s"])
    summary.add("gpu_samples_per_s", last["rate"])
    closing = ["  The times leave out the framework's own overhead; --framework-time adds it."]
    closing *= last["lacks_framework"]
    if last["efficiency"] is None:
        return closing
    summary.keep_min("gpu_scaling_efficiency", last["efficiency"])
    baseline = (
        f"  Efficiency is relative to {ran[0]['size']} {units}, the fewest that hold the model."
    )
    return [baseline] * (ran[0]["size"] > 1) + closing


def cells_of(point: Values) -> dict[str, Any]:
    """The columns that the tables gpu_training and gpu_cluster share."""
    return {
        "batch": point["batch"],
        "memory_bytes": point["needed"],
        "out_of_memory": int(not point["fits"]),
        "time_s": point["time_s"],
        "samples_per_s": point["rate"],
        "efficiency": point["efficiency"],
    }


def efficiency_cell(point: Values) -> str:
    return f"{'-':>12}" if point["efficiency"] is None else f"{point['efficiency']:12.1%}"


class NodeTraining:
    """Each number of GPUs is a job. The jobs follow each other on the node."""

    def __init__(self, node: NodeType, given: Values) -> None:
        self._node, self._given = node, given
        values = params.read(TRAINER, {**given, "layers": given.get("layers") and "given"})
        gpus = gpu.chosen_gpus(values, node.gpus)
        whole = DataParallel(
            layers_of(given["layers"]),
            values,
            node.gpu_memory_bytes,
            gpus,
            gpu_model=node.devices.model or "",
        )
        self._models = [
            replace(whole, gpus=gpus[:n]) for n in curve_sizes(len(gpus), values["curve"])
        ]
        collectives = [one for model in self._models for one in model.collectives()]
        self.plan = Plan.of(node, given, collectives, work=["kernels", "host"])

    def refuse_idle(self, system: System) -> None:
        whole = self._models[-1]
        if unused := sorted(self._node.devices.slowdowns.keys() - set(whole.gpus)):
            raise InputError(
                f"gpu_node.slow_gpus has {unused[0]}, but the run does not use that GPU; choose "
                f"from {', '.join(map(str, whole.gpus))}"
            )
        refuse_idle_training(system, TRAINER, whole, self._given, whole.ranks > 1)
        self.plan.refuse_idle(system, self._node, self._given)

    def works(self) -> list[Work]:
        libraries = gpu.libraries_of(self._given)
        return [
            model.work(f"training on {counted(model.ranks, 'GPU')}", libraries)
            for model in self._models
        ]

    def summarize(self, system: System, jobs: Sequence[str]) -> None:
        whole = self._models[-1]
        algorithm = str({**self._node.params, **self._given}.get("algorithm")).lower()
        arguments = {
            "jobs": jobs,
            "points": [point_of(model, model.ranks) for model in self._models],
            "intensity": whole.activations * whole.batch / whole.parameters,
            "rings": self.plan.rings(algorithm),
        }
        system.summarize(summarize_training, lambda: arguments)


def summarize_training(
    summary: Summary,
    jobs: Sequence[str],
    points: list[dict[str, Any]],
    intensity: float,
    rings: Sequence[Any],
) -> None:
    for point, time in zip(points, gpu.runtimes(summary, jobs), strict=True):
        point["time_s"] = time
    closing, last = add_rates(summary, points, "GPUs"), points[-1]
    if last["fits"]:
        closing.append(gpu.limit_line(summary, jobs[-1]))
    summary.notes.append(
        "  GPUs   batch  memory (GiB)  iterations/s   samples/s  efficiency  waiting"
    )
    kernels = [span for span in summary.rows("gpu_timeline") if span["kind"] == "kernel"]
    for job, point in zip(jobs, points, strict=True):
        busy: dict[int, float] = {}
        for span in (span for span in kernels if span["driver"] == job):
            busy[span["gpu"]] = busy.get(span["gpu"], 0) + span["end_s"] - span["start_s"]
        compute = max(busy.values(), default=0)
        summary.add_row(
            "gpu_training",
            driver=jobs[-1],
            gpus=point["size"],
            compute_s=compute,
            **cells_of(point),
        )
        line = f"{point['size']:6} {point['batch']:7} {point['needed'] / 2**30:13.2f}"
        if not point["fits"]:
            summary.notes.append(f"{line}  out of memory")
            continue
        iterations, waiting = 1 / point["time_s"], 1 - compute / point["time_s"]
        summary.notes.append(
            f"{line} {iterations:13.2f} {point['rate']:11.1f}"
            f"{efficiency_cell(point)} {waiting:8.1%}"
        )
        if point is last:
            summary.keep_min("gpu_iterations_per_s", iterations)
            summary.keep_max("gpu_waiting_share", waiting)
    summary.notes += closing
    if last["fits"]:
        gpu.add_rings(summary, jobs[-1], rings)
    summary.keep_min("gpu_intensity", intensity)
    summary.keep_min("gpu_intensity_per_gpu", intensity / last["size"])
    summary.add("gpu_count", last["size"])
