# SPDX-License-Identifier: BSD-3-Clause
"""The nodes and the partitions of slurm.conf."""

import math
import re
from collections.abc import Mapping, Sequence

from orrery import inputs
from orrery.batch import hostlist
from orrery.batch.site import Memory, Node, Partition
from orrery.errors import InputError
from orrery.slurm import values
from orrery.slurm.conf_file import Settings

_OUT_OF_SERVICE = ("down", "drain", "fail", "failing", "future")
_MOST_CORES = 10**6


def with_defaults(lines: Sequence[Settings], key: str) -> dict[str, Settings]:
    """Returns the settings of each node or partition. DEFAULT applies to the lines after it."""
    named: dict[str, Settings] = {}
    defaults = Settings()
    for line in (line for line in lines if key in line.entries):
        name = line.entries[key]
        if name.read(str.upper) == "DEFAULT":
            defaults |= line
            named = {k: own | line for k, own in named.items()} if name.is_change else named
            continue
        whole = defaults | line
        for one in name.read(hostlist.expand) if key == "nodename" else [name.text]:
            if one in named and not name.is_change:
                raise name.error(f"{one} is defined twice")
            if (
                name.is_change
                and key == "partitionname"
                and one not in named
                and "nodes" not in line.entries
            ):
                raise name.error(f"there is no partition {one}, and a new one needs Nodes")
            if name.is_change and key == "nodename" and one not in named:
                inputs.warn(f"{name.place} adds nodes that the file does not have")
            named[one] = named[one] | line if one in named else whole
        if len(named) > hostlist.MOST_NODES:
            raise name.error(f"there are over {hostlist.MOST_NODES:,} nodes, which is the limit")
    return named


def _positive(text: str) -> int:
    if not 0 < (number := values.count(text)) <= _MOST_CORES:
        raise ValueError(f"from 1 to {_MOST_CORES:,}")
    return number


def _mebibytes(text: str) -> float:
    return math.inf if text.lower() in ("unlimited", "infinite") else values.size(text, values.MIB)


def _gpus(text: str) -> tuple[int, frozenset[str]]:
    """Other generic resources are named where a job asks for them."""
    entries = [entry.split(":") for entry in re.sub(r"\(.*?\)", "", text.lower()).split(",")]
    counted = [rest for name, *rest in entries if name == "gpu" and "no_consume" not in rest]
    has_count = [bool(rest and re.fullmatch(r"\d+[kmg]?", rest[-1])) for rest in counted]
    pairs = list(zip(counted, has_count, strict=True))
    types = frozenset(rest[0] for rest, has in pairs if len(rest) > has)
    if len(types) > 1:
        inputs.warn(f"Nodes with Gres={text} count all of their GPUs for a job of either type")
    return sum(values.count(rest[-1]) if has else 1 for rest, has in pairs), types


