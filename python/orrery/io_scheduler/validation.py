# SPDX-License-Identifier: BSD-3-Clause
"""Our results beside those of Aupy, Gainaru and Le Fèvre (PMBS 2017)."""

from collections.abc import Iterator

from orrery.io_scheduler.jobs import PAPER_SETS, PUBLISHED_GAINS
from orrery.validation import Bench, Figure

HALVED = {"bandwidth": "1.5GB/s"}
_TABLE_3, _TABLE_4 = "Aupy et al., Table 3", "Aupy et al., Table 4"
# For each set: the least Dilation, PerSched's Dilation and SysEfficiency, and the best online ones.
_PUBLISHED = (
    (1.777, 1.896, 0.0973, 2.091, 0.0825),
    (1.422, 1.429, 0.290, 1.658, 0.271),
    (1.079, 1.087, 0.480, 1.291, 0.442),
    (1.014, 1.014, 0.647, 1.029, 0.640),
    (1.010, 1.024, 0.815, 1.039, 0.810),
    (1.005, 1.005, 0.814, 1.035, 0.761),
    (1.007, 1.007, 0.824, 1.012, 0.818),
    (1.005, 1.005, 0.976, 1.005, 0.976),
    (1.000, 1.000, 0.979, 1.004, 0.978),
    (1.009, 1.009, 0.986, 1.015, 0.985),
)
# SysEfficiency measured on Jupiter with no scheduler.
_CONGESTED = {1: 0.064561, 2: 0.250105, 3: 0.439038, 4: 0.610826, 6: 0.621977, 10: 0.98547}
# From set 1, whose ten jobs write together: 76.8 s / 0.064561 = 76.8 s + 786 s * (1 + 9 * this).
JUPITER_INTERFERENCE = 0.046
# How far the paper's own model was from Jupiter, at the most.
_MODEL_ERROR = 0.038
# The quick part has every set with a miss among its rows. The studies take too long for it.
_QUICK_SETS = (1, 2, 3, 6, 10)
_QUICK_CONGESTED = (1, 3, 4, 6)
_QUICK_WHOLE_GRANTS = (3, 6)
# The signed errors of the published misses. docs/io_scheduler.md gives their causes.
_KNOWN_MISSES = {
    "Set 1: PerSched's Dilation": -0.065,
    "Set 1: best online SysEfficiency": 0.184,
    "Set 1: best online Dilation": -0.156,
    "Set 2: best online SysEfficiency": 0.08,
    "Set 2: best online Dilation": -0.143,
    "Set 3: best online SysEfficiency": 0.103,
    "Set 3: best online Dilation": -0.165,
    "Set 6: best online SysEfficiency": 0.074,
    "Set 4: SysEfficiency on Jupiter with no scheduler": 0.041,
    "Set 6: SysEfficiency on Jupiter with no scheduler": 0.273,
    "Set 3: best online SysEfficiency, no partial grants": 0.071,
    "Set 6: best online SysEfficiency, no partial grants": 0.074,
    "Intrepid: PerSched's SysEfficiency over the best online one": -0.155,
    "Mira: PerSched's SysEfficiency over the best online one": -0.26,
    "Mira: PerSched's Dilation over the best online one": 0.342,
}


def _figure(
    name: str, source: str, reference: float, ours: float, tolerance: float, calibrated: bool
) -> Figure:
    return Figure(
        name,
        source,
        reference,
        ours,
        tolerance,
        calibrated,
        # Table 3 was measured on Jupiter, and the rest comes from the authors' simulator.
        evidence="measurement" if source == _TABLE_3 else "peer",
        known_miss=_KNOWN_MISSES.get(name),
    )


def _scheduled(bench: Bench, number: int) -> list[Figure]:
    least, dilation, efficiency, online_dilation, online_efficiency = _PUBLISHED[number - 1]
    jobs = {"apps": f"paper:{number}", "policy": "persched"}
    ours = bench.run("periodic_io", **jobs).metrics
    fairest = bench.run("periodic_io", **jobs, objective="dilation", compare="off").metrics

    def figure(name: str, reference: float, value: float, tolerance: float) -> Figure:
        # The rule for the range of periods was chosen on these sets.
        calibrated = "online" not in name
        return _figure(f"Set {number}: {name}", _TABLE_4, reference, value, tolerance, calibrated)

    return [
        figure("PerSched's SysEfficiency", efficiency, ours["sys_efficiency"], 0.005),
        figure("PerSched's Dilation", dilation, ours["dilation"], 0.01),
        figure("least periodic Dilation", least, fairest["dilation"], 0.01),
        figure("best online SysEfficiency", online_efficiency, ours["io_online_efficiency"], 0.05),
        figure("best online Dilation", online_dilation, ours["io_online_dilation"], 0.05),
    ]


def _whole_grants(bench: Bench, number: int) -> list[Figure]:
    """The paper's online results match a scheduler that leaves a remainder of bandwidth idle."""
    ours = bench.run(
        "periodic_io", apps=f"paper:{number}", policy="persched", partial_grants=False
    ).metrics
    names = (("Dilation", "io_online_dilation"), ("SysEfficiency", "io_online_efficiency"))
    return [
        _figure(
            f"Set {number}: best online {name}, no partial grants",
            _TABLE_4,
            reference,
            ours[metric],
            0.05,
            calibrated=number <= 3,  # These suggested the rule.
        )
        for (name, metric), reference in zip(names, _PUBLISHED[number - 1][3:], strict=True)
    ]


def _congested(bench: Bench, number: int) -> Figure:
    run = bench.run(
        "periodic_io",
        apps=f"paper:{number}",
        policy="none",
        interference=JUPITER_INTERFERENCE,
        compare="off",
    )
    return _figure(
        f"Set {number}: SysEfficiency on Jupiter with no scheduler",
        _TABLE_3,
        _CONGESTED[number],
        run.metrics["sys_efficiency"],
        _MODEL_ERROR,
        calibrated=number == 1,
    )


def _study(bench: Bench, platform: str) -> list[Figure]:
    ours = bench.run("periodic_io_study", platform=platform).metrics
    efficiency, dilation = PUBLISHED_GAINS[platform]
    return [
        _figure(
            f"{platform.title()}: PerSched's {name} over the best online one",
            "Aupy et al., Section 4.4",
            reference,
            value,
            0.05,
            calibrated=False,
        )
        for name, reference, value in (
            ("SysEfficiency", 1 + efficiency, 1 + ours["io_online_efficiency_gain"]),
            ("Dilation", 1 - dilation, 1 - ours["io_online_dilation_gain"]),
        )
    ]


def figures(bench: Bench) -> Iterator[Figure]:
    numbers = _QUICK_SETS if bench.quick else PAPER_SETS
    for found in bench.map(lambda number: _scheduled(bench, number), numbers):
        yield from found
    measured = _QUICK_CONGESTED if bench.quick else _CONGESTED
    yield from bench.map(lambda number: _congested(bench, number), measured)
    whole = _QUICK_WHOLE_GRANTS if bench.quick else PAPER_SETS
    for found in bench.map(lambda number: _whole_grants(bench, number), whole):
        yield from found
    if not bench.quick:
        for found in bench.map(lambda platform: _study(bench, platform), PUBLISHED_GAINS):
            yield from found
