# SPDX-License-Identifier: BSD-3-Clause
"""Focused recovery against the equations of Cavelan et al."""

import math

import pytest

from orrery.runs import records
from support import simulate


@pytest.mark.parametrize(
    ("detection", "level", "overhead"), [("1ms", 14, 0.000173), ("100ms", 17, 0.00164)]
)
def test_one_error_a_period_meets_the_papers_equations(detection, level, overhead):
    run = simulate("latent_errors", errors="one", detection_time=detection)
    metrics = run.metrics
    assert metrics["best_level"] == level
    assert metrics["focused_formula"] == pytest.approx(overhead, rel=0.003)
    assert metrics["focused_overhead"] == pytest.approx(
        metrics["focused_formula"], abs=metrics["focused_overhead_margin"]
    )
    assert metrics["restart_overhead"] == pytest.approx(
        0.1188, abs=metrics["restart_overhead_margin"]
    )
    # At level 0 the equation has half a leaf to diagnose.
    for row in records(run.tables["levels"])[1:]:
        assert row["overhead"] == pytest.approx(row["formula"], abs=row["margin"])


def test_too_few_errors_give_a_warning():
    (warning,) = simulate("latent_errors", periods=100).warnings
    assert "Fewer than 100 errors" in warning


def test_several_errors_make_the_equations_too_low():
    errors = 2e-9 * 4**20 * 1e-3
    run = simulate("latent_errors", error_rate=2e-9)
    assert run.metrics["restart_overhead"] == pytest.approx(math.expm1(errors), rel=0.02)
    levels = run.tables["levels"]
    by_formula = levels["formula"][14] - levels["detection"][14] - levels["versions"][14]
    assert levels["recovery"][14] / by_formula == pytest.approx(
        errors / -math.expm1(-errors), rel=0.02
    )
