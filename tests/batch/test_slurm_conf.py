# SPDX-License-Identifier: BSD-3-Clause
"""slurm.conf, topology.conf and the output of sacctmgr."""

import random
from pathlib import Path

import pytest

from batch.schedules import job, schedule, site_of
from orrery import inputs
from orrery.batch import constraints, hostlist
from orrery.batch.site import Memory, Node
from orrery.errors import InputError

MIB = 2**20
CONF = """\
# A comment
clustername=demo
SlurmctldHost=head(10.0.0.1)  # It has no bearing on the schedule.
PreemptType=preempt/none
SchedulerParameters==bf_window=2880,\\
bf_continue,defer
PriorityDecayHalfLife = 0-4
DefMemPerCPU=100
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=4000
NodeName=n[9-10] Feature="ib,old" State=UNKNOWN
NodeName=g[01-02] CPUs=8 Gres=gpu:a100:4(S:0-1),mps:400 Weight=7 MemSpecLimit=1000 Features=ib
NodeName=s1 CoreSpecCount=2
NodeSet=fast Feature=ib
PartitionName=DEFAULT MaxTime=1-0
PartitionName=main Nodes=ALL Default=YES
PartitionName=short Nodes=fast MaxTime=30 DefMemPerNode=500 TRESBillingWeights="CPU=2,Mem=0.5G"
"""


def test_a_whole_file():
    site = site_of(CONF)
    assert site.names == ["g01", "g02", "n9", "n10", "s1"]
    assert site.nodes[0] == Node(8, 2, 1, 3000 * MIB, 4, 7, frozenset({"ib"}), frozenset({"a100"}))
    assert site.nodes[2] == Node(16, 2, 2, 4000 * MIB, features=frozenset({"ib", "old"}))
    assert site.nodes[4].cores == 12
    main, short = site.partitions.values()
    assert (main.nodes, main.max_time_s, main.default_memory) == (
        [0, 1, 2, 3, 4],
        86400,
        Memory(None, 100 * MIB),
    )
    assert (short.nodes, short.max_time_s, short.default_memory) == (
        [0, 1, 2, 3],
        1800,
        Memory(500 * MIB),
    )
    assert short.billing == {"cores": 2, "memory": 0.5 / 2**30}
    assert site.params == {"placement": "contiguous", "allocation": "core", "counts_memory": True}
    given = {
        name: site.slurm_params[name] for name in ("bf_window", "defer", "priority_decay_half_life")
    }
    assert given == {"bf_window": "2880min", "defer": True, "priority_decay_half_life": "14400s"}
    assert inputs.warnings == []


@pytest.mark.parametrize(
    ("lines", "is_fair_tree"),
    [
        ("FairShareDampeningFactor=5", True),
        ("SelectType=select/cons_res", True),
        ("PriorityFlags=NO_FAIR_TREE", False),
        ("SelectType=select/cons_res FairShareDampeningFactor=5", False),
        ("SelectType=select/cons_res FairShareDampeningFactor=5 PriorityFlags=FAIR_TREE", True),
    ],
)
def test_which_fair_share_a_file_means(lines, is_fair_tree):
    assert site_of(CONF + lines).slurm_params["fair_tree"] == is_fair_tree


def test_includes_are_found_beside_the_file():
    Path("conf.d").mkdir()
    Path("conf.d/demo-nodes.conf").write_text("NodeName=x[1-3]\r\nDownNodes=x2 Reason=fan\r\n")
    site = site_of(CONF + "Include /etc/slurm/conf.d/%c-*.conf")
    assert site.names[-2:] == ["x1", "x3"]
    assert "1 node out of service" in inputs.warnings[0]


def test_changes_replace_and_add():
    changes = (
        "bf_window=60",
        "PartitionName=short MaxTime=5",
        "NodeName=x1",
        "NodeName=s1 State=DOWN",
    )
    site = site_of(CONF, *changes)
    assert (site.slurm_params["bf_window"], site.slurm_params["defer"]) == ("60min", True)
    assert (site.partitions["short"].max_time_s, len(site.partitions["short"].nodes)) == (300, 4)
    assert site.names[-2:] == ["n10", "x1"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("PreemptType=preempt/qos", "PreemptType=preempt/qos"),
        ("PriorityUsageResetPeriod=MONTHLY", "PriorityUsageResetPeriod=MONTHLY"),
        ("SchedulerParameters=bf_busy_nodes,bf_max_time=60", "bf_busy_nodes; bf_max_time=60"),
        ("SelectTypeParameters=CR_Core,CR_LLN", "CR_LLN"),
        ("PriorityFlags=DEPTH_OBLIVIOUS", "DEPTH_OBLIVIOUS"),
        ("TopologyPlugin=topology/block", "topology/block"),
        ("JobSubmitPlugins=lua", "JobSubmitPlugins=lua"),
        ("Licenses=abaqus:4", "Licenses"),
        ("SuspendTime=600", "SuspendTime"),
        ("PartitionName=p Nodes=s1 OverSubscribe=FORCE:4", "OverSubscribe=FORCE:4"),
        ("PartitionName=p Nodes=s1 MaxCPUsPerNode=4", "MaxCPUsPerNode=4"),
        ("PartitionName=p Nodes=s1 QOS=small", "give --qos"),
        ("PriorityWeightTRES=License/x=5", "license/x"),
        ("PriorityWeightQOS=5", "Without --qos"),
        ("TopologyPlugin=topology/tree", "There is no topology.conf"),
        ("Frobnicate=1", "unknown, and are not used: Frobnicate"),
    ],
)
def test_a_setting_that_is_not_modelled_is_named(line, named):
    site_of(CONF + line)
    (warning,) = inputs.warnings
    assert named in warning


