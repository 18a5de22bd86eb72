# SPDX-License-Identifier: BSD-3-Clause
"""What failures cost a long job: its run time, and its best checkpoint interval and spares.

sst sst-configs/resilience.py -- --nodes 10000 --node-mtbf 10y --work 30d --checkpoint-time 10min
sst sst-configs/resilience.py -- --nodes 400 --failure-log faults.json --spares auto
sst sst-configs/resilience.py -- --nodes 512 --machine archer --checkpoint-size 32GB
"""

from orrery import Config, System, params
from orrery.batch.failure_options import add_log_options, log_from
from orrery.resilience.long_job import add_long_job, storage_times
from orrery.units import readable_time

OF_JOB = ("nodes", "work", "checkpoint_time", "restart_time", "interval", "spares", "trials")
OF_LAW = ("node_mtbf", "failure_shape", "repair_time")

config = Config(__doc__)
config.add_parameters("resilience", OF_JOB, "the job")
config.add_parameters("resilience", OF_LAW, "failures")
add_log_options(config, "failures")
config.add_machine_options("archer")
config.section("machine").add_argument(
    "--checkpoint-size",
    metavar="SIZE",
    help="Each node writes this much to the machine's storage. That gives the time of a "
    "checkpoint, and its reading is added to the restart time.",
)
options = config.parse()

system = System(options)
given = {name: getattr(options, name) for name in OF_JOB + OF_LAW}
if options.checkpoint_size and options.hardware:
    options.refuse("a run without --checkpoint-size", "checkpoint_time")
    job = params.read("resilience", {"nodes": options.nodes, "restart_time": options.restart_time})
    write_s, read_s = storage_times(system, options.hardware, job["nodes"], options.checkpoint_size)
    given |= {"checkpoint_time": f"{write_s}s", "restart_time": f"{job['restart_time'] + read_s}s"}
    writing, reading = readable_time(write_s), readable_time(read_s)
    system.headline.append(f"A checkpoint takes {writing} to write, and {reading} to read.")
else:
    options.refuse("--checkpoint-size", "machine", "set")
    system.machine = None
add_long_job(system, log_from(options), options.log_nodes, **given)
system.run()
