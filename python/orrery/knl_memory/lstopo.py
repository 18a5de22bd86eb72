# SPDX-License-Identifier: BSD-3-Clause
"""Reads the XML that hwloc's lstopo writes, in its versions 1 to 3."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from orrery.errors import InputError
from orrery.knl_memory.numa_tiers import NumaNode, Tiers, size_of, size_text, sort_into_tiers
from orrery.textfiles import error_at, read_lines

Element = ElementTree.Element

_CLUSTER_MODES = {"all2all", "hemisphere", "quadrant", "snc2", "snc4"}
_INSTRUCTION_CACHE = "2"
#: The CPUID families and models of Knights Landing and Knights Mill.
_KNL_MODELS = {("6", "87"), ("6", "133")}
_FUJITSU = "0x46"
#: The parts, by what the CPU's name holds.
_PART_NAMES = {"CPU 7250": "7250", "CPU 7230": "7230", "CPU 7210": "7210", "2650L v4": "broadwell"}
# The limits of orrery.knl_node: the memory behind a cache, over that cache, and a cache's ways.
_MOST_TAGS = 127
_MOST_WAYS = 64


@dataclass
class Topology:
    """What a file says of a machine. It gives no rate or latency."""

    #: Those of ``orrery.knl_node`` that the file settles.
    params: dict[str, Any] = field(default_factory=dict)
    #: The one of ``PARTS`` that the CPU is, if any.
    part: str | None = None
    #: Whether the machine has nothing but HBM, which then is its main memory.
    main_is_fast: bool = False
    l3_bytes_per_core: int = 0
    #: Clauses that say what was guessed or left out.
    warnings: list[str] = field(default_factory=list)


def read_lstopo(path: str | Path) -> Topology:
    lines = read_lines(path)
    blank = next((number for number, line in enumerate(lines) if line.strip()), 0)
    try:
        root = ElementTree.fromstring("\n".join(lines).strip())
    except ElementTree.ParseError as error:
        cause = f"{expat.ErrorString(error.code)}; write the file with `lstopo FILE.xml`"
        raise error_at(path, blank + error.position[0], cause) from None
    try:
        return _topology(root)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _topology(root: Element) -> Topology:
    cpu = _info(root, "CPUModel")
    topology = Topology(
        part=next((part for name, part in _PART_NAMES.items() if name in cpu), None)
    )
    is_knl = (_info(root, "CPUFamilyNumber"), _info(root, "CPUModelNumber")) in _KNL_MODELS
    # hwloc 1 gives the memory of a machine with one node to the machine itself.
    items = _objects(root, "NUMANode") or _objects(root, "Machine")
    nodes = {item: _node(root, item) for item in items if _number(item, "local_memory") > 0}
    if nodes:
        tiers = sort_into_tiers(list(nodes.values()), is_knl)
        _add_cores(topology, root, sum(node.cpus for node in tiers.system))
        _add_memory(topology, tiers, _side_caches(root, nodes, tiers))
        # Linux does not label the HBM that is all the memory of Fujitsu's A64FX.
        topology.main_is_fast = tiers.main_is_fast or _info(root, "CPUImplementer") == _FUJITSU
        clusters = len(tiers.main)
    else:
        _add_cores(topology, root, 0)
        # A dump of CPUID alone shows no memory. Only a KNL is known to have a fast tier.
        if is_knl:
            topology.warnings.append("it lists no memory, so both tiers have the part's capacities")
        else:
            topology.params["mcdram_capacity"] = "0B"
            topology.warnings.append(
                "it lists no memory, so the node has the part's DDR capacity and no fast tier"
            )
        clusters = len({_cpus(item) for item in items} - {0}) or 1
    topology.params |= _cluster_mode(root, clusters, topology.params)
    return topology


def _objects(root: Element, kind: str) -> list[Element]:
    return [item for item in root.iter("object") if item.get("type") == kind]


def _info(item: Element, name: str) -> str:
    return next((i.get("value", "") for i in item.iter("info") if i.get("name") == name), "")


def _number(item: Element, name: str) -> int:
    text = item.get(name, "0")
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{name} is '{text}', but must be a whole number") from None


def _subtype(item: Element) -> str:
    """hwloc 1 keeps it in an info."""
    own = [info.get("value", "") for info in item.findall("info") if info.get("name") == "Type"]
    return item.get("subtype") or "".join(own)


def _caches(root: Element, depth: int) -> Iterator[Element]:
    for item in _objects(root, f"L{depth}Cache") + _objects(root, "Cache"):
        if _number(item, "depth") == depth and item.get("cache_type") != _INSTRUCTION_CACHE:
            yield item


def _node(root: Element, item: Element) -> NumaNode:
    bandwidths = [
        _number(value, "value")
        for value in root.iterfind("memattr[@name='Bandwidth']/memattr_value")
        if value.get("target_obj_gp_index") == item.get("gp_index", "")
    ]
    return NumaNode(
        _number(item, "os_index") if "os_index" in item.attrib else None,
        _subtype(item),
        _cpus(item),
        _number(item, "local_memory"),
        max(bandwidths, default=0),
    )


def _cores_in(item: Element) -> list[Element]:
    """Where the operating system names no cores, each hardware thread counts as one."""
    return _objects(item, "Core") or _objects(item, "PU")


def _add_cores(topology: Topology, root: Element, system_cpus: int) -> None:
    cores = [core for core in _cores_in(root) if not _cpus(core) & system_cpus]
    if not cores:
        raise ValueError("it lists no cores; write the file with `lstopo FILE.xml`")
    params = topology.params
    params["cores"] = len(cores)
    params["threads_per_core"] = max(len(_objects(core, "PU")) for core in cores) or 1
    for depth in (1, 2):
        cache = next((one for one in _caches(root, depth) if cores[0] in one.iter()), None)
        if cache is None or (size := _number(cache, "cache_size")) == 0:
            continue
        sharers = len(_cores_in(cache))
        if depth == 2:
            # A tile's limits on misses and on its link suit two cores, so more each get a slice.
            params["cores_per_tile"] = sharers if sharers <= 2 else 1
            size = size * params["cores_per_tile"] // sharers
        params[f"l{depth}_size"] = f"{size}B"
        if (ways := _number(cache, "cache_associativity")) > 0:  # 0 is unknown, -1 is full.
            params[f"l{depth}_ways"] = min(ways, _MOST_WAYS)
    for cache in _caches(root, 3):
        if _subtype(cache) != "MemorySideCache" and cores[0] in cache.iter():
            topology.l3_bytes_per_core = _number(cache, "cache_size") // len(_cores_in(cache))


def _side_caches(root: Element, nodes: dict[Element, NumaNode], tiers: Tiers) -> tuple[int, int]:
    """The bytes of the caches in front of main memory, and of those in front of any other."""
    as_level_3 = [cache for cache in _caches(root, 3) if _subtype(cache) == "MemorySideCache"]
    of_main, of_others = sum(_number(cache, "cache_size") for cache in as_level_3), 0
    for cache in _objects(root, "MemCache"):
        behind = [nodes.get(item) for item in _objects(cache, "NUMANode")]
        if not behind or any(node in tiers.main for node in behind):
            of_main += _number(cache, "cache_size")
        else:
            of_others += _number(cache, "cache_size")
    return of_main, of_others


def _add_memory(topology: Topology, tiers: Tiers, side_caches: tuple[int, int]) -> None:
    main, flat = size_of(tiers.main), size_of(tiers.fast)
    cached, unused = side_caches
    if cached * _MOST_TAGS < main or cached < 0.01 * (cached + flat):
        cached, unused = 0, unused + cached
    topology.warnings += tiers.warnings
    if unused:
        topology.warnings.append(
            f"its memory-side cache of {size_text(unused)} is left out, as it is too small to be "
            "the fast tier or does not serve the main memory"
        )
    topology.params |= {
        "ddr_capacity": f"{main}B",
        "mcdram_capacity": f"{cached + flat}B",
        "memory": "flat" if not cached else "hybrid" if flat else "cache",
    }
    if cached and flat:
        topology.params["cache_share"] = min(cached / (cached + flat), 0.99)


def _cluster_mode(root: Element, clusters: int, params: dict[str, Any]) -> dict[str, Any]:
    """KNL's own modes need a tile in each quadrant of the chip."""
    has_quadrants = params["cores"] >= 4 * params.get("cores_per_tile", 2)
    if clusters == 1:
        mode = _info(root, "ClusterMode").lower()
        usual = mode if mode in _CLUSTER_MODES else "quadrant"
        return {"cluster": usual if has_quadrants else "all2all"}
    if clusters in (2, 4) and has_quadrants:
        return {"cluster": f"snc{clusters}"}
    return {"cluster": "snc", "clusters": min(clusters, params["cores"])}


def _cpus(node: Element) -> int:
    """hwloc writes words of 32 bits with commas between, and leaves out those that are 0."""
    text = node.get("cpuset", "")
    try:
        words = [int(word or "0", 16) for word in text.replace("0xf...f", "0xffffffff").split(",")]
    except ValueError:
        raise ValueError(f"cpuset is '{text}', but must be hexadecimal") from None
    return sum(word << 32 * place for place, word in enumerate(reversed(words)))
