# SPDX-License-Identifier: BSD-3-Clause
"""Observing is free, unless the user asks for the monitor's cost."""

import pytest

from orrery import Run
from support import assert_same_on_every_engine, orrery, simulate

SMALL = {"size": "8B", "compute": "1us", "iterations": 10}
CROWDED = {"skeleton": "mix", "ranks": 24, "size": "20KiB", "iterations": 1, "placement": "random"}
EVERYTHING = {"sample_one_in": 1, "blame": "on", "marking_routers": "all", "mark_one_in": 3}
OWN = (
    "paths_",
    "path_",
    "records_",
    "packets_marked",
    "log_bytes",
    "genz_",
    "network_matters",
)


def predictions(run):
    """All the metrics and tables that are not the monitor's own."""
    found = {**run.metrics, **run.tables, "duration": run.results["simulated_time_s"]}
    return {
        name: value for name, value in found.items() if name != "blame" and not name.startswith(OWN)
    }


def test_the_default_sampling_changes_no_prediction():
    watched, unwatched = (simulate("skeleton", **SMALL, **o) for o in ({}, {"sample_one_in": 0}))
    assert watched.metrics["paths_complete"] > 100
    assert predictions(watched) == predictions(unwatched)


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ("skeleton", {**CROWDED, "routing": "valiant", "buffer": "4KiB"}),
        ("skeleton", {**CROWDED, "routing": "par", "ranks_per_node": 2, "class_shares": "2,1"}),
        ("skeleton", {**CROWDED, "routing": "piggyback", "random_slow_links": 9}),
        ("replay", {"routing": "ugal-g"}),
        ("interference", {"iterations": 2, "checkpoint_size": "100KB", "writer_ranks": 4}),
        ("gpu_cluster", {"nodes": 2, "curve": "off", "network": "googlenet", "batch": 64}),
    ],
)
def test_watching_every_command_changes_no_prediction(config, options):
    watched = simulate(config, **options, **EVERYTHING)
    assert watched.metrics["packets_marked"] > 0
    assert predictions(watched) == predictions(simulate(config, **options, sample_one_in=0))


def test_the_cost_is_there_when_it_is_asked_for():
    def seconds(**options):
        return simulate("skeleton", **SMALL, **options).metrics["runtime_s"]

    # The sender and the receiver each pay, at the same time or one after the other.
    assert 0.9e-3 < seconds(sample_only="1:1", sample_cost="1ms") - seconds() < 2.1e-3

    ncast = ("run", "--engine=builtin", "ncast", "--ranks=8", "--size=1KB", "--sample-one-in=1")
    assert "include the monitor's own cost" in orrery(*ncast, "--out=paid").stdout
    assert (
        "cost" not in orrery(*ncast, "--out=free", "--sample-cost=0s", "--acknowledge=off").stdout
    )
    run, free = Run("paid"), Run("free")
    assert run.metrics["records_logged"] == 2 * free.metrics["records_logged"]
    assert run.metrics["runtime_s"] > free.metrics["runtime_s"]


def test_engines_agree_on_the_cost(sst):
    assert_same_on_every_engine(sst, "skeleton", **SMALL, sample_cost="1us", acknowledge="on")
