# SPDX-License-Identifier: BSD-3-Clause
"""A log of jobs under a batch scheduler: the waits, the makespan and the use of the machine.

sst sst-configs/batch.py -- --log sacct.txt --slurm-conf slurm.conf --slurm-set bf_window=2880
sst sst-configs/batch.py -- --log KTH-SP2.swf.gz --nodes 100 --policy easy
"""

from orrery import Config, System, resilience, slurm
from orrery.batch import Queue

config = Config(__doc__, timebase="1ns")
config.add_machine_options()
slurm.add_options(config)
slurm.add_mix_options(config, jobs=2000, days=7)
resilience.add_options(config, network=False)
options = config.parse()
system = System(options)

if options.slurm_conf:
    options.refuse("a run without --slurm-conf, which gives the nodes", "machine", "set")
elif options.hardware:
    for part in ("node", "network", "batch"):
        system.note_part(part, options.hardware.part(part))
elif not options.log and options.nodes is None:
    options.nodes = 128
log, site = slurm.log_and_site(system, options)

queue = Queue(
    system, log, site, failures=resilience.failures_from(options), **slurm.params_from(options)
)
system.headline += queue.headline()
system.run()
