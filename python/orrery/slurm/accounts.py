# SPDX-License-Identifier: BSD-3-Clause
"""The QOS and the associations of Slurm's database, from the output of sacctmgr."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from orrery import inputs
from orrery.batch.log import MOST_BYTES
from orrery.batch.site import Association, Limits, Qos
from orrery.errors import InputError
from orrery.slurm import values
from orrery.slurm.listing import MOST_LINES_ABOVE, Listing, words_of
from orrery.textfiles import error_at, stream_lines

Value = TypeVar("Value")
Default = TypeVar("Default")

QOS_COMMAND = "sacctmgr --parsable2 show qos"
ASSOCIATIONS_COMMAND = (
    "sacctmgr --parsable2 show assoc "
    "format=Cluster,Account,User,Partition,ParentName,Share,Priority,GrpJobs,GrpTRES,MaxJobs,MaxTRES,MaxWall"
)
#: Each column of limits has its scope, and its resource unless it lists several.
_LIMITS = {
    key: (scope, resource)
    for keys, scope, resource in (
        ("grpjobs", "group", "jobs"),
        ("grptres", "group", ""),
        ("maxtres maxtresperjob", "job", ""),
        ("maxwall maxwalldurationperjob", "job", "seconds"),
        ("maxjobs maxjobspu maxjobsperuser", "user", "jobs"),
        ("maxtrespu maxtresperuser", "user", ""),
        ("maxjobspa maxjobsperaccount", "account", "jobs"),
        ("maxtrespa maxtresperaccount", "account", ""),
    )
    for key in keys.split()
}
_KNOWN_FLAGS = frozenset(
    ["partitiontimelimit", "partitionmaxnodes", "partitionminnodes", "overpartqos", "denyonlimit"]
)
_OTHER_RULES = ("grp", "max", "min", "preempt", "usagethres", "limitfactor", "partition")
_OFF = ("", "0", "cluster", "off", "00:00:00", "-1")


class _Row:
    def __init__(self, path: Path, line: int, cells: Mapping[str, str], unused: set[str]) -> None:
        self._path, self._line, self.cells, self.unused = path, line, cells, unused

    def get(self, keys: str, parse: Callable[[str], Value], default: Default) -> Value | Default:
        for key in (key for key in keys.split() if self.cells.get(key)):
            try:
                return parse(self.cells[key])
            except ValueError as error:
                message = f"{key} is '{self.cells[key][:60]}', but must be {error}"
                raise error_at(self._path, self._line, message) from None
        return default

    def limits(self) -> Limits:
        found: dict[tuple[str, str], float] = {}
        for key, cell in self.cells.items():
            if key not in _LIMITS:
                if key.startswith(_OTHER_RULES) and cell.lower() not in _OFF:
                    self.unused.add(key)
            elif resource := _LIMITS[key][1]:
                parse = values.seconds if resource == "seconds" else values.limit
                found[_LIMITS[key]] = self.get(key, parse, math.inf)
            else:
                for name, most in self.get(key, _resource_limits, {}).items():
                    if name in values.RESOURCES and name != "mem":
                        found[_LIMITS[key][0], values.RESOURCES[name]] = most
                    else:
                        self.unused.add(f"{key} of {name}")
        return {key: most for key, most in found.items() if most < math.inf}


def _resource_limits(text: str) -> dict[str, float]:
    return {name: values.limit(most) for name, most in values.pairs(text).items()}


def _rows(path: Path, needed: str, command: str) -> Iterator[_Row]:
    lines = stream_lines(path, MOST_BYTES)
    top = (line for _, line in itertools.islice(lines, MOST_LINES_ABOVE))
    headers = (
        line for line in top if needed in (words := words_of(line)) and "sacctmgr" not in words
    )
    listing = Listing(path, header, lines) if (header := next(headers, "")) else None
    if not listing or needed not in listing.keys:
        raise InputError(f"{path} has no column {needed.title()}; make it with: {command}")
    unused: set[str] = set()
    for line, cells in listing.rows():
        if cut := [cell for cell in cells if cell.endswith("+")]:
            raise error_at(path, line, f"sacctmgr has cut '{cut[0]}' short; use --parsable2")
        yield _Row(path, line, dict(zip(listing.keys, cells, strict=True)), unused)
    if unused:
        names = "; ".join(sorted(unused))
        inputs.warn(f"These settings of {path} affect scheduling, but are not modelled: {names}")


def read_qos(path: Path) -> dict[str, Qos]:
    """Each has Slurm's own priority, which is yet to be weighted."""
    found = {}
    for row in _rows(path, "name", QOS_COMMAND):
        flags = frozenset(values.pairs(row.cells.get("flags", "")))
        row.unused |= flags - _KNOWN_FLAGS
        factor = row.get("usagefactor", values.size, 1.0)
        priority = row.get("priority", values.count, 0)
        found[row.cells["name"].lower()] = Qos(priority, row.limits(), factor, flags)
    return found


def _shares(text: str) -> float | None:
    return None if text.lower() in ("parent", "2147483647") else values.count(text)


def read_associations(path: Path, cluster: str) -> dict[tuple[str, str], Association]:
    """Each has Slurm's own priority. The account root becomes the top, which has no name."""
    by_cluster: dict[str, dict[tuple[str, str], Association]] = {}
    for row in _rows(path, "account", ASSOCIATIONS_COMMAND):
        account, user = row.get("account", str.lower, ""), row.cells.get("user", "")
        if not {"parentname", "parname"} & row.cells.keys():
            inputs.warn(f"{path} has no column ParentName, so all accounts are taken as siblings")
        parent = row.get("parentname parname", str.lower, "root")
        own = Association(
            "" if parent == "root" else parent,
            row.get("share shares fairshare rawshares", _shares, 1),
            row.get("priority", values.count, 0),
            row.limits(),
        )
        if account == "root" and not user:
            if any(scope == "group" for scope, _ in own.limits):
                row.unused.add("the group limits of the account root")
            continue
        found = by_cluster.setdefault(row.get("cluster", str.lower, ""), {})
        if found.setdefault(("" if account == "root" else account, user), own) != own:
            row.unused.add(
                "a user's further associations in one account, of which the first counts"
            )
    if len(by_cluster) > 1 and cluster.lower() not in by_cluster:
        raise InputError(
            f"{path} has the clusters {', '.join(by_cluster)}; name one with --cluster-name"
        )
    found = by_cluster.get(cluster.lower()) or next(iter(by_cluster.values()), {})
    for account, _ in found:
        above = [account]
        while (above[-1], "") in found:
            above.append(found[above[-1], ""].parent)
            if len(above) > 100:
                raise InputError(f"{path}: the account {account} is its own ancestor")
    return found
