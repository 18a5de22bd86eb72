# SPDX-License-Identifier: BSD-3-Clause
"""Derives the elements of a machine's storage from the part ``storage`` of its file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from orrery import machine_file, native, units
from orrery.batch import Submission
from orrery.errors import InputError
from orrery.params import declared, nearest, of_part
from orrery.system import Component, System
from orrery.textfiles import counted

_SIZE = ("io_nodes", "nodes_per_io_node")
_SCHEDULED = "a job that writes checkpoints, or collectively with all its ranks"


def _value(part: Mapping[str, Any], name: str) -> Any:
    return part.get(name, machine_file.declared("storage")[name]["default"])


def _quantity(part: Mapping[str, Any], name: str, unit: str = "B/s") -> float:
    """A figure that is unset is infinite. The engine refuses one that is malformed."""
    number = units.quantity(str(_value(part, name)), unit)
    return math.inf if number is None else number


def _figures(part: Mapping[str, Any], element: str) -> dict[str, Any]:
    return {
        one["name"]: part[one["name"]] for one in of_part(element, "storage") if one["name"] in part
    }


def _of_scheduler() -> set[str]:
    """A ``Centre`` takes these, and judges them itself."""
    from orrery.io_scheduler.copies import JOB_PARAMS

    own = {"platform", "name", "decision_time", *JOB_PARAMS}
    return {*declared("io_scheduler"), *declared("io_storage"), *own}


def client_params(part: Mapping[str, Any]) -> dict[str, Any]:
    """These parameters of ``orrery.node`` describe the file system's client."""
    return _figures(part, "node")


def targets_per_io_node(part: Mapping[str, Any], jobs: Sequence[Submission]) -> int:
    """Files on a machine with no targets get one on each I/O node, so that they share the pipe's
    bandwidth with the checkpoints.
    """
    return int(float(_value(part, "targets_per_io_node"))) or int(any(j.trace.files for j in jobs))


