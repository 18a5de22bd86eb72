# SPDX-License-Identifier: BSD-3-Clause
"""The options by which a sweep asks for a surrogate, and the way from its runs to the fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orrery import params
from orrery.config import Parser
from orrery.errors import InputError
from orrery.launch import as_options
from orrery.options import Options, no_effect
from orrery.report.words import RESULTS
from orrery.surrogate.fit import FEWEST_SAMPLES, MOST_SAMPLES, Surrogate, fit
from orrery.surrogate.measured import read_measurements
from orrery.surrogate.space import Space, numbers_of
from orrery.sweep import grid
from orrery.sweep.grid import Point, Sample
from orrery.sweep.output import result_among
from orrery.sweep.runner import Runner
from orrery.textfiles import counted

_RUN_TIME = "runtime_s"


def add_surrogate_options(parser: Parser) -> None:
    section = parser.section("multi-fidelity surrogate")
    section.add_argument(
        "--high-fidelity",
        nargs="+",
        action="extend",
        metavar="OPTION=VALUE",
        help="Run a few points again with these options, such as network-model=packet, and "
        "predict the other points from them.",
    )
    section.add_argument(
        "--high-fidelity-samples",
        type=int,
        default=12,
        metavar="N",
        help="The sweep picks this many points for --high-fidelity. Default: 12.",
    )
    section.add_argument(
        "--high-fidelity-table",
        type=Path,
        metavar="FILE",
        help="Predict from your own measurements. The table has a column for each varied option, "
        "and one for the time.",
    )
    section.add_argument(
        "--predict",
        metavar="METRIC",
        help="The surrogate predicts this metric, as runs.csv names it. Default: the time that is "
        "the config's result, such as runtime_s or step_s.",
    )


@dataclass
class Study:
    """Its samples are ``measurements``, or ``count`` runs with ``changes`` to the options."""

    #: If it is empty, ``fit`` sets it to the config's result.
    metric: str
    #: These are the grid's points, and those of any measurements that lie off the grid.
    points: list[Point]
    measurements: Sequence[tuple[Point, float]] = ()
    changes: Sequence[str] = ()
    count: int = 0
    high_runs: list[Sample] = field(default_factory=list, init=False)

    @classmethod
    def asked_for(cls, options: Options, axes: Mapping[str, Sequence[str]]) -> "Study | None":
        """Check all that can be checked before the first run."""
        table, changes = options.high_fidelity_table, options.high_fidelity
        if not changes:
            options.refuse("--high-fidelity", "high_fidelity_samples")
        if not (table or changes):
            options.refuse("--high-fidelity or --high-fidelity-table", "predict")
            return None
        if table and changes:
            raise InputError("give --high-fidelity or --high-fidelity-table, but not both")
        if options.saturation or options.models or not axes:
            needs = "a sweep with --vary, and without --saturation or --models"
            raise no_effect("--high-fidelity" + "-table" * bool(table), needs)
        points, metric = grid.points(axes), options.predict or ""
        if f"{metric}_s" in RESULTS:  # People say "runtime" for runtime_s.
            metric += "_s"
        if table:
            measurements = read_measurements(table, axes, metric or _RUN_TIME)
            points = _merged(points, [point for point, _ in measurements])
            return cls(metric, points, measurements)
        count = options.high_fidelity_samples
        if not FEWEST_SAMPLES <= count <= min(MOST_SAMPLES, len(points) - 1):
            raise InputError(
                f"--high-fidelity-samples is {count}, but must be from {FEWEST_SAMPLES} to "
                f"{MOST_SAMPLES:,}, and fewer than the grid's {len(points):,} points"
            )
        arguments = [_as_argument(change, axes) for change in changes]
        return cls(metric, points, changes=arguments, count=count)

    def fit(self, runner: Runner, runs: Sequence[Sample], seeds: Sequence[int]) -> Surrogate:
        """Make any high-fidelity runs, and fit. ``runs`` are those of low fidelity."""
        names = grid.value_names(runs)
        self.metric = self.metric or result_among(names) or ""
        if not self.metric:
            raise InputError(f"the runs have no run time; give --predict one of {', '.join(names)}")
        if self.metric not in names:
            raise InputError(
                f"--predict names '{self.metric}', which is no metric of the runs; "
                + params.nearest(self.metric, names)
            )
        low = self._means(runs, "low")
        space = Space([point for point, _ in low], [value for _, value in low])
        high = self.measurements
        if self.changes:
            picked = [
                space.points[index] for index in sorted(space.pick(min(self.count, len(low))))
            ]
            self.high_runs = runner.sample_all(
                "high-fidelity runs", runner.metrics, picked, seeds, self.changes
            )
            high = self._means(self.high_runs, "high")
        places = {tuple(point.values()): index for index, point in enumerate(space.points)}
        samples = {places[key]: value for p, value in high if (key := tuple(p.values())) in places}
        if len(samples) < FEWEST_SAMPLES:
            raise InputError(
                f"a surrogate needs results of both fidelities at {FEWEST_SAMPLES} points, but has "
                f"them at {counted(len(samples), 'point')}; the first failure was "
                f"{runner.failures[0]}"
            )
        if self.changes and all(space.low[index] == value for index, value in samples.items()):
            raise InputError(
                f"{' '.join(self.changes)} left {self.metric} the same in every sample; give the "
                "sweep itself the options of low fidelity, such as --network-model flow"
            )
        return fit(space, samples)

    def _means(self, runs: Sequence[Sample], fidelity: str) -> list[tuple[Point, float]]:
        means = []
        for summary in grid.summarize(runs):
            where = f"the {fidelity}-fidelity run with {' '.join(as_options(summary.point))}"
            if self.metric not in summary.estimates:
                raise InputError(
                    f"{where} has no {self.metric}; give --predict one of "
                    + ", ".join(summary.estimates)
                )
            if (mean := summary.estimates[self.metric].mean) <= 0:
                raise InputError(
                    f"{self.metric} is {mean:g} in {where}, but must be above 0, since the "
                    "surrogate is fitted in logarithms"
                )
            means.append((summary.point, mean))
        return means


def _as_argument(change: str, axes: Mapping[str, Sequence[str]]) -> str:
    option, _, value = change.partition("=")
    name = option.lstrip("-").replace("-", "_")
    if not name or not value:
        raise InputError(
            f"--high-fidelity '{change}' must be OPTION=VALUE, as in network-model=packet"
        )
    # Each --set changes another figure, so it may be both varied and changed.
    if name in ("seed", "out") or (name in axes and name != "set"):
        raise InputError(f"--high-fidelity cannot change {option}, since the sweep chooses it")
    return f"--{name.replace('_', '-')}={value}"


def _merged(points: Sequence[Point], others: Sequence[Point]) -> list[Point]:
    """Each point once, with numbers in rising order, and names in the order of their first use."""
    merged = list({tuple(point.values()): point for point in (*points, *others)}.values())
    ranks = {}
    for name in merged[0]:
        values = list(dict.fromkeys(point[name] for point in merged))
        ranks[name] = dict(zip(values, numbers_of(values) or range(len(values)), strict=True))
    return sorted(merged, key=lambda point: [ranks[name][value] for name, value in point.items()])
