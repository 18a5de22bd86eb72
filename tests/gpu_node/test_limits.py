# SPDX-License-Identifier: BSD-3-Clause
"""A run names what limits it, and refuses the options that it would ignore."""

from pathlib import Path

import pytest

from orrery import InputError, System, gpu_node
from orrery.gpu_node.cluster import Training
from support import refusal, simulate

LARGE = {"size": "64MiB"}
ONE_PAIR = {"size": "64MiB", "matrix": False}
SUMS = {"layers": "net.csv", "nodes": 2, "gpus": 1, "batch": 2, "curve": False}


def limits(run):
    return dict(
        zip(*(run.tables["gpu_limits"][key] for key in ("parameter", "time_s")), strict=True)
    )


def test_faster_nvlinks_leave_the_gpus_own_loads_as_the_limit():
    run = simulate("gpu_collective", nvlink_bandwidth="200GB/s", **LARGE)
    assert run.results["notes"][0].startswith("  Limited by gpu.load_bandwidth (9")
    # Four rings each load two operands in seven steps, and one in seven more.
    assert limits(run)["gpu.load_bandwidth"] == pytest.approx(21 * 2**26 / 32 / 31e9, rel=0.01)


@pytest.mark.parametrize(
    ("config", "options", "limit", "better"),
    [
        ("collective", {**LARGE, "nvlink_bandwidth": "5GB/s"}, "nvlink.bandwidth", "5.5GB/s"),
        ("collective", {**LARGE, "node": "gx8"}, "pcie_link.bandwidth", "17.3294GB/s"),
        (
            "collective",
            {**LARGE, "library": "nccl1", "set": "socket_link.bandwidth=5GB/s"},
            "socket_link.bandwidth",
            "5.5GB/s",
        ),
        ("collective", {"size": "8B"}, "call_time", "2.909us"),
        ("copy", {**ONE_PAIR, "set": "nvlink.latency=1ms"}, "nvlink.latency", "0.909ms"),
        (
            "copy",
            {**ONE_PAIR, "source": "host", "set": "root_link.bandwidth=1GB/s"},
            "root_link.bandwidth",
            "1.1GB/s",
        ),
        ("training", {"gpus": 2, "curve": False}, "gpu.flop_rate", "11.66TFLOP/s"),
        ("cluster", {**SUMS, "host_bandwidth": "50GB/s"}, "pcie_link.bandwidth", "17.3294GB/s"),
        ("cluster", {**SUMS, "host_bandwidth": "2GB/s"}, "the network", "2.2GB/s"),
    ],
    ids=range(9),
)
def test_a_tenth_more_of_the_limit_gains_a_tenth_of_its_time(config, options, limit, better):
    Path("net.csv").write_text("name,flop,activations,parameters\nfc,1,1,4000000\n")
    run = simulate(f"gpu_{config}", **options)
    times = limits(run)
    assert max(times, key=times.get) == limit
    assert any(note.startswith(f"  Limited by {limit} (") for note in run.results["notes"])
    assert sum(times.values()) == pytest.approx(run.metrics["time_s"], rel=0.01)

    change = {"set": f"{limit}={better}", "nvlink_bandwidth": None}
    if "." not in limit:
        change = {limit.replace("the network", "host_bandwidth"): better}
    improved = simulate(f"gpu_{config}", **{**options, **change})
    gain = run.metrics["time_s"] - improved.metrics["time_s"]
    assert gain == pytest.approx(times[limit] / 11, rel=0.2)


def test_the_rings_of_a_quad_use_all_three_links():
    quad, pair = (simulate("gpu_collective", gpus=gpus, size="256MiB").metrics for gpus in (4, 2))
    assert quad["gpu_rings"] == 6
    assert quad["busbw_gb_s"] > 2.9 * pair["busbw_gb_s"]


@pytest.mark.parametrize(
    ("command", "needs"),
    [
        ("collective --node gx8 --nvlink on", "a node with NVLinks"),
        ("collective --nvlink off --nvlink-bandwidth 40GB/s", "a node with NVLinks"),
        ("collective --devices 0,5 --nvlink off", "data that goes over NVLink"),
        ("collective --pcie-bandwidth 1GB/s", "data that goes over PCIe"),
        ("collective --set nvswitch.latency=1us", "a node with an NVSwitch"),
        ("collective --flop-rate 1TFLOP/s", "training"),
        ("collective --gpu-model v100", "--topology"),
        ("collective --root 1", "broadcast, reduce or the tree"),
        ("collective --tree-limit 1MiB", "the algorithm auto"),
        ("collective --node gx8 --rings nvlink", "an NVLink between GPUs in use"),
        ("collective --broadcast-slice 64KiB", "a broadcast"),
        ("collective --size 1KiB --slice 64KiB", "an all-reduce"),
        ("collective --library nccl1 --low-latency-slice 8KiB", "a collective of up to"),
        ("collective --gpus 1 --library nccl1", "2 or more GPUs"),
        ("collective --nodes 2 --algorithm tree", "a collective among 2 or more GPUs of one node"),
        ("collective --nodes 2 --slice 64KiB", "a collective among 2 or more GPUs of one node"),
        ("copy --relay-size 1MiB", "a copy that takes the route relay"),
        ("copy --node gx8 --staging-size 2MiB", "a copy between two GPUs that goes through"),
        ("copy --gpus 4 --route relay", "a copy between two GPUs that can take it"),
        ("copy --matrix off --source 0 --destination 1 --gpus 2", "the matrix"),
        ("copy --set gpu.copy_engines=1", "copies both ways"),
        ("training --bucket-size 1MiB", "overlap"),
        ("training --gpus 1 --scaling weak", "2 or more GPUs"),
        ("training --set nic.proxy_latency=2us", "2 or more nodes"),
        ("cluster --curve off --slice 1MiB", "an all-reduce"),
        ("cluster --nodes 1 --gpudirect off", "2 or more nodes"),
        ("cluster --nodes 1 --nics 4", "2 or more nodes"),
        ("cluster --nodes 1 --host-bandwidth 1GB/s", "a job on 2 or more nodes"),
    ],
)
def test_an_option_without_effect_is_refused(command, needs):
    config, *arguments = command.split()
    message = refusal("run", f"gpu_{config}", "--engine=builtin", *arguments)
    assert f"{arguments[-2]} has no effect in this run; it needs {needs}" in message


def test_builders_refuse_what_they_would_ignore():
    with pytest.raises(InputError, match="nvlink has no effect"):
        gpu_node.MACHINES["gx8"].changed(nvlink={"bandwidth": "25GB/s"})
    with pytest.raises(InputError, match="count follows from the wiring"):
        gpu_node.MACHINES["dgx1"].changed(nvlink={"count": 2})
    with pytest.raises(InputError, match="has nodes; set the field nodes"):
        Training(params={"nodes": 4})
    with pytest.raises(InputError, match="iterations as a field and in params"):
        Training(iterations=2, params={"iterations": 3})
    with pytest.raises(InputError, match="reduce_slice has no effect"):
        gpu_node.Node(System(), gpu_node.MACHINES["dgx1"]).time_collective(reduce_slice="8KiB")
