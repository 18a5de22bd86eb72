# SPDX-License-Identifier: BSD-3-Clause
"""The textbook policies, against schedules worked out by hand and against their own promises."""

import random
from collections import Counter, defaultdict

import pytest

from batch.schedules import job, nodes_of, schedule, site_of, starts
from orrery.batch import Site
from orrery.batch.log import Dependency
from orrery.batch.site import Node, Partition
from orrery.runs import records

POLICIES = ("fcfs", "easy", "conservative", "slurm")


def five_jobs():
    """On 10 nodes. The second must wait for the first, and leaves 2 nodes spare when it runs."""
    return [job(0, 100, 6), job(1, 100, 8), job(2, 100, 10), job(3, 300, 2), job(4, 50, 2)]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("fcfs", [0, 100, 200, 300, 300]),
        # The fourth takes the spare nodes, which delays the third but not the second.
        ("easy", [0, 100, 303, 3, 4]),
        ("conservative", [0, 100, 200, 300, 4]),
    ],
)
def test_a_schedule_worked_by_hand(policy, expected):
    run = schedule(five_jobs(), 10, policy)
    assert run.tables["jobs"]["start_s"] == expected
    makespan = max(start + one.runtime_s for start, one in zip(expected, five_jobs(), strict=True))
    assert run.metrics["makespan_s"] == makespan
    assert run.metrics["mean_wait_s"] == pytest.approx((sum(expected) - 10) / 5)
    assert run.metrics["utilization"] == pytest.approx(3100 / (10 * makespan))


def test_easy_plans_with_limits_and_not_with_run_times():
    jobs = [job(0, 50, 3, limit=100), job(1, 10, 4), job(2, 10, 1, limit=99), job(2, 80, 1)]
    assert starts(jobs, 4, "easy") == [0, 82, 92, 2]


def test_conservative_moves_reservations_up_when_a_job_ends_early():
    jobs = [job(0, 10, 4, limit=100), job(1, 50, 4), job(2, 50, 4)]
    table = schedule(jobs, 4, "conservative").tables["jobs"]
    assert (table["reserved_s"], table["start_s"]) == ([None, 100, 150], [0, 10, 60])


@pytest.mark.parametrize(("jobs", "median"), [(1, 0), (2, 50), (3, 100), (4, 150)])
def test_the_median_wait(jobs, median):
    run = schedule([job(0, 100) for _ in range(jobs)], 1, "fcfs")
    assert run.metrics["median_wait_s"] == median


def test_the_bounded_slowdown_counts_a_short_job_as_ten_seconds():
    run = schedule([job(0, 100), job(0, 1), job(200, 1)], 1, "fcfs")
    assert run.metrics["mean_bounded_slowdown"] == pytest.approx((1 + 10.1 + 1) / 3)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_job_that_can_never_run_is_named_by_its_line_and_the_others_go_on(policy):
    run = schedule([job(0, 10, 2), job(1, 10, 5), job(20, 10, 4)], 4, policy)
    assert run.tables["jobs"]["start_s"] == [0, None, 20]
    assert (run.metrics["jobs_completed"], run.metrics["jobs_refused"]) == (2, 1)
    (warning,) = run.warnings
    assert "line 2 can never run: it asks for 5 cores" in warning


def test_a_job_is_killed_at_its_limit():
    table = schedule([job(0, 100, limit=40), job(0, 5)], 1, "fcfs").tables["jobs"]
    assert (table["state"], table["end_s"]) == (["killed", "completed"], [40, 45])


def test_a_cancelled_job_is_in_the_way_until_it_leaves():
    jobs = [job(0, 100), job(1, 0, 2, limit=10, cancelled_s=30), job(2, 10)]
    run = schedule(jobs, 2, "fcfs")
    assert run.tables["jobs"]["start_s"] == [0, None, 30]
    assert (run.metrics["jobs_cancelled"], run.metrics["mean_wait_s"]) == (1, 14)


