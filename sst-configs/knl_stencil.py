# SPDX-License-Identifier: BSD-3-Clause
"""A stencil on KNL nodes. In flat DDR memory holds it back; in cache mode, the network does.

sst sst-configs/knl_stencil.py -- --memory flat --side 512 --node-model detailed
"""

from orrery import Config, System, machine, workload
from orrery.machine import Machine, MpiJob

config = Config(__doc__)
for name, default, meaning in (
    ("--ranks", 27, "The job has this many ranks, one on each node."),
    ("--side", 160, "Each rank's cube has this many points on a side."),
    ("--iterations", 2, "The stencil makes this many sweeps."),
):
    config.add_argument(
        name, type=int, default=default, metavar="N", help=f"{meaning} Default: {default}."
    )
machine.add_options(config, sections=("knl",), node_model="fast")
options = config.parse()

job = workload.skeleton(
    workload.skeletons.stencil, options.ranks, side=options.side, iterations=options.iterations
)
system = System(options)
system.headline += Machine(system, [MpiJob(job)], **machine.params_from(options)).headline()
system.run()
