# SPDX-License-Identifier: BSD-3-Clause
"""Tries a kernel in each mode and placement, and picks one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from orrery.errors import OrreryError
from orrery.knl_memory.study import Params, Study, limit_of

#: Choices this close to the best count as equal, and the simplest of them wins.
TIE = 0.02
GOALS = {"time": "kernel_time_s", "energy": "energy_j"}
#: The simplest comes first. Cache mode needs nothing of the user, but its speed varies from run to
#: run.
_MEMORY_MODES = ("flat", "cache", "hybrid")
_CLUSTER_MODES = ("quadrant", "snc4")
_CACHE_SHARES = (0.25, 0.5)


@dataclass(frozen=True)
class Trial:
    """A choice of modes and placement, and what came of it."""

    choice: Params
    #: It is empty if the choice cannot run.
    metrics: dict[str, float]
    #: What holds the kernel back, or why it cannot run.
    limit: str
    array_bytes: dict[str, float]
    #: For modes with a cache: the time of a pass once free memory is fragmented.
    fragmented_time_s: float | None = None

    @property
    def memory(self) -> str:
        share = self.choice.get("cache_share")
        return str(self.choice["memory"]) + (f" ({share:.0%} cache)" if share else "")

    @property
    def placement(self) -> str:
        return str(self.choice.get("place_arrays") or self.choice["place"])


class Adviser:
    """Modes that the user named are kept, and the others are tried in turn."""

    def __init__(self, study: Study, goal: str) -> None:
        self._study = study
        # The trials on fragmented pages show the spread.
        self._params = {"pages": "ordered", "page_spread": False, **study.given}
        self._metric = GOALS[goal]

    def trials(self) -> list[Trial]:
        """Returns the trials from the simplest, which is what a program gets by default."""
        modes = list(self._modes())
        self._study.refuse_idle({**mode, **self._params} for mode in modes)
        baseline = self._run({**modes[0], "place": "first-touch"})
        found = self._study.bench.map(lambda mode: list(self._placements(mode, baseline)), modes)
        return [trial for trials in found for trial in trials]

    def best(self, trials: list[Trial]) -> Trial:
        ran = [trial for trial in trials if trial.metrics]
        least = min(map(self.cost, ran))
        return next(trial for trial in ran if self.cost(trial) <= least * (1 + TIE))

    def cost(self, trial: Trial) -> float:
        return trial.metrics.get(self._metric, float("inf"))

    def _modes(self) -> Iterator[Params]:
        given = self._params
        has_mcdram = self._study.layout({**given, "memory": "flat"}).flat_bytes > 0
        memories = [given["memory"].lower()] if "memory" in given else _MEMORY_MODES
        # An lstopo file shows one boot's memory mode, which is what is to be chosen.
        kept = given.get("cluster") or self._study.hardware.params.get("cluster")
        for cluster in [kept.lower()] if kept else _CLUSTER_MODES:
            for memory in memories if has_mcdram else memories[:1]:
                mode = {"cluster": cluster, "memory": memory}
                shares = [given["cache_share"]] if "cache_share" in given else _CACHE_SHARES
                for share in shares if memory == "hybrid" else [None]:
                    yield {**mode, "cache_share": share}

    def _placements(self, mode: Params, baseline: Trial) -> Iterator[Trial]:
        plain = {**mode, "place": "first-touch"}
        first = baseline if plain == baseline.choice else self._try(plain)
        yield self._with_fragments(first)
        if not first.metrics:
            return
        layout = self._study.layout({**self._params, **mode})
        if layout.flat_bytes:
            bound = self._try({**mode, "place": "mcdram"})
            yield bound
            if not bound.metrics:
                yield self._with_fragments(self._try({**mode, "place": "preferred"}))
                yield from self._by_array(first, layout.clusters * layout.flat_bytes)
        if mode["memory"] == "flat" and (layout.flat_bytes or layout.clusters > 1):
            yield self._try({**mode, "place": "interleave"})

    def _by_array(self, plain: Trial, room: float) -> Iterator[Trial]:
        """Fills MCDRAM with the arrays that gain most for their size when they move alone."""

        def moved(names: list[str]) -> Trial:
            chosen = ",".join(f"{name}=mcdram" for name in names)
            return self._try({**plain.choice, "place_arrays": chosen})

        sizes = plain.array_bytes
        alone = {name: moved([name]) for name in sizes if sizes[name] <= room}
        names: list[str] = []
        for name in sorted(
            alone, key=lambda n: (self.cost(alone[n]) - self.cost(plain)) / sizes[n]
        ):
            if sizes[name] <= room:
                names.append(name)
                room -= sizes[name]
        if names:
            yield self._with_fragments(min(moved(names), *alone.values(), key=self.cost))

    def _with_fragments(self, trial: Trial) -> Trial:
        if trial.choice["memory"] == "flat" or not trial.metrics:
            return trial
        fragmented = self._run({**trial.choice, "pages": "fragmented"})
        return replace(trial, fragmented_time_s=fragmented.metrics["kernel_time_s"])

    def _try(self, choice: Params) -> Trial:
        try:
            return self._run(choice)
        except OrreryError as error:
            if error.status != 2:
                raise
            reason = "does not fit" if "does not fit" in str(error) else "not possible here"
            return Trial(choice, {}, reason, {})

    def _run(self, choice: Params) -> Trial:
        run = self._study.run({**self._params, **choice})
        sizes: Counter[str] = Counter()
        pages = run.tables["knl_pages"]
        for name, size in zip(pages["array"], pages["bytes"], strict=True):
            sizes[name] += size
        return Trial(choice, run.metrics, limit_of(run), dict(sizes))


def how_to(trial: Trial, clusters: int) -> str:
    """What a user does on the real machine."""
    if arrays := trial.choice.get("place_arrays"):
        return f"allocate {arrays.replace('=mcdram', '').replace(',', ', ')} with hbw_malloc"
    nodes = f"{clusters}-{2 * clusters - 1}" if clusters > 1 else "1"
    preferred = "--preferred-many" if clusters > 1 else "--preferred"
    return {
        "first-touch": "run the program as it is",
        "mcdram": f"run under numactl --membind={nodes}",
        "preferred": f"run under numactl {preferred}={nodes}",
        "interleave": "run under numactl --interleave=all",
    }[trial.choice["place"]]