def io_nodes_for(part: Mapping[str, Any], nodes: int) -> int:
    """A machine whose jobs have that many nodes has this many I/O nodes."""
    return int(
        float(part.get("io_nodes") or -(-nodes // int(float(_value(part, "nodes_per_io_node")))))
    )


def announced(part: Mapping[str, Any], job: Submission) -> Submission:
    """The job with its fields for the I/O scheduler, if it has anything to schedule.

    Its collective writes are scheduled under any policy but none, or if the job describes them.
    """
    trace, own = job.trace, job.fields.get("io", {})
    is_wanted = trace.files and (own or str(_value(part, "policy")).lower() != "none")
    writes = trace.collective_write_count() if is_wanted else 0
    if not (trace.checkpoints or writes):
        return job
    io = native.as_text({"instances": writes + trace.checkpoint_count(), **own})
    return replace(job, fields={**job.fields, "io": io, "announces_writes": bool(writes) or None})


def headline(part: Mapping[str, Any], jobs: Sequence[Submission]) -> list[str]:
    lines = []
    if any(job.trace.files for job in jobs):
        lines += [
            "  Files             {file_written_bytes} bytes written and {file_read_bytes} read, "
            "with {file_metadata_requests} metadata request(s)"
        ]
    if any(job.is_scheduled for job in jobs):
        has_files = any(job.fields.get("announces_writes") for job in jobs)
        what = "transfer(s)" if has_files else "checkpoint(s)"
        lines += [
            f"  {{io_instances}} {what} wrote {{io_moved_gb}} GB, under the policy "
            f"{_value(part, 'policy')}",
            "    The jobs that write have a SysEfficiency of {sys_efficiency} and a Dilation of "
            "{dilation}",
        ]
    return lines


class Storage:
    """The storage of some I/O nodes, for the jobs that use it. Without targets it is one pipe."""

    def __init__(
        self, system: System, part: Mapping[str, Any], io_nodes: int, jobs: Sequence[Submission]
    ) -> None:
        self._system, self._part, self._io_nodes = system, part, io_nodes
        known = {*machine_file.declared("storage"), *_of_scheduler()}
        if unknown := sorted(part.keys() - known):
            raise InputError(f"storage has no figure '{unknown[0]}'; {nearest(unknown[0], known)}")
        self._targets_each = targets_per_io_node(part, jobs)
        self._bandwidth = _quantity(part, "bandwidth_per_io_node") * io_nodes
        if "bandwidth" in part:
            system.refuse(
                "storage.bandwidth to be unset",
                bandwidth_per_io_node=part.get("bandwidth_per_io_node"),
            )
            self._bandwidth = _quantity(part, "bandwidth")
        if self._targets_each and not float(_value(part, "targets_per_io_node")):
            system.warn(
                "The machine has no storage.targets_per_io_node, so files go to "
                f"{counted(io_nodes, 'I/O node')} of one target each, at "
                f"{self._bandwidth / 1e9:g} GB/s in all. Metadata costs no time. "
                "docs/file_system.md says how to describe a real file system."
            )
        elif not (self._targets_each or part.keys() & {"bandwidth", "bandwidth_per_io_node"}):
            system.warn(
                "The machine does not describe its file system, so checkpoints go to "
                f"{counted(io_nodes, 'I/O node')} at an assumed {self._bandwidth / 1e9:g} GB/s in "
                "all. Set storage.bandwidth and storage.io_nodes."
            )
        self._refuse_idle(any(job.is_scheduled for job in jobs))
        built = {"policy": "none", "bandwidth": f"{self._bandwidth:.0f}B/s", **part}
        system.note_part(
            "storage", {**built, "io_nodes": io_nodes, "targets_per_io_node": self._targets_each}
        )

    def _refuse_idle(self, is_scheduled: bool) -> None:
        system, part = self._system, self._part
        if "io_nodes" in part:
            system.refuse(
                "storage.io_nodes to be unset", nodes_per_io_node=part.get("nodes_per_io_node")
            )
        if self._targets_each:
            system.refuse("a storage without targets", interference=part.get("interference"))
        else:
            of_targets = _figures(part, "io_nodes") | client_params(part)
            for name in ("bandwidth_per_io_node", "targets_per_io_node"):
                of_targets.pop(name, None)
            system.refuse("storage.targets_per_io_node, or a job that opens files", **of_targets)
        if not 0 < _quantity(part, "burst_buffer", "B") < math.inf:
            system.refuse(
                "a burst buffer", burst_buffer_bandwidth=part.get("burst_buffer_bandwidth")
            )
        if not is_scheduled and str(_value(part, "policy")).lower() != "none":
            system.refuse(_SCHEDULED, policy=part["policy"])
        if not is_scheduled:
            names = part.keys() - machine_file.declared("storage").keys()
            system.refuse(_SCHEDULED, **{name: part[name] for name in sorted(names)})

    def server_params(self) -> dict[str, Any]:
        """These are the parameters of each ``orrery.io_nodes``."""
        if not self._targets_each:
            return {}
        params = _figures(self._part, "io_nodes") | {"targets_per_io_node": self._targets_each}
        for name, whole, unit in (
            ("bandwidth_per_io_node", self._bandwidth, "B/s"),
            ("buffer_per_io_node", _quantity(self._part, "burst_buffer", "B"), "B"),
            (
                "buffer_bandwidth_per_io_node",
                _quantity(self._part, "burst_buffer_bandwidth"),
                "B/s",
            ),
        ):
            if 0 < whole < math.inf:
                params[name] = f"{whole / self._io_nodes!r}{unit}"
        return params

    def add_scheduler(
        self, nodes: int, host_bandwidth: str, writers: Sequence[Submission]
    ) -> tuple[Component, Component]:
        """Returns the ``io_storage`` and the ``io_client``. The writers have ``nodes`` in all.

        The scheduler plans for what the targets can write at best, for what a node's client can
        move, and for what the links of the I/O nodes can bring to a burst buffer.
        """
        from orrery.io_scheduler.centre import Centre

        part = self._part
        bandwidth, each = self._bandwidth, units.quantity(host_bandwidth, "B/s") or 0
        links = self._io_nodes * each
        if self._targets_each:
            targets = self._targets_each * self._io_nodes
            bandwidth = min(bandwidth, targets * _quantity(part, "target_bandwidth"))
            each = min(each, _quantity(part, "client_bandwidth"))
        if links < min(bandwidth, nodes * each):
            self._system.warn(
                f"The file system has {bandwidth / 1e9:g} GB/s, but the links of its "
                f"{counted(self._io_nodes, 'I/O node')} carry only {links / 1e9:g} GB/s. The I/O "
                "policy plans for the former, and Dilation counts the gap as a slowdown. Give the "
                "machine more I/O nodes."
            )
        not_its_own = {*_SIZE, *_figures(part, "io_nodes"), *client_params(part)}
        params = {
            "processors": nodes,
            "policy": "none",
            "processor_bandwidth": f"{each!r}B/s",
            **{name: value for name, value in part.items() if name not in not_its_own},
            "bandwidth": f"{bandwidth!r}B/s",
        }
        # The network already holds the writes to that rate, so only the scheduler is told of it.
        planned = {}
        intake = min(_quantity(part, "burst_buffer_bandwidth"), nodes * each)
        if 0 < _quantity(part, "burst_buffer", "B") < math.inf and links < intake:
            planned["burst_buffer_bandwidth"] = f"{max(links, bandwidth)!r}B/s"
        clients = [job.fields["io"] for job in writers]
        return Centre(self._system, **params).add_client(clients, planned)
