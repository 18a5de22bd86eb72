# SPDX-License-Identifier: BSD-3-Clause
"""Machines from lstopo's XML."""

from pathlib import Path

import pytest

from orrery.errors import InputError
from orrery.knl_memory.hardware import Hardware
from orrery.knl_memory.lstopo import read_lstopo
from support import orrery, refusal, simulate

GIB = 2**30


def cpuset(first, count):
    bits = (1 << count) - 1 << first
    return ",".join(f"0x{bits >> shift & 0xFFFFFFFF:08x}" for shift in range(96, -1, -32))


def node(first, count, gib, more=""):
    return (
        f'<object type="NUMANode" cpuset="{cpuset(first, count)}" '
        f'local_memory="{int(gib * GIB)}" {more}/>'
    )


def cores(count, first=0):
    return "".join(
        f'<object type="Core" cpuset="{cpuset(cpu, 1)}"><object type="PU"/></object>'
        for cpu in range(first, first + count)
    )


def write(*objects):
    Path("m.xml").write_text(
        f"\ufeff\n<?xml version='1.0'?><topology>{''.join(objects)}</topology>"
    )
    return "m.xml"


def tiers(*objects):
    """GiB of DDR and of the fast tier, and the warnings."""
    topology = read_lstopo(write(*objects))
    sizes = (int(topology.params[f"{tier}_capacity"][:-1]) / GIB for tier in ("ddr", "mcdram"))
    return *sizes, " ".join(topology.warnings)


def test_real_machines(shared_data):
    caches = {"threads_per_core": 4, "cores_per_tile": 2, "l1_size": "32768B"}
    dump = read_lstopo(shared_data / "hwloc/KNL-7210-cpuid.xml")
    assert dump.part == "7210"
    assert dump.params == {
        **caches,
        "cores": 64,
        "l1_ways": 8,
        "l2_size": "1048576B",
        "l2_ways": 16,
        "cluster": "quadrant",
    }
    hybrid = shared_data / "hwloc/64intel64-fakeKNL-SNC4-hybrid.xml"
    expected = {
        **caches,
        "cores": 16,
        "l2_size": "4194304B",
        "cluster": "snc4",
        "memory": "hybrid",
        "cache_share": 0.5,
        "ddr_capacity": f"{2**32}B",
        "mcdram_capacity": f"{2**34}B",
    }
    assert read_lstopo(hybrid).params == expected
    unlabelled = hybrid.read_text().replace('subtype="MCDRAM"', "").replace("Bandwidth", "")
    Path("unlabelled.xml").write_text(unlabelled)
    assert read_lstopo("unlabelled.xml").params == expected
    # The file's cache_share is idle in flat mode, but the user did not give it.
    run = simulate("knl_stream", lstopo=hybrid, memory="flat", window=1000)
    assert run.tables["knl_clusters"]["threads"] == [4, 4, 4, 4]


@pytest.mark.parametrize("cpus", [0, 8])
@pytest.mark.parametrize("label", ["", 'subtype="SPM"', 'subtype="HBM"'])
def test_a_small_node_without_cores_of_its_own_is_the_fast_tier(cpus, label):
    ddr, fast, warnings = tiers(node(0, cpus, 16, label), node(0, 8, 96), cores(8))
    assert (ddr, fast) == (96, 16)
    assert ("taken as the fast tier" in warnings) == ("HBM" not in label)


@pytest.mark.parametrize(("bandwidth", "fast"), [(400, 128), (30, 0)])
def test_the_firmwares_bandwidths_outrank_the_sizes(bandwidth, fast):
    nodes = [node(0, 8, gib, f'os_index="{n}" gp_index="{n}"') for n, gib in enumerate((64, 128))]
    values = "".join(
        f'<memattr_value target_obj_gp_index="{n}" value="{value}"/>'
        for n, value in enumerate((100, bandwidth))
    )
    attribute = f'<memattr name="Bandwidth">{values}</memattr>'
    assert tiers(*nodes, cores(8), attribute)[:2] == (64, fast)


@pytest.mark.parametrize(
    ("other", "kind"),
    [
        (node(0, 4, 16, 'subtype="GPUMemory"'), "16 GiB of GPUMemory"),
        (node(0, 8, 16), "16 GiB of unlabelled"),  # It is near no one cluster.
        (node(0, 4, 512, 'os_index="2"') + node(4, 4, 512, 'os_index="3"'), "1024 GiB of unlab"),
    ],
)
def test_other_memories_are_left_out_with_a_warning(other, kind):
    ddr, fast, warnings = tiers(node(0, 4, 32), node(4, 4, 32), other, cores(8))
    assert (ddr, fast) == (64, 0)
    assert kind in warnings


