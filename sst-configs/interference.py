# SPDX-License-Identifier: BSD-3-Clause
"""A halo job beside jobs that checkpoint, and a bystander: how much is it slowed, and by whom?

By default the checkpoints are megabytes, so that the monitor can follow their packets. For real
sizes, give --network-model flow.

sst sst-configs/interference.py -- --placement linear --routing min --policy persched --priority on
"""

from orrery import Config, System, machine, workload
from orrery.machine import Machine, MpiJob
from orrery.workload.skeletons import all_to_all, checkpointing, halo

config = Config(__doc__)
config.add_argument(
    "--ranks",
    type=int,
    default=27,
    metavar="N",
    help="The halo job has this many ranks. Default: 27.",
)
config.add_argument(
    "--iterations",
    type=int,
    default=16,
    metavar="N",
    help="The halo job and the bystander make this many iterations. Default: 16.",
)
config.add_argument(
    "--face-size",
    default="64KiB",
    help="Each message of the halo job has this size. Default: 64KiB.",
)
config.add_argument(
    "--compute",
    default="100us",
    metavar="TIME",
    help="The halo job and the bystander compute this long in each iteration. Default: 100us.",
)
config.add_argument(
    "--writers",
    type=int,
    default=2,
    metavar="N",
    help="This many jobs write checkpoints. Default: 2.",
)
config.add_argument(
    "--writer-ranks",
    type=int,
    default=16,
    metavar="N",
    help="Each job that writes checkpoints has this many ranks. Default: 16.",
)
config.add_argument(
    "--checkpoint-size",
    default="1MB",
    help="Each rank writes this much in a checkpoint. Default: 1MB.",
)
config.add_argument(
    "--checkpoints",
    type=int,
    default=2,
    metavar="N",
    help="Each job that writes checkpoints writes this many. Default: 2.",
)
config.add_argument(
    "--priority",
    choices=["on", "off"],
    default="off",
    help="With on, the halo job has a traffic class that goes before the others. Default: off.",
)
machine.add_options(
    config,
    sections=("storage", "monitor"),
    placement="random",
    io_nodes=4,
    sample_one_in=4,
    blame="on",
)
options = config.parse()
if options.writers < 0:
    config.error(f"--writers is {options.writers}, but must be 0 or more")
if options.writers == 0:
    options.refuse("--writers of 1 or more", "writer_ranks", "checkpoint_size", "checkpoints")
if options.priority == "on":
    options.refuse("--priority off", "class_shares", "class_arbitration")
    options.class_shares, options.class_arbitration = "1,1", "priority"
# With --class-shares 3,1, halo has the first share and all others the second.
rest = 0 if options.class_shares.strip().isdigit() else 1

writer = workload.skeleton(
    checkpointing,
    options.writer_ranks,
    size=options.checkpoint_size,
    iterations=options.checkpoints,
    compute="200us",
)
steps = {"iterations": options.iterations, "compute": options.compute}
bystander = workload.skeleton(all_to_all, 8, size="4KiB", **steps)
jobs = [
    MpiJob(
        workload.skeleton(halo, options.ranks, size=options.face_size, **steps), also_alone=True
    ),
    MpiJob(bystander, name="bystander", traffic_class=rest),
    *(MpiJob(writer, name=f"writer{n + 1}", traffic_class=rest) for n in range(options.writers)),
]
system = System(options)
system.headline += Machine(system, jobs, **machine.params_from(options)).headline()
system.run()
