# SPDX-License-Identifier: BSD-3-Clause
"""Strong scaling of an explicit 3-D stencil code, which swaps halos in each Runge-Kutta stage.

sst sst-configs/stencil.py -- --machine archer --nodes 8 --ranks-per-node 24 --grid-edge 512
"""

from orrery import Config, System, dragonfly, workload
from orrery.workload.skeletons import runge_kutta

config = Config(__doc__)
config.add_argument(
    "--nodes", type=int, default=8, metavar="N", help="The job has this many nodes. Default: 8."
)
config.add_argument(
    "--grid-edge", type=int, default=128, metavar="N", help="The grid has N^3 cells. Default: 128."
)
config.add_argument(
    "--cell-time",
    default="100ns",
    metavar="TIME",
    help="A rank computes this long for one cell in one stage. Default: 100ns.",
)
config.add_argument(
    "--halo-depth",
    type=int,
    default=2,
    metavar="N",
    help="A halo is this many cells deep. Default: 2.",
)
config.add_argument(
    "--fields", type=int, default=1, metavar="N", help="A halo cell has N doubles. Default: 1."
)
config.add_argument(
    "--stages",
    type=int,
    default=3,
    metavar="N",
    help="A time step has this many stages. Default: 3.",
)
config.add_argument(
    "--iterations",
    type=int,
    default=1,
    metavar="N",
    help="The run has this many time steps. Default: 1.",
)
workload.add_options(config)
options = config.parse()

for name in (
    "nodes",
    "ranks_per_node",
    "grid_edge",
    "halo_depth",
    "fields",
    "stages",
    "iterations",
):
    if getattr(options, name) < 1:
        config.error(
            f"--{name.replace('_', '-')} is {getattr(options, name)}, but must be 1 or more"
        )
job = workload.skeleton(
    runge_kutta,
    options.nodes * options.ranks_per_node,
    edge=options.grid_edge,
    cell_time=options.cell_time,
    depth=options.halo_depth,
    fields=options.fields,
    stages=options.stages * options.iterations,
)
system = System(options)
network = dragonfly.Network(system, **workload.network_params(options, [job]))
ranks = workload.Workload(system, network, [job], **workload.params_from(options))
system.headline += ranks.headline()
system.run()
