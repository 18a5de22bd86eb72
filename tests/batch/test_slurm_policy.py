# SPDX-License-Identifier: BSD-3-Clause
"""Slurm's passes, priorities and limits, each on a case that is worked out from its manual."""

import pytest

from batch.schedules import job, nodes_of, schedule, site_of, starts

CONF = """\
NodeName=n[1-4] CPUs=1 RealMemory=1000
PartitionName=main Nodes=ALL Default=YES
"""
ONE_NODE = CONF.replace("n[1-4]", "n1")


def order(jobs, site):
    """The order in which the jobs start, while a first one has kept them all waiting."""
    times = starts([job(0, 1000, len(site.nodes)), *jobs], site, "slurm")[1:]
    return sorted(range(len(jobs)), key=times.__getitem__)


def blocked():
    return [job(0, 3600, 3), job(10, 600, 4), job(100, 7200, 1), job(101, 600, 1)]


@pytest.mark.parametrize("reservations", ["nodes", "counts"])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        # The pass at 100 s finds nothing, and the next may run 30 s later.
        ("bf_interval=30", [0, 3600, 4200, 130]),
        ("bf_interval=300", [0, 3600, 4200, 300]),
        ("SchedulerType=sched/builtin", [0, 3600, 4200, 4200]),
        ("bf_interval=-1", [0, 3600, 4200, 4200]),
        ("bf_max_job_test=2", [0, 3600, 4200, 4200]),
        ("bf_max_job_user=2", [0, 3600, 4200, 4200]),
        # The second job's start lies beyond the window, so it has no reservation.
        ("bf_window=30", [0, 7300, 100, 3600]),
    ],
)
def test_the_backfill_pass_and_its_limits(change, expected, reservations):
    found = starts(blocked(), site_of(CONF, change), "slurm", reservations=reservations)
    assert found == expected


def test_main_passes_keep_their_distance():
    jobs = [job(time, 100) for time in (0, 1, 2, 10)]
    assert starts(jobs, site_of(CONF, "bf_interval=-1"), "slurm") == [0, 3, 3, 10]
    assert starts(jobs, site_of(CONF, "bf_interval=-1", "batch_sched_delay=20"), "slurm") == [
        0,
        20,
        20,
        20,
    ]


def test_the_seed_moves_the_timers():
    site = site_of(CONF, "bf_interval=-1", "default_queue_depth=1")
    jobs = [job(0, 100, 4), job(1, 500), job(1, 500)]
    assert starts(jobs, site, "slurm", seed=2) == [0, 100, 143]


def test_a_shallow_main_pass_leaves_the_rest_to_the_full_one():
    site = site_of(CONF, "bf_interval=-1", "default_queue_depth=1")
    times = starts([job(0, 100, 4), *(job(1, 500) for _ in range(3))], site, "slurm")
    assert times == [0, 100, 120, 120]


@pytest.mark.parametrize(
    ("change", "end"),
    [("KillWait=30", 660), ("OverTimeLimit=5", 960), ("OverTimeLimit=UNLIMITED", 5000)],
)
def test_a_job_is_killed_a_while_after_its_limit(change, end):
    assert (
        schedule([job(0, 5000, limit=600)], site_of(CONF, change), "slurm").metrics["makespan_s"]
        == end
    )


def test_size_and_age_and_nice():
    def jobs():
        return [job(1, 100, 3), job(500, 100, 4)]

    assert order(jobs(), site_of(CONF)) == [0, 1]
    assert order(jobs(), site_of(CONF, "PriorityWeightJobSize=1000")) == [1, 0]
    assert order(jobs(), site_of(CONF, "PriorityWeightJobSize=1000", "PriorityFavorSmall=YES")) == [
        0,
        1,
    ]
    # The size is worth 125 more, and 499 s of age are worth 139 or 69.
    weights = "PriorityWeightJobSize=1000", "PriorityWeightAge=1000"
    assert order(jobs(), site_of(CONF, *weights, "PriorityMaxAge=60")) == [0, 1]
    assert order(jobs(), site_of(CONF, *weights, "PriorityMaxAge=120")) == [1, 0]
    nice = [job(1, 100, 4, asks={"nice": 10}), job(2, 100, 4)]
    assert order(nice, site_of(CONF, "PriorityWeightJobSize=1000")) == [1, 0]


def test_partitions_by_tier_and_by_factor():
    def jobs():
        return [job(1, 100, owner=("u", "a", "main")), job(2, 100, owner=("u", "a", "other"))]

    other = ONE_NODE + "PartitionName=other Nodes=n1 "
    assert order(jobs(), site_of(other + "PriorityTier=2")) == [1, 0]
    assert order(jobs(), site_of(other + "PriorityJobFactor=2")) == [0, 1]
    assert order(jobs(), site_of(other + "PriorityJobFactor=2", "PriorityWeightPartition=100")) == [
        1,
        0,
    ]


@pytest.mark.parametrize("flags", ["", "PriorityFlags=NO_FAIR_TREE"])
@pytest.mark.parametrize(("half_life", "first"), [("7-0", "light"), ("60", "heavy")])
def test_fair_share_favours_who_has_used_less_and_forgets(half_life, first, flags):
    site = site_of(
        ONE_NODE + flags, "PriorityWeightFairshare=10000", f"PriorityDecayHalfLife={half_life}"
    )
    past = [job(0, 36000, owner=("heavy", "a")), job(80000, 3600, owner=("light", "a"))]
    rivals = [job(80001, 100, owner=(user, "a")) for user in ("heavy", "light")]
    heavy, light = starts(past + rivals, site, "slurm")[2:]
    assert ("heavy" if heavy < light else "light") == first


