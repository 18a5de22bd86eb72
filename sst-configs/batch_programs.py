# SPDX-License-Identifier: BSD-3-Clause
"""A queue of jobs that run programs, so that placement and the file system set their run times.

sst sst-configs/batch_programs.py -- --placement groups --set storage.policy=fcfs
sst sst-configs/batch_programs.py -- --nodes 2048 --jobs 300 --days 1

The function `program` is the rule that maps a logged job to a program. Copy it and write your own.
"""

from orrery import Config, System, resilience, slurm, workload
from orrery.batch import LoggedJob
from orrery.machine import MpiJob, QueuedMachine
from orrery.workload.skeleton import Communicator, bytes_of
from orrery.workload.skeletons import exchange_faces

config = Config(__doc__)
config.add_machine_options("cori")
config.add_parameters("network", ["network_model"], "machine", network_model="flow")
slurm.add_options(config)
slurm.add_mix_options(config, jobs=80, days=1)
programs = config.section("the programs")
for name, size, meaning in (
    ("--face-size", "200GB", "A node sends this much to each neighbour in a step"),
    ("--checkpoint-size", "32GB", "A node writes this much after each step"),
):
    programs.add_argument(name, default=size, metavar="SIZE", help=f"{meaning}. Default: {size}.")
resilience.add_options(config)
options = config.parse()

STEP_S = 3600
COMPUTE_SHARE = 0.8


def solver(world: Communicator, steps: int, compute_s: float) -> None:
    """One exchange stands for all those between two checkpoints."""
    with world.repeat(steps):
        world.compute(compute_s)
        exchange_faces(world, bytes_of(options.face_size))
        world.checkpoint(options.checkpoint_size)


def program(job: LoggedJob, nodes: int) -> MpiJob | None:
    """Short and single-node jobs take their logged times. The others checkpoint about hourly."""
    steps = round(job.runtime_s / STEP_S)
    if nodes == 1 or steps == 0:
        return None
    compute_s = COMPUTE_SHARE * job.runtime_s / steps
    return MpiJob(workload.skeleton(solver, nodes, steps=steps, compute_s=compute_s))


if not (options.log or options.slurm_conf or options.nodes is not None):
    options.nodes = 64
system = System(options)
log, site = slurm.log_and_site(system, options)
if not options.log and len(site.nodes) < 8:
    config.error(
        "generated jobs have up to a quarter of the nodes, and a job on one node runs no program; "
        "give 8 or more nodes, or your own jobs with --log"
    )

queue, network = slurm.params_from(options), {"network_model": options.network_model}
system.headline += QueuedMachine(
    system,
    log,
    site,
    program,
    queue=queue,
    network=network,
    failures=resilience.failures_from(options),
).headline()
system.run()
