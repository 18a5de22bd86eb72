# SPDX-License-Identifier: BSD-3-Clause
"""Shows a surrogate in the terminal, in the sweep's files, and in its report."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from orrery import inputs
from orrery.launch import as_options
from orrery.report.page import COLOURS, Page, Trace, label
from orrery.report.words import axis_of, name_and_unit
from orrery.surrogate.fit import Surrogate
from orrery.surrogate.space import numbers_of
from orrery.sweep.grid import Sample, magnitude
from orrery.sweep.output import caption, horizontal, option_headings, warnings_of, write_samples
from orrery.textfiles import csv_text, markdown_table, readable, write_whole
from orrery.units import readable_time

FORMAT = 1
_COLUMNS = ("low_fidelity", "high_fidelity", "predicted", "leave_one_out_error", "status")
#: Outside this range, the two fidelities hardly share a trend.
_USUAL_SCALE = (0.5, 2)
_USUAL_ERROR = 0.1
#: Samples that all differ from the low-fidelity runs by this factor suggest another unit.
_UNIT_FACTOR = 20


class Predictions:
    def __init__(self, surrogate: Surrogate, metric: str, high_runs: Sequence[Sample]) -> None:
        self._high_runs = high_runs
        self._surrogate = surrogate
        self._metric = metric
        self._points = surrogate.space.points
        samples = list(surrogate.samples)
        reasons = (surrogate.space.why_outside(at, samples) for at in range(len(self._points)))
        #: This has the reason for each point that is extrapolated.
        self._outside = {index: reason for index, reason in enumerate(reasons) if reason}

    @property
    def warnings(self) -> list[str]:
        found, surrogate = [], self._surrogate
        if self._outside:
            index, reason = next(iter(self._outside.items()))
            found.append(
                f"{len(self._outside):,} of the {len(self._points):,} predictions lie outside the "
                "high-fidelity samples, and are marked as extrapolated. The leave-one-out error "
                f"does not cover them. At the first, {' '.join(as_options(self._points[index]))}, "
                f"{reason}."
            )
        if not _USUAL_SCALE[0] <= surrogate.scale_factor <= _USUAL_SCALE[1]:
            cause = "the low-fidelity runs say little about the trend of the high-fidelity samples"
            if surrogate.is_linear:
                cause = f"either {cause}, or the samples cannot tell them from an option's power"
            found.append(
                f"The scale factor of {surrogate.scale_factor:.3g} is far from 1: {cause}."
            )
        factors = [high / surrogate.space.low[at] for at, high in surrogate.samples.items()]
        if min(factors) > _UNIT_FACTOR or max(factors) < 1 / _UNIT_FACTOR:
            found.append(
                "The two fidelities differ by a large factor. Check the samples' unit: a time "
                "without one counts as seconds."
            )
        if surrogate.leave_one_out_error > _USUAL_ERROR:
            # An outlier also spoils the left-out errors of the corners, so the residual names it.
            ratios = {at: high / surrogate.predicted[at] for at, high in surrogate.samples.items()}
            index = max(ratios, key=lambda at: max(ratios[at], 1 / ratios[at]))
            found.append(
                f"The leave-one-out error is above {_USUAL_ERROR:.0%}. The sample at "
                f"{' '.join(as_options(self._points[index]))} is farthest from the fit. Check that "
                "sample, add more, or narrow the grid."
            )
        if surrogate.leave_one_out_error > surrogate.low_fidelity_error:
            found.append("By these samples, the surrogate is no better than low fidelity alone.")
        return found + [f"At high fidelity: {text}" for text in warnings_of(self._high_runs)]

    @property
    def _stored_warnings(self) -> list[str]:
        """The files also keep the warnings about the table, which the command prints as it ends."""
        return [*inputs.warnings, *self.warnings]

    def text(self) -> str:
        return markdown_table(*self._readable_table()) + "\n" + self._summary()

    def write(self, folder: Path) -> None:
        if self._high_runs:
            write_samples(folder / "high_fidelity_runs.csv", self._high_runs)
        write_whole(
            folder / "surrogate.csv", csv_text([[*self._points[0], *_COLUMNS], *self._rows()])
        )
        surrogate = self._surrogate
        figures = {
            "format": FORMAT,
            "metric": self._metric,
            "samples": len(surrogate.samples),
            "scale_factor": surrogate.scale_factor,
            "discrepancy": surrogate.discrepancy,
            "leave_one_out_error": surrogate.leave_one_out_error,
            "low_fidelity_error": surrogate.low_fidelity_error,
            "extrapolated": len(self._outside),
            "warnings": self._stored_warnings,
        }
        write_whole(folder / "surrogate.json", json.dumps(figures, indent=1) + "\n")

    def add_to(self, page: Page) -> None:
        name, unit = name_and_unit(self._metric)
        page.heading(f"{name}, as predicted")
        ends = self._surrogate.predicted.min(), self._surrogate.predicted.max()
        texts = [readable_time(end) if unit == "s" else f"{readable(end)} {unit}" for end in ends]
        page.tiles(dict(zip(("lowest prediction", "highest prediction"), texts, strict=True)))
        for warning in self._stored_warnings:
            page.warning(warning)
        page.text(self._summary())
        page.text(
            "A line is the surrogate, and a cross is a high-fidelity sample. A hollow dot is "
            "extrapolated."
        )
        across = horizontal(self._points)
        values = [point[across] for point in self._points]
        # Only a plain number stands at its place on the axis, as in the sweep's other figures.
        numbers = numbers_of(values) if (magnitude(values[0]) or (0, "s"))[1] == "" else None
        wide = self._surrogate.predicted.max() > 20 * self._surrogate.predicted.min()
        xaxis: dict[str, object] = {
            "type": "category",
            "categoryarray": list(map(label, dict.fromkeys(values))),
        }
        if numbers:
            xaxis = {"type": "log" if wide and min(numbers) > 0 else "linear"}
        axis, scale = axis_of(self._metric, ends[1])
        curves = self._curves(across, numbers or list(map(label, values)))
        page.figure(
            [{**curve, "y": [y and scale * y for y in curve["y"]]} for curve in curves],
            x=across.replace("_", " "),
            y=axis,
            xaxis=xaxis,
            yaxis={"type": "log"} if wide else {"rangemode": "tozero"},
        )
        page.table(*self._readable_table())

    def _summary(self) -> str:
        surrogate = self._surrogate
        return (
            f"The surrogate of {self._metric} has {len(surrogate.samples)} high-fidelity samples, "
            f"a scale factor of {surrogate.scale_factor:.3f} and a {surrogate.discrepancy} "
            f"discrepancy.\nIts leave-one-out error is {surrogate.leave_one_out_error:.1%}, where "
            f"the low-fidelity runs alone are off by {surrogate.low_fidelity_error:.1%} (both RMS)."
        )

    def _readable_table(self) -> tuple[list[str], list[list[object]]]:
        axis, scale = axis_of(self._metric, self._surrogate.predicted.max())
        headings = [f"{axis} ({kind})" for kind in ("low fidelity", "high fidelity", "predicted")]
        rows = [
            [*row[:-2], None if row[-2] is None else f"{row[-2]:+.1%}", row[-1]]
            for row in self._rows(scale)
        ]
        return [*option_headings(self._points[0]), *headings, "Leave-one-out error", "Status"], rows

    def _rows(self, scale: float = 1) -> list[list[object]]:
        """Each row has a point's options, and then ``_COLUMNS``. ``scale`` changes their unit."""
        surrogate = self._surrogate
        rows: list[list[object]] = []
        for index, point in enumerate(self._points):
            error = surrogate.left_out.get(index)
            status = "interpolated" if error is None else "sample"
            if index in self._outside:
                status = f"extrapolated: {self._outside[index]}"
            rows.append(
                [
                    *point.values(),
                    scale * float(surrogate.space.low[index]),
                    None if error is None else scale * surrogate.samples[index],
                    scale * float(surrogate.predicted[index]),
                    error,
                    status,
                ]
            )
        return rows

    def _curves(self, across: str, xs: Sequence[float] | Sequence[str]) -> Iterator[Trace]:
        curves: dict[str, list[int]] = {}
        for index, point in enumerate(self._points):
            others = {name: value for name, value in point.items() if name != across}
            curves.setdefault(label(caption(others)), []).append(index)
        samples = self._surrogate.samples
        for number, (name, curve) in enumerate(curves.items()):
            if isinstance(xs[0], float):
                curve.sort(key=xs.__getitem__)
            colour = COLOURS[number % len(COLOURS)]
            symbols = ["circle-open" if index in self._outside else "circle" for index in curve]
            yield {
                "name": name,
                "legendgroup": name,
                "x": [xs[index] for index in curve],
                "y": self._surrogate.predicted[curve].tolist(),
                "mode": "lines+markers",
                "line": {"color": colour},
                "marker": {"symbol": symbols, "size": 8},
            }
            yield {
                "name": "sample",
                "legendgroup": name,
                "showlegend": False,
                "x": [xs[index] for index in curve if index in samples],
                "y": [samples[index] for index in curve if index in samples],
                "mode": "markers",
                "marker": {"symbol": "x", "size": 12, "color": colour},
            }
