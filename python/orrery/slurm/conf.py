# SPDX-License-Identifier: BSD-3-Clause
"""Makes a site from slurm.conf, as slurm.conf(5) describes it, and from its companions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from orrery import inputs
from orrery.batch.site import Association, Qos, Site
from orrery.errors import InputError
from orrery.slurm import accounts, conf_file, nodes, parameters, values
from orrery.slurm.conf_file import Settings
from orrery.slurm.parameters import has
from orrery.slurm.topology import read_switches
from orrery.slurm.unused import name_unused
from orrery.textfiles import counted

Key = TypeVar("Key")
Entry = TypeVar("Entry", Qos, Association)

#: A line that starts with one of these describes that thing, and not the whole cluster.
_RECORDS = ("nodename", "partitionname", "nodeset", "downnodes", "frontendname", "poweraction")
#: A setting whose name begins with one of these counts under every policy.
_OF_ANY_POLICY = (
    "select",
    "cr_",
    "defmem",
    "maxmem",
    "topology",
    "accounting",
    "limits",
    "safe",
    "all",
    "assoc",
    "qos",
)
#: Every cluster has the user root, whose share counts although it runs no job.
_ROOT_ALONE = {("", "root"): Association()}


def _name_dropped_options(before: Settings, line: Settings) -> None:
    """A change of a list such as SchedulerParameters replaces all of it."""
    for key, setting in line.entries.items():
        if setting.is_change and key in before.entries:
            old, new = (
                parameters.options_of(Settings({key: replace(one)})).entries
                for one in (before.entries[key], setting)
            )
            if dropped := [str(option) for name, option in old.items() if name not in new]:
                inputs.warn(
                    f"{setting.place} replaces the whole list, and so drops {', '.join(dropped)}; "
                    "to change one option, give only that"
                )


class SlurmConf:
    """This reads the file at ``path``, if any, with ``changes`` that each look like a line.

    A change replaces a setting, or adds to a node or a partition. It may also be one option of
    SchedulerParameters, as in "bf_window=2880".
    """

    def __init__(self, path: str | Path | None = None, changes: Sequence[str] = ()) -> None:
        self._path = Path(path) if path else None
        lines = list(conf_file.read(self._path)) if self._path else []
        stated = Settings({key: one for line in lines for key, one in line.entries.items()})
        self._is_old = parameters.predates_fair_tree(stated)
        lines += (
            conf_file.settings_of(text + "=yes" * text.isidentifier(), f"--slurm-set {text}", True)
            for text in changes
        )
        self._records: list[Settings] = []
        #: Each node and partition has its settings here, after its defaults and changes.
        self._in_force: list[Settings] = []
        self._whole = Settings()
        for line in lines:
            if line.first.name.lower() in _RECORDS:
                self._records.append(line)
            else:
                _name_dropped_options(self._whole, line)
                self._whole |= line
        self._options = parameters.options_of(self._whole)
        for key in [key for key in self._whole.entries if "_" in key or key == "defer"]:
            if self._whole.entries[key].is_change:
                self._options.entries.pop(key, None)
                self._options.entries[key] = self._whole.entries.pop(key)
        self.cluster = self._whole.get("clustername", str, "")

    def site(
        self,
        base: Site | None = None,
        topology: str | Path | None = None,
        qos: str | Path | None = None,
        associations: str | Path | None = None,
    ) -> Site:
        """``base`` gives the nodes if there is no file.

        ``qos`` and ``associations`` are files with the output of sacctmgr. By default topology.conf
        lies beside slurm.conf. A warning names what is not modelled.
        """
        whole, options = self._whole, self._options
        if self._records and not self._path:
            raise self._records[0].first.error(
                "nodes and partitions can change only in a slurm.conf"
            )
        site = base if base and not self._path else self._with_nodes(topology)
        priorities = parameters.priority_params(whole, options, self._is_old)
        site = replace(
            site,
            params={**site.params, **parameters.allocation_params(whole, options)},
            slurm_params={**parameters.scheduler_params(whole, options), **priorities},
            qos=self._weighted(accounts.read_qos(Path(qos)) if qos else {}, "QOS", "--qos"),
            associations=self._weighted(
                accounts.read_associations(Path(associations), self.cluster)
                if associations
                else _ROOT_ALONE,
                "Assoc",
                "--associations",
            ),
        )
        if parameters.is_multifactor(whole):
            weights = whole.get("priorityweighttres", nodes.weights_of, {})
            site.normalizes_resources = not has(options, "no_normal_tres no_normal_all")
            if "memory" in weights and site.normalizes_resources:
                weights["memory"] *= values.MIB
            site.resource_priorities, site.bills_largest = weights, has(options, "max_tres")
        if priorities.get("priority_weight_fairshare") and not associations:
            inputs.warn("Without --associations, all accounts and users have equal shares")
        limited = [name for name, own in site.partitions.items() if own.qos not in ("", *site.qos)]
        if limited or (self._enforces_limits and not (qos or associations)):
            inputs.warn(
                "The limits in Slurm's database do not apply; give --qos and --associations"
            )
        groups = [whole, options, *self._in_force]
        name_unused(site.title, (one for group in groups for one in group.entries.values()))
        return site

    def text_of(self, name: str) -> str | None:
        """Returns the value of a setting, or of an option of a list, as it is written."""
        setting = (self._whole | self._options).entries.get(name.lower())
        return setting.text if setting else None

    def refuse_changes_of_policy(self) -> None:
        """Another policy follows Slurm's nodes, partitions and limits, but not its passes."""
        for key, setting in (self._whole | self._options).entries.items():
            if setting.is_change and not key.startswith(_OF_ANY_POLICY):
                raise setting.error(
                    f"{setting.name} has no effect in this run; it needs --policy slurm"
                )

    @property
    def _enforces_limits(self) -> bool:
        return has(self._options, "limits safe all")

    def _weight(self, factor: str) -> float:
        is_weighted = parameters.is_multifactor(self._whole)
        return self._whole.get(f"priorityweight{factor}", values.count, 0) if is_weighted else 0

    def _weighted(self, entries: Mapping[Key, Entry], factor: str, option: str) -> dict[Key, Entry]:
        """Their priorities become parts of a job's. Their limits count if Slurm enforces them."""
        highest = max((entry.priority for entry in entries.values()), default=0) or 1
        is_raw = has(self._options, f"no_normal_{factor.lower()} no_normal_all")
        scale = self._weight(factor.lower()) / (1 if is_raw else highest)
        if scale and entries in ({}, _ROOT_ALONE):
            inputs.warn(f"Without {option}, PriorityWeight{factor} favours no job")
        is_limited = self._enforces_limits or not self._path
        if not is_limited and any(entry.limits for entry in entries.values()):
            inputs.warn(
                f"AccountingStorageEnforce lacks 'limits', so those of {option} do not apply"
            )
        return {
            key: replace(
                one, priority=one.priority * scale, limits=one.limits if is_limited else {}
            )
            for key, one in entries.items()
        }

    def _with_nodes(self, topology: str | Path | None) -> Site:
        named = nodes.with_defaults(self._records, "nodename")
        working, down = nodes.nodes_of(self._records, named)
        site = Site(str(self._path), list(working.values()), list(working))
        if down:
            inputs.warn(f"{self._path} has {counted(len(down), 'node')} out of service")
        partitions = nodes.Partitions(self._records, working, down)
        normalizes = not has(self._options, "no_normal_part no_normal_all")
        site.partitions = partitions.read(self._whole, self._weight("partition"), normalizes)
        others = [one for one in self._records if one.first.name.lower() not in _RECORDS[:2]]
        self._in_force = [*dict.fromkeys(named.values()), *partitions.lines.values(), *others]
        site.default_partition = partitions.default()
        if not site.partitions:
            raise InputError(f"{self._path} has no PartitionName, so no job could run")
        served = {place for partition in site.partitions.values() for place in partition.nodes}
        if idle := [name for place, name in enumerate(working) if place not in served]:
            inputs.warn(
                f"No partition has {counted(len(idle), 'node')} of {self._path}, such as "
                f"{idle[0]}, so no job runs there; add them to a partition's Nodes"
            )
        site.switches = self._switches(topology, {name: n for n, name in enumerate(working)})
        site.params = {"placement": "switches" if site.switches else "contiguous"}
        return site

    def _switches(
        self, path: str | Path | None, places: dict[str, int]
    ) -> list[tuple[int, list[int]]]:
        plugin = self._whole.entries.get("topologyplugin")
        kind = plugin.text.lower().removeprefix("topology/") if plugin else ""
        if plugin and kind in ("tree", "flat", "none", "default"):
            plugin.is_used = True
        if not path and kind == "tree" and self._path:
            path = self._path.with_name("topology.conf")
            if not path.exists():
                inputs.warn(
                    f"There is no {path}, so jobs get contiguous nodes; see --topology-conf"
                )
                return []
        if not path:
            return []
        switches, is_connected = read_switches(Path(path), places)
        if not is_connected:
            inputs.warn(
                f"No switch of {path} reaches all nodes, but here a job may span any of them"
            )
        return switches
