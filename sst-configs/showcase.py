# SPDX-License-Identifier: BSD-3-Clause
"""A machine at real sizes, as flows: two jobs write 1.5 TB beside a stencil and a job on GPUs.

machine.py is its counterpart in packets, at small sizes and with the monitor.

sst sst-configs/showcase.py -- --placement linear --policy none
"""

from orrery import Config, System, machine, workload
from orrery.machine import Machine, MpiJob
from orrery.workload import Communicator
from orrery.workload.skeletons import checkpointing, exchange_faces


def stencil(world: Communicator, side: int) -> None:
    """In each step a node sweeps its cube 20 times, and then swaps faces that are 20 cells deep."""
    with world.repeat(60):
        world.kernel("stencil", passes=20, footprint=f"{16 * side**3}B")
        exchange_faces(world, 20 * 8 * side**2)
        world.allreduce(8)


def solver(world: Communicator) -> None:
    with world.repeat(30):
        world.gpu_kernel(flop=8e12, size="100GB")
        world.allreduce("1MB")


config = Config(__doc__)
machine.add_options(
    config,
    sections=("knl", "storage"),
    network_model="flow",
    congestion_control="backpressure",
    placement="random",
    io_nodes=12,
    node_model="fast",
    policy="hybrid",
)
options = config.parse()

climate = workload.skeleton(checkpointing, 48, size="8GB", compute="3s", iterations=3)
fusion = workload.skeleton(checkpointing, 16, size="12GB", compute="10s", iterations=2)
jobs = [
    MpiJob(workload.skeleton(stencil, 27, side=640), also_alone=True),
    MpiJob(climate, name="climate"),
    MpiJob(fusion, name="fusion"),
    MpiJob(workload.skeleton(solver, 16), ranks_per_node=8),
]
system = System(options)
system.headline += Machine(system, jobs, **machine.params_from(options)).headline()
system.run()
