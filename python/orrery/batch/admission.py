# SPDX-License-Identifier: BSD-3-Clause
"""Applies a site's partitions, defaults and limits to what each job asks for."""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

from orrery.batch import constraints, hostlist
from orrery.batch.log import Owner, Request
from orrery.batch.site import Limits, Memory, Node, Partition, Qos, Site
from orrery.errors import InputError
from orrery.textfiles import counted

Key = TypeVar("Key", bound=Hashable)


class Numbered(dict[Key, int], Generic[Key]):
    """It gives each new key the next number from 0."""

    def __missing__(self, key: Key) -> int:
        return self.setdefault(key, len(self))


class Admission:
    """Makes the entries of the parameters ``requests`` and ``node_sets`` of ``orrery.batch``."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._everywhere = Partition(range(len(site.nodes)))
        self._places = {name: place for place, name in enumerate(site.names)}
        self._types = set(site.nodes)
        self._most_cores = max(node.cores for node in self._types)
        #: Each set has places in the site's nodes.
        self.node_sets: Numbered[tuple[int, ...]] = Numbered()
        self._sets: list[tuple[int, ...]] = []
        self.nodes_of = functools.cache(self._nodes_of)
        self._types_in = functools.cache(self._node_types_in)
        self._totals_of = functools.cache(self._totals)

    def partition_name(self, owner: Owner) -> str:
        """A job that was waiting for several partitions is given the first."""
        name = owner.partition.partition(",")[0] or self._site.default_partition
        if name in self._site.partitions:
            return name
        return next((own for own in self._site.partitions if own.lower() == name.lower()), name)

    def partition(self, name: str) -> Partition:
        return self._site.partitions.get(name, self._everywhere)

    def qos(self, owner: Owner) -> Qos:
        return self._site.qos.get(owner.qos.lower()) or Qos()

    def longest_s(self, owner: Owner, limits: Limits) -> float:
        is_lifted = "partitiontimelimit" in self.qos(owner).flags
        usual = math.inf if is_lifted else self.partition(self.partition_name(owner)).max_time_s
        return min(usual, limits.get(("job", "seconds"), math.inf))

    def record(
        self, request: Request, owner: Owner, limits: Limits, remarks: list[str]
    ) -> dict[str, Any]:
        """Returns an entry of ``requests``. Each change to the request is added to ``remarks``."""
        name = self.partition_name(owner)
        partition = self.partition(name)
        try:
            self._check_owner(owner, name)
            request = self._fitted(request, remarks)
            wishes = request.constraint, request.gpu_type, request.only_nodes
            node_set = self.nodes_of(name, *wishes, request.excluded_nodes)
            request = self._with_memory(request, partition, self._types_in(node_set))
            self._check_size(request, partition, self.qos(owner), limits, node_set)
        except InputError as error:
            return {"node_set": self.nodes_of(name), "cores": request.cores, "refusal": str(error)}
        return {
            "node_set": node_set,
            "cores": request.cores,
            "nodes": request.nodes,
            "least_nodes": request.least_nodes or request.nodes,
            "memory_per_node": f"{request.memory_per_node or 0:.0f}B",
            "memory_per_core": f"{math.floor(request.memory_per_core or 0)}B",
            "gpus_per_node": request.gpus_per_node,
            "exclusive": request.exclusive or partition.exclusive,
            "names_nodes": bool(request.only_nodes),
            "priority": self._resource_priority(request, name) - request.nice,
        }

    def _check_owner(self, owner: Owner, name: str) -> None:
        partition = self.partition(name)
        if self._site.partitions and name not in self._site.partitions:
            what = f"partition '{name}'" if name else "default partition"
            raise InputError(f"{self._site.title} has no {what}")
        if not partition.is_up:
            raise InputError(f"the partition {name} is not up")
        for kind, own in (("account", owner.account), ("qos", owner.qos)):
            names = self._with_parents(own.lower()) if kind == "account" else {own.lower()}
            allowed, denied = partition.allowed.get(kind), partition.denied.get(kind, frozenset())
            if own and (not names & allowed if allowed else names & denied):
                raise InputError(f"the partition {name} does not allow the {kind} {own}")

    def _with_parents(self, account: str) -> set[str]:
        names = {account}
        while above := self._site.associations.get((account, "")):
            names.add(account := above.parent)
        return names

    def _fitted(self, request: Request, remarks: list[str]) -> Request:
        """Returns the request without the wishes that the site knows too little to follow."""
        if constraints.is_approximate(request.constraint) and self._site.names:
            remarks.append("a constraint's brackets count as parentheses, and its counts as met")
        if not any(node.memory for node in self._types):
            if request.memory_per_node or request.memory_per_core:
                remarks.append("the job's memory is not counted, since no node's is given")
            request = request._replace(memory_per_node=None, memory_per_core=None)
        if self._site.names:
            return request
        if request.constraint or request.only_nodes or request.excluded_nodes:
            remarks.append("the job's choice of nodes is ignored, since nodes have no names here")
        if request.gpus_per_node and not any(node.gpus for node in self._types):
            remarks.append("the job's GPUs are not counted, since no node's are given")
            request = request._replace(gpus_per_node=0)
        if request.nodes and request.cores > request.nodes * self._most_cores:
            remarks.append("the job had larger nodes, so it takes its cores on more of these")
            per_core = (request.memory_per_node or 0) * request.nodes / request.cores
            memory = Memory(None, request.memory_per_core or per_core or None)
            request = _with(request._replace(nodes=0), memory)
        return request._replace(constraint="", gpu_type="", only_nodes="", excluded_nodes="")

    def _nodes_of(
        self, partition: str, constraint: str = "", gpu: str = "", only: str = "", without: str = ""
    ) -> int:
        """Returns the number of the set of nodes that such a job may use."""
        fitting = {
            node
            for node in self._types
            if constraints.is_met(constraint, node.features)
            and (not gpu or gpu in node.gpu_types or not node.gpu_types)
        }
        wanted, unwanted = (
            {self._places.get(n) for n in hostlist.expand(t)} for t in (only, without)
        )
        places = tuple(
            place
            for place in self.partition(partition).nodes
            if self._site.nodes[place] in fitting
            and place not in unwanted
            and (not only or place in wanted)
        )
        if not places and (wish := constraint or gpu or only or without):
            raise InputError(f"no node of its partition suits its wish '{wish[:80]}'")
        if places not in self.node_sets:
            self._sets.append(places)
        return self.node_sets[places]

    def _node_types_in(self, node_set: int) -> Sequence[Node]:
        return list({self._site.nodes[place] for place in self._sets[node_set]}) or [Node()]

    def _with_memory(
        self, request: Request, partition: Partition, types: Sequence[Node]
    ) -> Request:
        """A job that asks for more than MaxMemPerCPU gets more cores, as in Slurm."""
        if not any(node.memory for node in types):
            return request
        per_node, per_core = request.memory_per_node, request.memory_per_core
        if per_node is None and per_core is None:
            per_node, per_core = partition.default_memory
        most_per_node, most_per_core = partition.max_memory
        if per_node == 0:
            least = min(node.memory for node in types)
            return _with(request, Memory(min(least, most_per_node or least)))
        cores_per_node = math.ceil(request.cores / request.nodes) if request.nodes else 1
        on_a_node = per_node or (per_core or 0) * cores_per_node
        if most_per_node and on_a_node > most_per_node:
            raise InputError("it asks for more memory than its partition's MaxMemPerNode")
        is_whole = request.exclusive or partition.exclusive
        if most_per_core and on_a_node > most_per_core * cores_per_node and not is_whole:
            if per_core:
                factor = math.ceil(per_core / most_per_core)
                request = request._replace(cores=request.cores * factor)
                per_core /= factor
            elif request.nodes:
                request = request._replace(
                    cores=request.nodes * math.ceil(on_a_node / most_per_core)
                )
        return _with(request, Memory(per_node, per_core))

    def _check_size(
        self, request: Request, partition: Partition, qos: Qos, limits: Limits, node_set: int
    ) -> None:
        most_cores = max(node.cores for node in self._types_in(node_set))
        nodes = request.nodes or math.ceil(request.cores / most_cores)
        if nodes > partition.max_nodes and "partitionmaxnodes" not in qos.flags:
            raise InputError(f"it needs {nodes} nodes, but MaxNodes is {partition.max_nodes:.0f}")
        fewest = request.nodes or request.cores
        if fewest < partition.min_nodes and "partitionminnodes" not in qos.flags:
            raise InputError(
                f"it has {counted(fewest, 'node')}, but MinNodes is {partition.min_nodes:.0f}"
            )
        sizes = {"cores": request.cores, "nodes": nodes, "gpus": nodes * request.gpus_per_node}
        for name, size in sizes.items():
            if size > (most := limits.get(("job", name), math.inf)):
                raise InputError(f"it needs {size} {name}, but a job may have {most:.0f}")

    def _totals(self, partition: str) -> dict[str, float]:
        nodes = [self._site.nodes[place] for place in self.partition(partition).nodes]
        sums = {n: sum(getattr(node, n) for node in nodes) for n in ("cores", "memory", "gpus")}
        return {**sums, "nodes": len(nodes)}

    def _resource_priority(self, request: Request, partition: str) -> float:
        nodes = request.least_nodes or request.nodes or 1
        memory = (request.memory_per_core or 0) * request.cores
        asked = {
            "cores": request.cores,
            "memory": memory or (request.memory_per_node or 0) * nodes,
            "gpus": request.gpus_per_node * nodes,
            "nodes": nodes,
        }
        totals = self._totals_of(partition) if self._site.normalizes_resources else {}
        weights = self._site.resource_priorities
        return sum(weights[name] * asked[name] / (totals.get(name) or 1) for name in weights)


def _with(request: Request, memory: Memory) -> Request:
    return request._replace(memory_per_node=memory.per_node, memory_per_core=memory.per_core)
