# SPDX-License-Identifier: BSD-3-Clause
"""NCAST: every rank sends one large message to rank 42, and the monitor says where they wait.

This is a study of the monitor itself, so the times include its cost. The paper's run, on a
network the size of Edison:

sst sst-configs/ncast.py -- --ranks 4096 --size 4MB --sample-one-in 100
"""

from orrery import Config, System, dragonfly, genz_monitor, workload

config = Config(__doc__)
config.add_argument(
    "--ranks", type=int, default=128, metavar="N", help="The job has this many ranks. Default: 128."
)
config.add_argument("--size", default="4MB", help="Each message has this size. Default: 4MB.")
config.add_argument(
    "--root",
    type=int,
    metavar="RANK",
    help="This rank receives all messages. Default: 42, or the last rank of a smaller job.",
)
config.add_argument(
    "--receive",
    choices=["in-turn", "at-once"],
    default="in-turn",
    help="The root posts one receive after another, or all at once. Default: in-turn.",
)
genz_monitor.add_options(config, sample_one_in=10, sample_cost="1us", acknowledge="on")
workload.add_options(config)
options = config.parse()

if options.ranks < 3:
    options.refuse("three ranks or more", "receive")
job = workload.skeleton(
    workload.skeletons.ncast,
    options.ranks,
    size=options.size,
    root=min(42, options.ranks - 1) if options.root is None else options.root,
    at_once=options.receive == "at-once",
)
system = System(options)
network = dragonfly.Network(system, **workload.network_params(options, [job]))
ranks = workload.Workload(system, network, [job], **workload.params_from(options))
monitor = genz_monitor.Monitor(system, network, ranks, **genz_monitor.params_from(options))
system.headline += ranks.headline() + monitor.headline()
system.run()