@pytest.mark.parametrize(("count", "each"), [(2, 1), (3, 4), (8, 1), (8, 10), (12, 8)])
def test_any_number_of_nodes_share_the_parts_bandwidth_evenly(count, each):
    nodes = [node(each * n, each, 32) + node(each * n, each, 8) for n in range(count)]
    file = write(*nodes, cores(count * each))
    options = {"kernel": "load", "place": "mcdram", "footprint": f"{64 * count}MiB"}
    run = simulate("knl_stream", lstopo=file, **options, mcdram_bandwidth="0.2GB/s", window=50_000)
    assert run.tables["knl_clusters"]["threads"] == [each] * count
    assert run.tables["knl_pages"]["numa_node"] == list(range(count, 2 * count))
    assert run.metrics["bandwidth_gb_s"] == pytest.approx(8 * 0.2, rel=0.02)


def test_the_nodes_of_assistant_cores_are_left_out_and_a_wide_l2_is_sliced():
    """The NUMA nodes of a Fugaku node, as numactl lists them in RRZE-HPC/likwid's issue 565."""
    system = [node(0, 1, 0.7), node(1, 1, 0.7), node(0, 0, 0.7), node(0, 0, 0.7), cores(2)]
    l2 = '<object type="L2Cache" depth="2" cache_size="6291456">{}</object>'
    groups = [node(first, 12, 7) + l2.format(cores(12, first)) for first in (12, 24, 36, 48)]
    topology = read_lstopo(write('<info name="CPUImplementer" value="0x46"/>', *system, *groups))
    params = topology.params
    assert topology.main_is_fast
    assert (params["cores"], params["cluster"], params["l2_size"]) == (48, "snc4", "524288B")
    assert (params["ddr_capacity"], params["mcdram_capacity"]) == (f"{28 * GIB}B", "0B")


def test_hbm_alone_is_the_main_memory_at_the_fast_tiers_rates():
    file = write(node(0, 68, 64, 'subtype="HBM"'), cores(68))
    run = simulate("knl_stream", lstopo=file, kernel="load", prefetch_distance=24, window=200_000)
    assert run.metrics["bandwidth_gb_s"] == pytest.approx(8 * 46.5, rel=0.02)


def test_hwloc_1_keeps_a_lone_nodes_memory_in_the_machine():
    assert tiers(f'<object type="Machine" local_memory="{GIB}">{cores(2)}</object>') == (1, 0, "")


@pytest.mark.parametrize("cached", [node(0, 8, 8, 'subtype="MCDRAM"'), ""])
def test_a_side_cache_that_cannot_be_the_fast_tier_is_left_out(cached):
    cache = f'<object type="MemCache" cache_size="8000000">{cached}</object>'
    ddr, fast, warnings = tiers(node(0, 8, 48), cache, cores(8))
    assert (ddr, fast) == (48, 8 if cached else 0)
    assert "memory-side cache of 7.629 MiB is left out" in warnings
    assert simulate("knl_stream", lstopo="m.xml", window=1000).metrics["mcdram_cache_hits"] == 0


def test_a_file_without_memory_has_no_fast_tier_and_the_headline_names_the_rates():
    file = write(node(0, 8, 0), cores(8))
    command = ["run", "knl_stream", "--engine=builtin", f"--lstopo={file}", "--window=1000"]
    printed = orrery(*command).stdout
    assert "Machine         m.xml, with the rates and latencies of the 7250" in printed
    assert "Warning: m.xml: it lists no memory" in printed
    assert "no MCDRAM can be allocated" in refusal(*command, "--place=mcdram")
    assert "mcdram_bandwidth" not in Hardware.of("7210", file).changed({})


def test_a_file_that_cannot_be_used_is_refused():
    with pytest.raises(InputError, match="local_memory is 'much'"):
        read_lstopo(write('<object type="NUMANode" local_memory="much"/>', cores(1)))
    Path("text.xml").write_text("\nMachine (94GB total)\n")
    assert "text.xml, line 2: syntax error" in refusal(
        "run", "knl_stream", "--engine=builtin", "--lstopo=text.xml"
    )
