# SPDX-License-Identifier: BSD-3-Clause
"""The periodic I/O paper's study: random sets of jobs on Intrepid or Mira, under every policy.

sst sst-configs/periodic_io_study.py -- --platform intrepid --sets 20 --policy best
"""

from orrery import Config, System, io_scheduler

config = Config(__doc__, timebase="1us")
config.section("jobs").add_argument(
    "--sets",
    type=int,
    default=100,
    metavar="N",
    help="The study draws this many sets of jobs. Default: 100.",
)
io_scheduler.add_compare_option(config)
io_scheduler.add_options(config, platform="mira", policy="persched")
options = config.parse()
if options.sets < 1 or options.platform == "jupiter":
    config.error("the study needs --sets of 1 or more, and --platform intrepid or mira")

system = System(options)
centre = io_scheduler.Centre(system, **io_scheduler.params_from(options))
rivals = io_scheduler.rivals_from(options.compare, centre.kinds)
for number in range(options.sets):
    jobs = io_scheduler.random_set(options.platform, options.seed, number)
    # The means are over many sets, so a short run of each is enough.
    centre.add_jobs(jobs, rivals, length=0.03, quiet=True)
system.headline += centre.study_headline()
system.run()
