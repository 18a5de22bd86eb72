# SPDX-License-Identifier: BSD-3-Clause
"""An option either changes the run or is refused."""

from pathlib import Path

import pytest

from orrery import System, io_scheduler
from orrery.errors import InputError
from orrery.options import Options
from support import refusal, simulate

OWN_MACHINE = "--processors=640 --processor-bandwidth=1GB/s --bandwidth=5GB/s"


@pytest.fixture(autouse=True)
def tables():
    Path("pair.csv").write_text("compute,volume,processors\n" + "90,30,300\n" * 2)
    Path("irregular.csv").write_text("compute,volume,processors,periodic\n90,30,300,no\n")


@pytest.mark.parametrize(
    "options",
    [
        "--effort=2",
        "--policy=persched --effort=1",
        "--policy=persched --stretch=2",
        "--policy=fcfs --epsilon=0.1",
        "--policy=none --objective=dilation",
        "--policy=persched --apps=irregular.csv --period-range=3",
        "--policy=hybrid --compute-jitter=0.1 --period-slack=0",
        "--policy=fcfs --gamma=0.9",
        "--policy=persched --partial-grants=off",
        "--policy=best --decision-time=1s",
        "--policy=fcfs --interference=0.1",
        "--policy=persched --interference=0.1",
        "--policy=none --burst-buffer=1TB --interference=0.1",
        "--policy=none --burst-buffer-bandwidth=9GB/s",
        "--policy=persched --overrun=wait",
        "--policy=none --compute-jitter=0.1 --overrun=wait",
        "--policy=none --apps=irregular.csv --volume-jitter=0.1",
        f"{OWN_MACHINE} --platform=mira",
    ],
)
def test_an_option_without_effect_is_refused(options):
    words = options.split()
    apps = [] if "--apps" in options else ["--apps=pair.csv"]
    message = refusal("run", "periodic_io", "--engine=builtin", "--compare=off", *apps, *words)
    assert f"{words[-1].partition('=')[0]} has no effect in this run" in message


def test_an_option_that_only_a_rival_reads_is_used():
    options = {"apps": "pair.csv", "policy": "persched", "compare": "fcfs"}
    run = simulate("periodic_io", **options, decision_time="2s")
    assert run.metrics["io_online_dilation"] == pytest.approx(1.02, rel=1e-4)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("schedule paper:1 --effort=1", "--effort has no effect"),
        ("schedule paper:1 --seed=2", "--seed has no effect"),
        ("schedule . --policy=best", "--policy has no effect"),
        ("schedule paper:1 --policy=auto", "use persched or best"),
        ("run periodic_io_study --sets=1 --trace-limit=9", "--trace-limit has no effect"),
        ("run periodic_io --policy=fcfs --compare=fcfs", "a policy other than fcfs"),
    ],
)
def test_the_other_commands_refuse_too(command, words):
    assert words in refusal(*command.split())


def test_the_builders_keywords_are_used_or_refused():
    jobs = io_scheduler.read_jobs("pair.csv")
    system = System(Options(timebase="1us"))
    io_scheduler.Centre(system, policy="none", seed=7, compute_jitter=0.1).add_jobs(jobs)
    assert system.components["io.job1"].params["seed"] == "7"
    with pytest.raises(InputError, match="effort has no effect"):
        io_scheduler.Centre(System(), policy="persched", effort=2).add_jobs(jobs)
    with pytest.raises(InputError, match="effort has no effect"):
        io_scheduler.plan([jobs], effort=2)