def _node(line: Settings) -> Node:
    threads, per_socket = (line.get(n, _positive, 1) for n in ("threadspercore", "corespersocket"))
    stated = line.get("cpus procs", _positive, 0)
    sockets = line.get("boards", _positive, 1) * line.get("socketsperboard sockets", _positive, 0)
    sockets = sockets or max(stated // (threads * per_socket), 1)
    cores = stated or sockets * per_socket * threads
    if cores % threads or cores == sockets * per_socket:  # Only whole cores are scheduled.
        threads = 1
    reserved = line.get("cpuspeclist", lambda text: len(hostlist.expand(f"[{text}]")), 0)
    cores -= reserved or line.get("corespeccount", values.count, 0) * threads
    memory = line.get("realmemory", _mebibytes, 0) - line.get("memspeclimit", _mebibytes, 0)
    if not 0 < cores <= _MOST_CORES or not abs(memory) <= 2**49:
        raise line.entries["nodename"].error(
            f"a node must have 1 to {_MOST_CORES:,} cores for jobs, and at most 512 TiB of memory"
        )
    gpus, types = line.get("gres", _gpus, (0, frozenset()))
    features = frozenset(line.get("feature features", lambda text: text.split(","), []))
    weight = line.get("weight", values.count, 1)
    units = math.gcd(cores, sockets), math.gcd(cores, threads)
    return Node(cores, *units, round(max(memory, 0)), gpus, weight, features, types)


def nodes_of(
    lines: Sequence[Settings], named: Mapping[str, Settings]
) -> tuple[dict[str, Node], set[str]]:
    """Returns the nodes that work, in Slurm's order, and the names of the others."""
    down = {
        name
        for line in lines
        if "downnodes" in line.entries and line.word("state", "down") in _OUT_OF_SERVICE
        for name in line.get("downnodes", hostlist.expand, [])
    }
    made = {line: (_node(line), line.word("state")) for line in dict.fromkeys(named.values())}
    down |= {name for name, line in named.items() if made[line][1] in _OUT_OF_SERVICE}
    working = sorted(named.keys() - down, key=hostlist.natural_order)
    return {name: made[named[name]][0] for name in working}, down


def memory_of(line: Settings, prefix: str, usual: Memory) -> Memory:
    """``prefix`` is "def" or "max". Of the two forms, the one that was given last counts."""
    for key, setting in line.entries.items():
        if key in (f"{prefix}mempernode", f"{prefix}mempercpu"):
            size = setting.read(_mebibytes)
            stated = size if 0 < size < math.inf else None
            usual = Memory(stated, None) if key.endswith("node") else Memory(None, stated)
    return usual


def weights_of(text: str) -> dict[str, float]:
    """The weights of trackable resources. That of memory is for each MiB, unless it has a unit."""
    weights = {}
    for name, value in values.pairs(text).items():
        if not (found := re.fullmatch(r"(-?\d*\.?\d+|-?\d+\.)([kmgtp]?)", value.lower())):
            raise ValueError("a list such as CPU=1.0,Mem=0.25G,GRES/gpu=2")
        if name in values.RESOURCES:
            unit = values.size(f"1{found[2]}", values.MIB if name == "mem" else 1)
            weights[values.RESOURCES[name]] = float(found[1]) / unit
        else:
            inputs.warn(f"The weight of {name} affects scheduling, but is not modelled")
    return weights


class Partitions:
    """Reads the partitions, once the nodes are known."""

    def __init__(
        self, lines: Sequence[Settings], nodes: Mapping[str, Node], down: set[str]
    ) -> None:
        self._places = {name: place for place, name in enumerate(nodes)}
        self._down = down
        self._sets = {"ALL": list(nodes)}
        for line in (line for line in lines if "nodeset" in line.entries):
            feature = line.get("feature", str, "")
            members = [name for name, node in nodes.items() if feature in node.features]
            self._sets[line.get("nodeset", str, "")] = members + line.get("nodes", self._names, [])
        self.lines = with_defaults(lines, "partitionname")

    def _names(self, text: str) -> list[str]:
        names = hostlist.expand("ALL" if text.upper() == "ALL" else text)
        members = [member for name in names for member in self._sets.get(name, [name])]
        for name in members:
            if name not in self._places and name not in self._down:
                raise InputError(f"no NodeName defines the node {name}")
        return members

    def places(self, text: str) -> list[int]:
        return sorted({self._places[name] for name in self._names(text) if name in self._places})

    def default(self) -> str:
        flagged = [
            name for name, own in self.lines.items() if own.get("default", values.flag, False)
        ]
        return flagged[-1] if flagged else ""

    def read(self, whole: Settings, weight: float, normalizes: bool) -> dict[str, Partition]:
        """``whole`` has the settings outside of any partition, and ``weight`` their priority's."""
        factors = {
            n: own.get("priorityjobfactor priority", values.count, 1)
            for n, own in self.lines.items()
        }
        scale = weight / (max(factors.values(), default=0) or 1 if normalizes else 1)
        usual = {prefix: memory_of(whole, prefix, Memory()) for prefix in ("def", "max")}
        return {
            name: Partition(
                own.get("nodes", self.places, []),
                tier=own.get("prioritytier priority", values.count, 1),
                priority=factors[name] * scale,
                max_time_s=own.get("maxtime", values.seconds, math.inf) or math.inf,
                min_nodes=own.get("minnodes", values.count, 0),
                max_nodes=own.get("maxnodes", values.limit, math.inf),
                default_memory=memory_of(own, "def", usual["def"]),
                max_memory=memory_of(own, "max", usual["max"]),
                exclusive=_is_exclusive(own),
                is_up=own.word("state", "up") == "up",
                qos=own.word("qos"),
                allowed=_access(own, "allow"),
                denied=_access(own, "deny"),
                billing=own.get("tresbillingweights", weights_of, {}),
            )
            for name, own in self.lines.items()
        }


def _is_exclusive(line: Settings) -> bool:
    """The other values of these settings stay unused, and so are named as not modelled."""
    is_exclusive = False
    for key, setting in line.entries.items():
        if key in ("oversubscribe", "shared", "exclusive"):
            word = setting.text.lower()
            if word in ("exclusive", "node", "no", "force:1", "yes:1"):
                is_exclusive = setting.read(str.lower) in ("exclusive", "node") or (
                    is_exclusive and not setting.is_change
                )
    return is_exclusive


def _access(line: Settings, verb: str) -> dict[str, frozenset[str]]:
    lists = {"account": line.word(f"{verb}accounts"), "qos": line.word(f"{verb}qos")}
    return {
        kind: frozenset(text.split(",")) for kind, text in lists.items() if text not in ("", "all")
    }
