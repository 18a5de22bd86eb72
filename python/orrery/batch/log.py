# SPDX-License-Identifier: BSD-3-Clause
"""The jobs of an accounting log, whatever its format."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from orrery import inputs
from orrery.errors import InputError

MOST_JOBS = 5_000_000
MOST_BYTES = 4_000_000_000
#: No time in a log is later or longer than this, which is about 126 years.
MOST_SECONDS = 4e9
MOST_CORES = 10**9


class Request(NamedTuple):
    """What a job asks for. Memory is in bytes, and with None the site's default applies."""

    cores: int
    #: The cores are spread evenly over this many nodes. With 0, any cores will do.
    nodes: int = 0
    #: With 0 the job asks for all of a node's memory, as with Slurm's --mem=0.
    memory_per_node: float | None = None
    memory_per_core: float | None = None
    gpus_per_node: int = 0
    gpu_type: str = ""
    #: The nodes must have these features, as in "ib&(rome|milan)".
    constraint: str = ""
    exclusive: bool = False
    #: This is taken off the job's priority.
    nice: int = 0
    #: These are host lists. The job takes only nodes of the first, and none of the second.
    only_nodes: str = ""
    excluded_nodes: str = ""
    #: The job asked for only this many nodes, and Slurm's priority counts those. 0 means nodes.
    least_nodes: int = 0


class Owner(NamedTuple):
    user: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""


class Dependency(NamedTuple):
    #: The other job comes earlier in the log's order of submission.
    other: "LoggedJob"
    #: It is "start", "end", "success" or "failure".
    on: str = "end"
    delay_s: float = 0
    #: Any one of a job's alternatives is enough.
    is_alternative: bool = False


@dataclass(slots=True, eq=False)
class LoggedJob:
    name: str
    submit_s: float
    runtime_s: float
    request: Request
    #: With None, the scheduler is told the run time. With infinity, the partition's limit applies.
    limit_s: float | None = None
    owner: Owner = field(default_factory=Owner)
    line: int = 0
    #: The job may not start before this time.
    begin_s: float | None = None
    #: The job started at this time on the real machine, and had this many nodes there.
    start_s: float | None = None
    nodes: int = 0
    #: The job never ran, and left the queue at this time.
    cancelled_s: float | None = None
    failed: bool = False
    #: This is Slurm's job name, or SWF's number of the executable.
    application: str = ""
    #: All of the job's nodes together used at most this many bytes.
    used_memory: float | None = None
    dependencies: tuple[Dependency, ...] = ()


@dataclass
class Log:
    """Jobs in any order. Those that are submitted at one time queue in the order of their lines."""

    title: str
    jobs: list[LoggedJob]
    #: Time 0 of the log is this Unix time, if that is known.
    unix_start: float | None = None
    #: The log says that its machine had this many nodes and cores, or else they are 0.
    nodes: int = 0
    cores: int = 0

    def __post_init__(self) -> None:
        if not self.jobs:
            raise InputError(f"{self.title} has no jobs")


class Doubts:
    """Collects remarks on a log's jobs, so that each is printed once, with a count."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._counts: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}

    def note(self, line: int, remark: str) -> None:
        """``remark`` is a sentence about one such job."""
        self._counts[remark] += 1
        self._first_lines.setdefault(remark, line)

    def sentences(self) -> Iterator[str]:
        for remark, count in self._counts.items():
            others = f" and {count - 1:,} more" * (count > 1)
            yield f"{self._title}, line {self._first_lines[remark]}{others}: {remark}"

    def warn(self) -> None:
        for sentence in self.sentences():
            inputs.warn(sentence)


def require_room(title: str, jobs: int) -> None:
    if jobs > MOST_JOBS:
        raise InputError(f"{title} has over {MOST_JOBS:,} jobs, which is the limit; split it")
