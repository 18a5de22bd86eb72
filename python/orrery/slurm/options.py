# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of a config that runs a log of jobs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from orrery import params
from orrery.batch import Log, Site, mixes
from orrery.config import Parser
from orrery.errors import InputError
from orrery.machine.site import site_of
from orrery.options import Options
from orrery.slurm.accounts import ASSOCIATIONS_COMMAND, QOS_COMMAND
from orrery.slurm.conf import SlurmConf
from orrery.slurm.logs import read_log
from orrery.system import System

RUSH_CONF = Path(__file__).with_name("rush.conf")

_OF_NODES = ("nodes", "cores_per_node", "memory_per_node", "gpus_per_node")
_OF_BATCH = ("placement", "allocation", "reservations")


def add_log_options(parser: Parser, without_log: str) -> None:
    """``without_log`` is a sentence that says what happens by default."""
    add = parser.section("the log").add_argument
    add("--log", metavar="FILE", help=f"Read jobs from SWF or from a dump of sacct. {without_log}")
    add(
        "--cluster-name",
        metavar="NAME",
        help="Read this cluster's jobs. Default: that of slurm.conf.",
    )
    add(
        "--job-cores",
        choices=["allocated", "requested"],
        default="allocated",
        help="A job asks for the cores that it got, or for those that it asked for. Use requested "
        "to try node sharing on a log of whole nodes. Default: allocated.",
    )
    add(
        "--cancelled-jobs",
        choices=["wait", "drop"],
        help="Jobs that never ran wait in the queue until they were cancelled, or are left out. "
        "Default: wait for sacct, and drop for SWF.",
    )


def add_options(parser: Parser) -> None:
    """Add the options of the log, the nodes and the scheduler."""
    add_log_options(parser, "By default a mix is generated.")
    add = parser.section("the nodes").add_argument
    add("--slurm-conf", metavar="FILE", help="Take the nodes and the settings from slurm.conf.")
    add(
        "--topology-conf",
        metavar="FILE",
        help="Take the tree of switches from this file. Default: topology.conf beside slurm.conf.",
    )
    add(
        "--nodes",
        type=int,
        metavar="N",
        help="There are this many identical nodes. Default: the machine's, or SWF's MaxNodes.",
    )
    add(
        "--cores-per-node",
        type=int,
        metavar="N",
        help="A node has this many cores. Default: the machine's, or else 1.",
    )
    add(
        "--memory-per-node",
        metavar="SIZE",
        help="A node has this much memory for jobs. By default memory is not counted.",
    )
    add(
        "--gpus-per-node",
        type=int,
        metavar="N",
        help="A node has this many GPUs. Default: the machine's, or else GPUs are not counted.",
    )
    add = parser.section("the scheduler").add_argument
    declared = params.declared("batch")
    usual = {"policy": "slurm with Slurm's settings, and otherwise easy", "reservations": "auto"}
    usual |= dict.fromkeys(("placement", "allocation"), "that of slurm.conf, or else {}")
    for name, default in usual.items():
        meaning = f"{declared[name]['help']} Default: {default.format(declared[name]['default'])}."
        add(f"--{name}", type=str.lower, choices=declared[name]["choices"], help=meaning)
    add(
        "--slurm-set",
        action="append",
        metavar="NAME=VALUE",
        help="Change a setting, as in PriorityWeightAge=1000, bf_window=2880 or "
        "'PartitionName=debug MaxTime=30'. The option may recur.",
    )
    add("--qos", metavar="FILE", help=f"Take priorities and limits from: {QOS_COMMAND}")
    add(
        "--associations",
        metavar="FILE",
        help=f"Take shares and limits from: {ASSOCIATIONS_COMMAND}",
    )


def add_mix_options(parser: Parser, jobs: int, days: float) -> None:
    """Add the size of the mix that ``log_and_site`` generates, with these defaults."""
    add = parser.section("a generated mix").add_argument
    meaning = f"Without --log, this many jobs are generated. Default: {jobs}."
    add("--jobs", type=int, default=jobs, metavar="N", help=meaning)
    meaning = f"The generated jobs are submitted over this many days. Default: {days}."
    add("--days", type=float, default=days, metavar="X", help=meaning)


def log_and_site(system: System, options: Options) -> tuple[Log, Site]:
    """Returns the jobs and the cluster of the options. Without --log, the jobs are generated."""
    conf = conf_from(options)
    log = log_from(options, conf.cluster if conf else "")
    site = site_from(options, conf, log)
    if log:
        options.refuse("a run without --log", "jobs", "days")
        return log, site
    system.headline.append("These jobs are generated; give your own with --log.")
    return mixes.whole_nodes(site, options.jobs, options.days).log(options.seed), site


def log_from(options: Options, cluster: str = "") -> Log | None:
    if options.log is None:
        options.refuse("--log", "cluster_name", "job_cores", "cancelled_jobs")
        return None
    return read_log(
        options.log, options.job_cores, options.cancelled_jobs, options.cluster_name or cluster
    )


def conf_from(options: Options, *changes: str) -> SlurmConf | None:
    """Returns None if the options give nothing of Slurm's. ``changes`` follow the user's."""
    if not options.slurm_conf:
        options.refuse("--slurm-conf", "topology_conf")
    if not (
        options.slurm_conf or options.slurm_set or options.qos or options.associations or changes
    ):
        return None
    conf = SlurmConf(options.slurm_conf, [*(options.slurm_set or ()), *changes])
    conf.cluster = options.cluster_name or conf.cluster
    return conf


def site_from(options: Options, conf: SlurmConf | None, log: Log | None) -> Site:
    """The nodes are those of slurm.conf, or else of the machine, the options or the log."""
    base = None
    if options.slurm_conf:
        options.refuse("a run without --slurm-conf, which gives the nodes", *_OF_NODES)
    else:
        base = _identical_nodes(options, log)
    if conf is None and base:
        return base
    conf = conf or SlurmConf(options.slurm_conf)
    site = conf.site(base, options.topology_conf, options.qos, options.associations)
    if params_from(options)["policy"] != "slurm":
        conf.refuse_changes_of_policy()
    return site


def _identical_nodes(options: Options, log: Log | None) -> Site:
    nodes, cores = options.nodes, options.cores_per_node
    base = site_of(options.hardware, nodes, options.seed) if options.hardware else None
    if base:
        nodes, cores = len(base.nodes), base.nodes[0].cores if cores is None else cores
    elif nodes is None:
        if not (log and (log.nodes or log.cores)):
            raise InputError(
                "the log does not count its nodes; give --nodes, --slurm-conf or --machine"
            )
        # Cores that do not divide evenly among the nodes count as a node each.
        is_even = log.nodes and log.cores % log.nodes == 0
        cores = cores or (log.cores // log.nodes if is_even else 1) or 1
        nodes = log.cores // cores if log.cores else log.nodes
    size = params.param("--memory-per-node", "B", "", "", "1MB 500TB")
    memory = params.value_of(size, options.memory_per_node or "") or 0
    gpus = base.nodes[0].gpus if base and options.gpus_per_node is None else options.gpus_per_node
    site = Site.uniform(nodes, 1 if cores is None else cores, memory, gpus or 0)
    return replace(base, nodes=site.nodes) if base else site


def params_from(options: Options) -> dict[str, Any]:
    """Returns the arguments for ``Queue`` that the options stand for."""
    is_slurm = options.slurm_conf or options.slurm_set
    policy = options.policy or ("slurm" if is_slurm else "easy")
    return {"policy": policy, **{name: getattr(options, name) for name in _OF_BATCH}}
