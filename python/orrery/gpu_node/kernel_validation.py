# SPDX-License-Identifier: BSD-3-Clause
"""Kernels and whole networks beside their measurements. docs/gpu_kernels.md has the sources."""

import csv
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from orrery.gpu_node.kernels import Convolution, Kernel, gemm, kernel_times
from orrery.validation import Bench, Figure, measured_figure

MEASUREMENTS = Path(__file__).with_name("measurements")
DEEPBENCH = "DeepBench"
AICONFIGURATOR = "aiconfigurator"
#: Each measured GPU has its model, its type of data, its source, and where it differs from the
#: model. The A100 is taken to be the one of 80 GB.
_GPUS: list[tuple[str, str, str, dict[str, str]]] = [
    ("p100", "fp32", DEEPBENCH, {"flop_rate": "9.3TFLOP/s"}),
    ("v100", "fp32", DEEPBENCH, {}),
    ("v100", "fp16", DEEPBENCH, {}),
    ("a100-80gb", "bf16", AICONFIGURATOR, {}),
    ("h100", "bf16", AICONFIGURATOR, {}),
]
_PASSES = {"forward": "forward", "inputs": "gradient of inputs", "weights": "gradient of weights"}
#: A shorter kernel's measurement is mostly that of its launch.
_SHORTEST_US = 20
#: The default of framework_time is set on this run.
_CALIBRATION = {"network": "resnet50", "batch": "32", "gpus": "1"}

#: The signed error of each figure that is published as a miss.
KNOWN_MISSES = {
    "P100 in fp32, 94 convolutions, gradient of inputs, 1 + median error": 0.238,
    "V100 in fp32, 94 convolutions, gradient of weights, 1 + median error": 0.3,
    "V100 in fp16, 78 convolutions, gradient of inputs, 1 + median error": 0.275,
}
_measured = partial(measured_figure, KNOWN_MISSES)


def figures(bench: Bench) -> Iterator[Figure]:
    for model, data_type, source, changes in _GPUS:
        gpu = f"{model.upper()} in {data_type}"
        rows = _rows(f"gemm-{model}-{data_type}.csv")
        products = [gemm(int(row["m"]), int(row["n"]), int(row["k"]), data_type) for row in rows]
        error = _median_error(kernel_times(model, products, **changes), rows, "time_us")
        name = f"{gpu}, {len(rows):,} GEMMs, 1 + median error"
        yield _measured(name, source, 1, 1 + error, 0.1, calibrated=True)
        for way, words in _PASSES.items() if source == DEEPBENCH else ():
            rows = _rows(f"convolution-{model}-{data_type}.csv")
            rows = [row for row in rows if float(row[f"{way}_us"] or 0) > _SHORTEST_US]
            kernels = [_convolution(row, way, data_type) for row in rows]
            error = _median_error(kernel_times(model, kernels, **changes), rows, f"{way}_us")
            name = f"{gpu}, {len(rows)} convolutions, {words}, 1 + median error"
            yield _measured(name, source, 1, 1 + error, 0.2, calibrated=model == "p100")
    yield from _tensorflow(bench)


def _tensorflow(bench: Bench) -> Iterator[Figure]:
    """TensorFlow 1.1 had NCCL 1. Its parameter server for ResNet-50 is modelled as that too."""

    def compare(row: dict[str, str]) -> Figure:
        options = {"network": row["network"], "batch": row["batch_per_gpu"], "gpus": row["gpus"]}
        shared = (
            {"library": "nccl1", "scaling": "weak", "curve": False} if row["gpus"] != "1" else {}
        )
        run = bench.run("gpu_training", **options, **shared)
        ours = run.metrics["gpu_iterations_per_s"] * int(row["batch_per_gpu"]) * int(row["gpus"])
        return _measured(
            _name_of(row),
            "TensorFlow",
            float(row["images_per_s"]),
            ours,
            0.15,
            options == _CALIBRATION,
        )

    rows = _rows("tensorflow-dgx1.csv")
    if bench.quick:
        rows = [row for row in rows if row["gpus"] == "1" or _name_of(row) in KNOWN_MISSES]
    yield from bench.map(compare, rows)


def _name_of(row: dict[str, str]) -> str:
    return f"DGX-1, {row['network']} on {row['gpus']} x {row['batch_per_gpu']} images (images/s)"


def _rows(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((MEASUREMENTS / name).read_text().splitlines()))


def _convolution(row: dict[str, str], way: str, data_type: str) -> Kernel:
    sizes = {name: int(text) for name, text in row.items() if not name.endswith("_us")}
    images = sizes.pop("images")
    for side in ("height", "width"):
        room = sizes[side] + 2 * sizes.pop(f"pad_{side}") - sizes[f"window_{side}"]
        sizes[f"output_{side}"] = room // sizes["stride"] + 1
    return Convolution(**sizes).kernel(images, way, data_type)


def _median_error(seconds: Sequence[float], rows: Sequence[dict[str, str]], column: str) -> float:
    return median(
        abs(1e6 * ours / float(row[column]) - 1) for ours, row in zip(seconds, rows, strict=True)
    )
