# SPDX-License-Identifier: BSD-3-Clause
"""Each option and keyword of a Dragonfly either changes the run or is refused."""

from pathlib import Path

import pytest

from support import orrery, refusal, simulate

SCRIPT = """
from orrery import Config, System, dragonfly, workload
config = Config("")
{before}
options = config.parse()
system = System(options)
network = dragonfly.Network(system, {keywords})
if {with_job}:
    job = workload.skeleton(workload.skeletons.halo, 8, size="2KiB", iterations=2, compute="15us")
    workload.Workload(system, network, [job])
system.headline += network.headline()
system.run()
"""


def script(keywords, with_job=False, before=""):
    path = Path("script.py").resolve()
    path.write_text(SCRIPT.format(keywords=keywords, with_job=with_job, before=before))
    return path


@pytest.mark.parametrize(
    "options",
    [
        "--arrangement=relative --wiring=edges.txt",
        "--arrangement=relative --shape=2,2,1,2",
        "--groups=2",
        "--slowdown=4 --failed-links=0-1",
        "--fault-seed=3 --failed-links=0-1",
        "--random-links-among=local --random-failed-routers=1",
        "--random-failed-routers=1% --shape=2,4,2,9",
        "--via=router --routing=min",
        "--detour-within-group=off --routing=min",
        "--threshold=8 --routing=valiant",
        "--bias=2 --routing=min",
        "--min-candidates=2 --routing=min",
        "--vlb-candidates=2 --routing=valiant",
        "--weigh-by-hops=off --routing=ugal-g",
        "--notice-period=5ns",
        "--nic-latency=1us",
        "--class-shares=3,1",
        "--class-arbitration=priority",
        "--allow-deadlock=on",
        "--global-latency=1us --shape=4,4,0,1",
        "--local-bandwidth=1GB/s --shape=2,1,3,4",
        "--load=0.2 --traffic=none",
    ],
)
def test_an_option_without_effect_is_refused(options):
    Path("edges.txt").write_text("0:0 1:0\n1:0 2:0\n0:0 2:0\n")
    message = refusal("run", "dragonfly", "--engine=builtin", *options.split())
    assert options.split("=")[0] + " has no effect" in message


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("model ugal --slowdown=2", "--slowdown"),
        ("model ugal --traffic=shift:8 --seed=2", "--seed"),
        ("model ugal --shape=4,4,0,1 --global-bandwidth=1GB/s", "--global-bandwidth"),
        ("shapes --nodes=72 --radix=7 --simulate=0 --routing=par", "--routing"),
        ("shapes --nodes=72 --radix=7 --simulate=0 --traffic=uniform --seed=2", "--seed"),
        ("shapes --nodes=72 --radix=7 --notice-period=5ns", "--notice-period"),
    ],
)
def test_the_commands_refuse_such_options_too(command, name):
    assert name + " has no effect" in refusal(*command.split())


@pytest.mark.parametrize("keywords", ["slowdown=3", "random_failed_routers='1%', shape='2,4,2,9'"])
def test_a_keyword_without_effect_is_refused(keywords):
    message = refusal("run", script(keywords), "--engine=builtin")
    assert keywords.split("=")[0] + " has no effect" in message


def test_background_traffic_needs_a_spare_node():
    path = script("shape='2,2,1,2', load=0.5, cycles=1000", with_job=True)
    assert "synthetic traffic has no effect" in refusal("run", path, "--engine=builtin")


def test_a_job_is_not_refused_for_traffic_that_it_will_not_have():
    assert simulate(script("global_latency='200us'", with_job=True)).metrics["runtime_s"] > 30e-6


def test_the_networks_own_seed_is_used():
    same = "shape='2,4,2,9', traffic='permutation', random_failed_routers=2, cycles=500"
    own = simulate(script(same + ", seed=7")).metrics
    assert own == simulate(script(same), seed=7).metrics != simulate(script(same)).metrics


@pytest.mark.parametrize(
    ("keywords", "before"),
    [
        ("shape='2,4,2,9'", ""),
        ("**dragonfly.params_from(options)", "dragonfly.add_options(config, shape='2,4,2,9')"),
    ],
)
def test_a_job_has_the_network_to_itself_unless_traffic_is_asked_for(keywords, before):
    alone = simulate(script("shape='2,4,2,9', traffic='none'", with_job=True)).metrics
    assert alone["runtime_s"] > 30e-6
    assert simulate(script(keywords, with_job=True, before=before)).metrics == alone
    assert "{" not in orrery("run", "script.py", "--engine=builtin", "--no-report").stdout


def test_background_traffic_slows_a_job_and_never_stops_it():
    def beside(keywords):
        return simulate(script(f"shape='2,2,1,3', {keywords}", with_job=True))

    alone = beside("traffic='none'")
    covered, outlasted = beside("load=0.9, cycles=50000"), beside("load=0.9, cycles=5000")
    assert covered.metrics["runtime_s"] > alone.metrics["runtime_s"]
    assert not any("ended after 50000 cycles, and" in warning for warning in covered.warnings)
    assert outlasted.metrics["runtime_s"] == alone.metrics["runtime_s"]
    assert any("ended after 5000 cycles, and" in warning for warning in outlasted.warnings)
    path = script("shape='2,2,1,3', load=0.5", with_job=True)
    assert "beside a job needs cycles" in refusal("run", path, "--engine=builtin")
