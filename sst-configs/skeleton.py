# SPDX-License-Identifier: BSD-3-Clause
"""Runs a built-in pattern of MPI calls, or three of them as separate jobs, and says what slows it.

sst sst-configs/skeleton.py -- --skeleton mix --ranks 300 --placement random --random-slow-links 1
"""

from orrery import Config, System, dragonfly, genz_monitor, resilience, workload
from orrery.workload.skeletons import BY_NAME, MIX

config = Config(__doc__)
config.add_argument(
    "--skeleton",
    choices=[*BY_NAME, "mix"],
    default="halo",
    help="The ranks run this pattern. A mix is a job each of broadcast, halo and all-to-all. "
    "Default: halo.",
)
config.add_argument(
    "--ranks",
    type=int,
    default=64,
    metavar="N",
    help="The jobs have this many ranks in all. Default: 64.",
)
config.add_argument(
    "--size",
    help="The pattern's messages have this size. Default: 64KiB for a face of halo, 16KiB for a "
    "block of all-to-all, 8KiB for a block of fft, 800B for a cell of nine-point, and else 1MB.",
)
config.add_argument(
    "--iterations",
    type=int,
    default=4,
    metavar="N",
    help="The pattern is repeated this often. Default: 4.",
)
config.add_argument(
    "--compute",
    default="100us",
    metavar="TIME",
    help="A rank computes this long before each exchange. Default: 100us.",
)
genz_monitor.add_options(config, sample_one_in=10)
workload.add_options(config)
resilience.add_options(config)
options = config.parse()

mains = list(MIX.values()) if options.skeleton == "mix" else [BY_NAME[options.skeleton]]
if options.skeleton == "mix" and options.ranks < len(mains):
    config.error(f"--ranks is {options.ranks}, but a mix needs {len(mains)} or more")
arguments = {"iterations": options.iterations, "compute": options.compute}
if options.size is not None:
    arguments["size"] = options.size
jobs = [
    workload.skeleton(main, (options.ranks + index) // len(mains), **arguments)
    for index, main in enumerate(mains)
]
system = System(options)
network = dragonfly.Network(system, **workload.network_params(options, jobs))
ranks = workload.Workload(system, network, jobs, **workload.params_from(options))
monitor = genz_monitor.Monitor(system, network, ranks, **genz_monitor.params_from(options))
system.headline += ranks.headline() + monitor.headline()
system.run()
