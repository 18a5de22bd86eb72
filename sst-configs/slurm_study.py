# SPDX-License-Identifier: BSD-3-Clause
"""What one change to Slurm does to a month of jobs: the studies of Simakov et al. (PMBS 2017).

sst sst-configs/slurm_study.py -- --study sharing

By default the nodes are those of their cluster Rush. Its log is not public, so the jobs are a
generated mix with its totals. With --log and --slurm-conf the study is of your own cluster.
"""

from orrery import Config, System, slurm
from orrery.batch import Queue, change, mixes
from orrery.errors import InputError
from orrery.slurm.options import RUSH_CONF

#: Each study has its setting, a new value or a factor on the old, and what the paper found.
STUDIES: dict[str, tuple[str, str | float, str]] = {
    "sharing": ("SelectType", "select/linear", "without node sharing, the jobs take 45% longer"),
    "backfill": ("bf_max_job_user", "10", "with 10 in place of 20, the makespan grows by 0.1%"),
    "fair-share": ("PriorityWeightFairshare", 1.2, "20% more moves a user's waits by up to 5%"),
}

config = Config(__doc__, timebase="1ns")
study = config.add_mutually_exclusive_group()
study.add_argument(
    "--study",
    choices=list(STUDIES),
    default="backfill",
    help="Repeat this study of the paper. Default: backfill.",
)
study.add_argument(
    "--change",
    metavar="NAME=VALUE",
    help="Compare the schedules before and after this change to slurm.conf.",
)
slurm.add_options(config)
options = config.parse()
is_rush = not options.slurm_conf
options.slurm_conf = options.slurm_conf or str(RUSH_CONF)

before = slurm.conf_from(options)
assert before
setting, in_paper = options.change, ""
if not setting:
    name, value, in_paper = STUDIES[options.study]
    if isinstance(value, float):
        if not (old := before.text_of(name) or "").isdecimal():
            raise InputError(f"--study {options.study} needs a {name} in {options.slurm_conf}")
        value = f"{value * int(old):.0f}"
    setting = f"{name}={value}"
after = slurm.conf_from(options, setting)
log = slurm.log_from(options, before.cluster) or mixes.RUSH.log(options.seed)
system, baseline = System(options), System(options)
Queue(baseline, log, slurm.site_from(options, before, log), **slurm.params_from(options))
queue = Queue(system, log, slurm.site_from(options, after, log), **slurm.params_from(options))

was = before.text_of(setting.partition("=")[0])
system.headline.append(f"The change is {setting}" + (f", in place of {was}" if was else ""))
change.compare_with(system, baseline)
first, *rest = queue.headline()
system.headline += [f"With the change, {first}", *rest]
if not options.log:
    system.headline.append("The jobs are generated, with Rush's totals; give your own with --log.")
    if in_paper:
        system.headline.append(f"Simakov et al. found that {in_paper}.")
elif is_rush:
    system.warn("Your jobs ran on the nodes of the cluster Rush; give your own with --slurm-conf.")
system.run()