def test_dependencies_and_begin_times():
    good, bad = job(0, 100), job(0, 40, failed=True)
    waiting = [
        [Dependency(good, "success")],
        [Dependency(good, "start", 7)],
        [Dependency(bad, "failure")],
        [Dependency(bad, "end"), Dependency(good, "end")],
        [Dependency(bad, "end", 0, True), Dependency(good, "end", 0, True)],
        [Dependency(bad, "success")],
    ]
    jobs = [
        good,
        bad,
        *(job(1, 5, dependencies=tuple(own)) for own in waiting),
        job(1, 5, begin_s=9),
    ]
    run = schedule(jobs, 10, "easy")
    assert run.tables["jobs"]["start_s"][2:] == [100, 7, 40, 100, 40, None, 9]
    assert run.tables["refused_jobs"]["line"] == [8]


@pytest.mark.parametrize(
    ("allocation", "held"), [("thread", 3), ("core", 4), ("socket", 8), ("node", 16)]
)
def test_a_job_holds_whole_units(allocation, held):
    site = Site("site", [Node(16, sockets=2, threads=2)])
    run = schedule([job(0, 10, 3) for _ in range(6)], site, "fcfs", allocation=allocation)
    assert set(run.tables["jobs"]["cores"]) == {held}
    assert run.tables["jobs"]["start_s"].count(0) == 16 // held


@pytest.mark.parametrize(
    "asks", [{"memory_per_node": 6e9}, {"memory_per_core": 6e9}, {"gpus_per_node": 2}]
)
def test_memory_and_gpus_keep_jobs_apart(asks):
    jobs = [job(0, 10, asks=asks), job(0, 10, asks=asks), job(0, 10)]
    assert starts(jobs, Site.uniform(1, 8, 10e9, 3), "easy") == [0, 10, 0]


def fragmented(nodes):
    """At time 20, the nodes 0, 2, 3, 5, 6, 7, 9, 10 and 11 are free."""
    busy = [job(0, 100 if n in (1, 4, 8) else 10, asks={"only_nodes": f"n{n}"}) for n in range(12)]
    return [*busy, job(20, 10, nodes, nodes=nodes)]


@pytest.mark.parametrize(
    ("placement", "size", "expected"),
    [
        ("linear", 3, [0, 2, 3]),
        ("contiguous", 2, [2, 3]),
        ("contiguous", 3, [5, 6, 7]),
        ("switches", 2, [0, 2]),
        ("switches", 3, [9, 10, 11]),
        ("groups", 5, [6, 7, 9, 10, 11]),
    ],
)
def test_placements(placement, size, expected):
    leaves = [(0, range(first, first + 3)) for first in range(0, 12, 3)]
    switches = [*leaves, (1, range(6)), (1, range(6, 12))]
    site = Site("site", [Node()] * 12, [f"n{n}" for n in range(12)], switches=switches)
    assert (
        sorted(nodes_of(schedule(fragmented(size), site, "fcfs", placement=placement), 12))
        == expected
    )


def test_random_placement_follows_the_seed():
    runs = [schedule([job(0, 1, 8)], 64, "fcfs", seed, placement="random") for seed in (1, 1, 2)]
    first, again, other = (nodes_of(run, 0) for run in runs)
    assert first == again != other
    assert first != sorted(first)


def mixed_site():
    small, large = Node(4, 2, 1, 8 * 10**9), Node(8, 2, 2, 32 * 10**9, 2, 5, frozenset({"big"}))
    partitions = {"all": Partition(range(12)), "few": Partition(range(6, 10), tier=2)}
    names = [f"n{n}" for n in range(12)]
    return Site(
        "site",
        [small] * 8 + [large] * 4,
        names,
        partitions,
        "all",
        [(0, range(5)), (0, range(5, 12))],
    )


