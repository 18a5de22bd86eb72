# SPDX-License-Identifier: BSD-3-Clause
"""Machines to start from. Each is as large as its jobs need, unless it is given a size."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from orrery import gpu_node
from orrery.errors import InputError
from orrery.workload.options import ARIES


@dataclass(frozen=True)
class Preset:
    """A kind of machine. What ``network`` and ``knl`` leave out comes from the preset ``base``."""

    title: str
    #: The kind of the nodes that nothing else claims.
    node_kind: str
    network: Mapping[str, object]
    #: Of ``orrery.knl_node``, with ``part``.
    knl: Mapping[str, object] = field(default_factory=dict)
    #: One of ``gpu_node.MACHINES``.
    gpu: str = "dgx1"
    #: What the file system takes, in bytes a second, for each I/O node. Assumed: 140 such would
    #: give the 700 GB/s of Cori's.
    storage_per_io_node: float = 5e9
    #: One of ``PRESETS``. Unset, it is the one whose nodes are of ``node_kind``.
    base: str | None = None


PRESETS = {
    # NERSC, "Cori Configuration": KNL nodes of 68 cores on Aries. The modes are assumed.
    "cori": Preset(
        "Cori-like machine",
        "knl",
        ARIES,
        {"part": "7250", "memory": "cache", "cluster": "quadrant"},
    ),
    # EDR InfiniBand has 100 Gb/s and packets of up to 4 KiB. The latencies are round figures.
    "dgx1": Preset(
        "DGX-1 cluster",
        "gpu",
        {
            **ARIES,
            "packet_size": "4KiB",
            "router_latency": "90ns",
            "nic_latency": "600ns",
            "host_bandwidth": "12.5GB/s",
            "local_bandwidth": "12.5GB/s",
            "global_bandwidth": "12.5GB/s",
        },
    ),
}


def preset_named(preset: str | Preset) -> Preset:
    """One of ``PRESETS``, or a user's own with all that it takes from its base."""
    if isinstance(preset, str):
        if preset not in PRESETS:
            raise InputError(f"there is no preset '{preset}'; choose from {', '.join(PRESETS)}")
        return PRESETS[preset]
    if preset in PRESETS.values():
        return preset
    by_kind = {one.node_kind: name for name, one in PRESETS.items()}
    if preset.node_kind not in by_kind:
        raise InputError(
            f"node_kind of {preset.title} is '{preset.node_kind}', but must be knl or gpu"
        )
    if preset.gpu not in gpu_node.MACHINES:
        raise InputError(
            f"gpu of {preset.title} is '{preset.gpu}'; choose from {', '.join(gpu_node.MACHINES)}"
        )
    name = preset.base or by_kind[preset.node_kind]
    base = preset_named(name)
    network, knl = {**base.network, **preset.network}, {**base.knl, **preset.knl}
    return replace(preset, network=network, knl=knl, base=name)