def test_fair_tree_ranks_accounts_before_users_and_follows_their_shares():
    def first(shares):
        text = f"Account|User|ParentName|Share\na||root|{shares}\nb||root|1\n"
        site = site_of(ONE_NODE, "PriorityWeightFairshare=10000", associations=text)
        past = [job(0, 3000, owner=("busy", "a")), job(1, 1000, owner=("modest", "b"))]
        rivals = [job(3500, 100, owner=owner) for owner in (("new", "a"), ("modest", "b"))]
        new, modest = starts(past + rivals, site, "slurm")[2:]
        return "new" if new < modest else "modest"

    assert (first(1), first(10)) == ("modest", "new")


def test_a_qos_gives_priority_and_limits():
    qos = "Name|Priority|MaxJobsPU|MaxWall|MaxTRES\nnormal|0|||\nhigh|10|1|01:00:00|node=2\n"
    site = site_of(CONF + "AccountingStorageEnforce=limits,qos\nPriorityWeightQOS=100", qos=qos)
    usual, high = ("u", "a", "", "normal"), ("u", "a", "", "high")
    assert order([job(1, 100, 4, owner=usual), job(2, 100, 2, owner=high)], site) == [1, 0]
    jobs = [job(0, 100, owner=high), job(0, 100, owner=high), job(0, 100, owner=("v", *high[1:]))]
    run = schedule([*jobs, job(0, 4000, owner=high), job(0, 100, 3, owner=high)], site, "slurm")
    assert run.tables["jobs"]["start_s"] == [0, 100, 0, None, None]
    late, large = run.tables["refused_jobs"]["reason"]
    assert "time limit" in late
    assert "3 nodes, but a job may have 2" in large


def test_the_limit_of_an_account_counts_all_below_it():
    text = "Account|User|ParentName|GrpTRES\nscience||root|cpu=2\na||science|\nb||science|\n"
    site = site_of(CONF + "AccountingStorageEnforce=safe", associations=text)
    jobs = [job(0, 100, owner=("u", account)) for account in "abac"]
    assert starts(jobs, site, "slurm") == [0, 0, 100, 0]
    assert starts(jobs, site_of(CONF, associations=text), "slurm") == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("setting", "asked", "reason"),
    [
        ("MaxTime=10", {}, "time limit is over the 600 s"),
        ("MaxNodes=1", {}, "MaxNodes is 1"),
        ("MinNodes=3", {}, "MinNodes is 3"),
        ("State=DOWN", {}, "is not up"),
        ("AllowAccounts=b", {}, "does not allow the account a"),
        ("DenyQos=low", {}, "does not allow the qos low"),
        ("MaxMemPerNode=100", {"memory_per_node": 2e8}, "MaxMemPerNode"),
        ("Hidden=NO", {"memory_per_node": 2e9}, "1907 MiB a node"),
        ("Hidden=NO", {"constraint": "gpu"}, "its wish 'gpu'"),
        ("Hidden=NO", {"gpus_per_node": 1}, "1 GPU a node"),
    ],
)
def test_a_partition_refuses_by_cause(setting, asked, reason):
    site = site_of(f"{CONF}PartitionName=strict Nodes=ALL {setting}")
    jobs = [job(0, 700, 2, nodes=2, owner=("u", "a", "strict", "low"), asks=asked), job(0, 10)]
    run = schedule(jobs, site, "slurm")
    assert reason in run.tables["refused_jobs"]["reason"][0]
    assert run.metrics["jobs_completed"] == 1


def test_features_weights_and_types_of_gpu_choose_the_nodes():
    site = site_of(
        "NodeName=a1 Weight=9 Features=x\nNodeName=b1 Features=x,y Gres=gpu:v100:1\n"
        "NodeName=c1 Weight=5 Features=z Gres=gpu:a100:1\nPartitionName=p Nodes=ALL Default=YES"
    )
    wishes = [
        {},
        {"constraint": "(x&y)|z", "excluded_nodes": "b1"},
        {"gpus_per_node": 1, "gpu_type": "a100"},
        {"only_nodes": "a1"},
    ]
    run = schedule([job(100 * n, 10, asks=asks) for n, asks in enumerate(wishes)], site, "slurm")
    assert [nodes_of(run, n) for n in range(4)] == [[1], [2], [2], [0]]


@pytest.mark.parametrize(
    ("change", "at_once"),
    [
        ("DefMemPerCPU=1000", 4),
        ("DefMemPerCPU=3000", 2),
        ("DefMemPerCPU=3000 SelectTypeParameters=CR_Core", 4),
        ("DefMemPerNode=3000 MaxMemPerCPU=1000", 1),
        ("SelectTypeParameters=CR_Socket", 2),
        ("SelectType=select/linear", 1),
        ("PartitionName=p OverSubscribe=EXCLUSIVE", 1),
    ],
)
def test_how_many_serial_jobs_share_a_node(change, at_once):
    conf = (
        "NodeName=n Sockets=2 CoresPerSocket=2 RealMemory=6000\nPartitionName=p Nodes=n Default=YES"
    )
    jobs = [job(0, 100, nodes=1) for _ in range(4)]
    assert starts(jobs, site_of(conf, change), "slurm").count(0) == at_once