def mixed_jobs(seed):
    draw = random.Random(seed)
    wishes = [{}, {}, {"memory_per_core": 3e9}, {"memory_per_node": 5e9}, {"gpus_per_node": 1}]
    wishes += [{"constraint": "big"}, {"exclusive": True}]
    jobs = []
    for _ in range(250):
        nodes, runtime = draw.choice([0, 1, 1, 2]), draw.randint(0, 2000)
        cores = nodes * draw.randint(1, 2) or draw.randint(1, 12)
        owner = f"u{draw.randrange(5)}", "a", draw.choice(["all", "all", "few"])
        limit = runtime + draw.choice([1, 100, 3000])
        jobs.append(
            job(
                draw.randint(0, 20000),
                runtime,
                cores,
                limit,
                nodes=nodes,
                owner=owner,
                asks=draw.choice(wishes),
            )
        )
    return jobs


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("policy", "params"),
    [*((policy, {}) for policy in POLICIES), ("slurm", {"reservations": "counts"})],
)
def test_no_resource_is_given_twice_and_no_reservation_is_broken(policy, params, seed):
    site, jobs = mixed_site(), mixed_jobs(seed)
    placement = ["linear", "contiguous", "random", "switches", "groups", "scattered"][seed]
    allocation = ["core", "thread", "socket"][seed % 3]
    run = schedule(jobs, site, policy, placement=placement, allocation=allocation, **params)
    rows = records(run.tables["jobs"])
    assert run.metrics["jobs_completed"] + run.metrics["jobs_refused"] == len(jobs)
    assert run.metrics["jobs_completed"] > 230
    assert run.metrics["mean_wait_s"] > 100

    changes = defaultdict(list)
    for share in records(run.tables["allocations"]):
        row, asked = rows[share["job"]], jobs[share["job"]]
        held = Counter(cores=share["cores"], memory=share["memory_bytes"], gpus=share["gpus"])
        assert held["gpus"] == asked.request.gpus_per_node
        assert held["memory"] >= (
            asked.request.memory_per_node or asked.request.memory_per_core or 0
        )
        for node in range(share["first_node"], share["first_node"] + share["nodes"]):
            assert node in site.partitions[asked.owner.partition].nodes
            assert not asked.request.constraint or node >= 8
            changes[node] += [(row["start_s"], 1, held), (row["end_s"], -1, held)]
    for node, own in changes.items():
        used = Counter()
        for _, sign, held in sorted(own, key=lambda change: change[:2]):
            used.update(held) if sign > 0 else used.subtract(held)
            assert all(used[name] <= getattr(site.nodes[node], name) for name in used)

    for row, asked in (
        (row, one) for row, one in zip(rows, jobs, strict=True) if row["start_s"] is not None
    ):
        assert row["start_s"] >= asked.submit_s
        assert row["runtime_s"] == asked.runtime_s
        assert row["cores"] >= asked.request.cores
        assert asked.request.nodes in (0, row["nodes"])
        assert row["reserved_s"] is None or row["start_s"] <= row["reserved_s"] + 1e-6
    assert any(row["reserved_s"] for row in rows) == (policy in ("easy", "conservative"))


def textbook_starts(jobs, free, backfills):
    """FCFS and EASY as Mu'alem and Feitelson describe them, with nothing but a count of nodes."""
    arrivals, queue, running, started = sorted(jobs, key=lambda one: one.submit_s), [], [], {}
    while arrivals or queue:
        now = min(
            [started[one] + one.runtime_s for one in running] + [a.submit_s for a in arrivals[:1]]
        )
        free += sum(one.request.cores for one in running if started[one] + one.runtime_s <= now)
        running = [one for one in running if started[one] + one.runtime_s > now]
        while arrivals and arrivals[0].submit_s <= now:
            queue.append(arrivals.pop(0))
        shadow = spare = None
        for one in list(queue):
            cores = one.request.cores
            is_short = shadow is None or now + one.limit_s <= shadow
            if cores <= free and (is_short or cores <= spare):
                spare = spare if is_short else spare - cores
                free, started[one] = free - cores, now
                running.append(queue.pop(queue.index(one)))
            elif not backfills:
                break
            elif shadow is None:
                ends = {other: started[other] + other.limit_s for other in running}
                freed = {
                    t: free + sum(o.request.cores for o in ends if ends[o] <= t)
                    for t in ends.values()
                }
                shadow = min(time for time in freed if freed[time] >= cores)
                spare = freed[shadow] - cores
    return [started[one] for one in jobs]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("policy", ["fcfs", "easy"])
def test_random_logs_get_the_textbook_schedule(policy, seed):
    draw = random.Random(seed)
    jobs = [
        job(
            10 * draw.randrange(1500),
            runtime,
            draw.choice([1, 2, 3, 8, 20, 32]),
            runtime * draw.randint(1, 4),
        )
        for runtime in (10 * draw.randint(1, 30) for _ in range(400))
    ]
    expected = textbook_starts(jobs, 32, policy == "easy")
    assert starts(jobs, 32, policy) == expected
    assert starts(jobs, Site.uniform(8, 4), policy, placement="random") == expected