@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        ("this is no setting", None, "line 17: 'this is no setting' is not of the form"),
        ("PriorityMaxAge=soon", None, "line 17: PriorityMaxAge is 'soon', but must be a time"),
        ("SchedulerParameters=bf_window=x", None, "line 17: bf_window is 'x'"),
        ("SelectType=select/other", None, "must be select/cons_tres or"),
        ("NodeName=s1", None, "line 17: s1 is defined twice"),
        ("NodeName=x[1-", None, "line 17: the brackets"),
        ("NodeName=x[1-999999999]", None, "over 1,000,000 nodes"),
        ("NodeName=x CPUs=0", None, "CPUs is '0'"),
        ("PartitionName=p Nodes=x", None, "line 17: no NodeName defines the node x"),
        ("Include absent.conf", None, "no absent.conf to include"),
        ("Include slurm.conf", None, "include each other"),
        ("", "PreemptMode=REQUEUE", "PreemptMode is not modelled"),
        ("", "MailProg=x", "has no effect"),
        ("", "PriorityWieghtAge=1", "no setting that Orrery knows"),
        ("", "PartitionName=shrot MaxTime=5", "no partition shrot"),
        ("PriorityType=priority/basic", "PriorityWeightAge=1", "has no effect"),
    ],
)
def test_a_mistake_is_refused_by_its_place(line, change, message):
    with pytest.raises(InputError, match=message):
        site_of(CONF + line, *filter(None, [change]))


def test_the_tree_of_switches():
    leaves = "SwitchName=a Nodes=g[01-02],gone\nSwitchName=b Nodes=n[9-10],s1 LinkSpeed=100\n"
    site = site_of(CONF, topology="SwitchName=top Switches=a,b\n" + leaves)
    assert site.switches == [(1, [0, 1, 2, 3, 4]), (0, [0, 1]), (0, [2, 3, 4])]
    assert (site.params["placement"], inputs.warnings) == ("switches", [])
    site_of(CONF, topology=leaves)
    assert "reaches all nodes" in inputs.warnings[0]
    for text, message in (
        ("SwitchName=a Switches=a", "loop"),
        ("SwitchName=a Switches=b", "the switch b"),
    ):
        with pytest.raises(InputError, match=f"line 1: .*{message}"):
            site_of(CONF, topology=text)


def test_the_database_names_what_is_not_modelled():
    qos = "Name|Priority|PreemptMode|Flags|UsageFactor|GrpTRES|MaxSubmitPU\n"
    qos += "low|5|cluster|NoReserve|0.500000|cpu=9,mem=1G|20\n"
    low = site_of(CONF + "AccountingStorageEnforce=limits", qos=qos).qos["low"]
    assert (low.usage_factor, low.limits) == (0.5, {("group", "cores"): 9})
    assert inputs.warnings[0].endswith("grptres of mem; maxsubmitpu; noreserve")


def test_host_lists_and_constraints():
    assert hostlist.expand("a,r[1-2]n[08-09,7]x") == [
        "a",
        *(f"r{r}n{n}x" for r in "12" for n in ("08", "09", "7")),
    ]
    met = [
        text
        for text in ("a", "c", "a&c", "c|a", "a,b", "c&(a|b)", "c&a|b", "[c|b]", "c*2&a")
        if constraints.is_met(text, {"a", "b"})
    ]
    assert met == ["a", "c|a", "a,b", "c&a|b", "[c|b]", "c*2&a"]
    for text in ("a&", "(a", "a)", "&", "a(b)"):
        with pytest.raises(InputError, match="not understood"):
            constraints.is_met(text, {"a"})


def test_damage_never_gives_a_traceback():
    draw, refused = random.Random(1), 0
    for trial in range(1500):
        place = draw.randrange(len(CONF))
        junk = draw.choice(["", "=", "\n", "-", "9" * 30, ".", "0", '"', " ", ":", "²", "[", ","])
        try:
            site = site_of(CONF[:place] + junk + CONF[place + draw.randrange(3) :])
            if trial % 50 == 0:
                schedule([job(0, 1)], site, "slurm")
        except InputError:
            refused += 1
    assert 100 < refused < 1400
