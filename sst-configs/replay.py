# SPDX-License-Identifier: BSD-3-Clause
"""Replays a recorded MPI program or a trace of another tool, and says what slows it.

orrery record --out mine -- mpirun -n 8 ./app
sst sst-configs/replay.py -- --trace mine --sample-one-in 10
"""

from orrery import Config, System, dragonfly, genz_monitor, resilience, workload

config = Config(__doc__)
config.add_argument(
    "--trace",
    action="append",
    metavar="PATH",
    help="This trace is replayed. It can be a trace's folder, an OTF2 archive, a Darshan log with "
    "DXT, a .goal file, the folder or prefix of Chakra's .et files, or heat or farm, which come "
    "with Orrery. Give several to run them at once. Default: heat.",
)
genz_monitor.add_options(config, sample_one_in=10)
workload.add_options(config)
resilience.add_options(config)
options = config.parse()

system = System(options)
jobs = [workload.open_trace(path, system) for path in options.trace or ["heat"]]
workload.use_all_gpus(options, jobs)
network = dragonfly.Network(system, **workload.network_params(options, jobs))
ranks = workload.Workload(system, network, jobs, **workload.params_from(options))
monitor = genz_monitor.Monitor(system, network, ranks, **genz_monitor.params_from(options))
system.headline += ranks.headline() + monitor.headline()
system.run()