NODES = "NodeName=n[1-{}] CPUs={}\nPartitionName=p Nodes=ALL Default=YES\n"
LIMITED = "AccountingStorageEnforce=limits,qos\n"
IN_QOS = ("u", "a", "", "q")


@pytest.mark.parametrize(
    ("policy", "params"),
    [
        ("easy", {}),
        ("conservative", {}),
        ("slurm", {"reservations": "nodes"}),
        ("slurm", {"reservations": "counts"}),
    ],
)
def test_small_jobs_do_not_starve_one_that_needs_a_part_of_a_shared_node(policy, params):
    running = [job(0, 864000), *(job(0, 500 * count) for count in range(1, 8))]
    jobs = [*running, job(1, 100, 4), *(job(2, 3600) for _ in range(30))]
    assert starts(jobs, Site.uniform(1, 8), policy, **params)[8] == 2000


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "slurm"])
def test_a_limit_on_nodes_counts_each_once_and_holds_for_the_real_allocation(policy):
    site = site_of(NODES.format(4, 8) + LIMITED, qos="Name|MaxTRESPU\nq|node=1\n")
    assert starts([job(0, 100, nodes=1, owner=IN_QOS) for _ in range(4)], site, policy) == [0] * 4
    jobs = [*(job(0, 1000, 6, nodes=1) for _ in range(4)), job(10, 100, 8, owner=IN_QOS)]
    table = schedule(jobs, site, policy).tables["jobs"]
    assert (table["start_s"][4], table["nodes"][4]) == (1000, 1)


def test_easy_keeps_a_limit_free_for_the_reserved_job():
    site = site_of(NODES.format(6, 1) + LIMITED, qos="Name|MaxTRESPU\nq|cpu=4\n")
    jobs = [job(0, 100, 4), job(1, 100, 4, owner=IN_QOS), job(2, 5000, owner=IN_QOS)]
    assert starts(jobs, site, "easy") == [0, 100, 200]


def test_easy_backfills_on_harmless_and_spare_nodes_together():
    site = site_of(NODES.format(5, 1) + "PartitionName=a Nodes=n[1-4]\n")
    named = job(0, 100, 2, asks={"only_nodes": "n[2-3]"})
    assert starts(
        [named, job(1, 100, 3, owner=("u", "a", "a")), job(2, 1000, 2)], site, "easy"
    ) == [0, 100, 2]


def test_a_job_takes_all_lighter_nodes_first():
    site = site_of(
        "NodeName=g[1-4] Weight=100\nNodeName=n[1-2]\nPartitionName=p Nodes=ALL Default=YES\n"
    )
    taken = nodes_of(schedule([job(0, 10, 3, nodes=3)], site, "slurm"), 0)
    assert sorted(site.names[node] for node in taken) == ["g1", "n1", "n2"]


def test_a_job_that_waits_for_named_nodes_holds_up_only_those():
    site = site_of(NODES.format(4, 1), "SchedulerType=sched/builtin")
    jobs = [
        job(0, 5000, asks={"only_nodes": "n1"}),
        job(10, 10, asks={"only_nodes": "n1"}),
        job(20, 10),
    ]
    assert starts(jobs, site, "slurm") == [0, 5000, 20]


def test_the_full_pass_keeps_its_rhythm_after_an_empty_queue():
    site = site_of(NODES.format(4, 1), "bf_interval=-1", "default_queue_depth=1")
    jobs = [job(0, 10), *(job(1000, 500) for _ in range(3))]
    assert starts(jobs, site, "slurm") == [0, 1000, 1020, 1020]


def test_a_linear_window_ends_after_the_last_running_job():
    jobs = [job(0, 3000, 2), job(0, 6000), job(1, 9000, 4), job(2, 9000, 3), job(4, 60)]
    assert starts(jobs, site_of(NODES.format(4, 1), "bf_window_linear=30"), "slurm") == [
        0,
        0,
        6000,
        15000,
        30,
    ]
