# SPDX-License-Identifier: BSD-3-Clause
"""The monitor on one of Merlin's own networks: random traffic, and a job that swamps one node.

sst sst-configs/merlin_monitor.py -- --topology fattree --sample-one-in 5
"""
# Needs: merlin

from orrery import Config
from orrery.adapters.merlin_monitor import watch
from orrery.sst_graph import sst_module

config = Config(__doc__)
config.add_argument("--topology", choices=["dragonfly", "torus", "fattree"], default="dragonfly")
config.add_argument("--sample-one-in", default=10, metavar="N", help="Packets. Default: 10.")
options = config.parse()

base, topologies, endpoints, interfaces, targets = (
    sst_module(f"sst.merlin.{name}")
    for name in ("base", "topology", "endpoint", "interface", "targetgen")
)

if options.topology == "dragonfly":
    topology = topologies.topoDragonFly()
    topology.addParams({"hosts_per_router": 2, "routers_per_group": 4, "num_groups": 4})
    topology.addParams({"intergroup_links": 2, "algorithm": "ugal"})
elif options.topology == "torus":
    topology = topologies.topoTorus()
    topology.addParams({"shape": "4x4", "width": "1x1", "local_ports": 2})
else:
    topology = topologies.topoFatTree()
    topology.shape = "4,4:8"
buffers = {"link_bw": "4GB/s", "input_buf_size": "2KiB", "output_buf_size": "2KiB"}
topology.link_latency = "20ns"
topology.router.addParams({**buffers, "xbar_bw": "6GB/s", "flit_size": "32B", "num_vns": 1})

incast = endpoints.IncastJob(0, 8)
incast.addParams({"target_nids": [0], "packets_to_send": 60, "packet_size": "256B"})
noise = endpoints.OfferedLoadJob(1, 24)
noise.addParams({"offered_load": 0.1, "message_size": "256B", "link_bw": "4GB/s"})
noise.pattern = targets.UniformTarget()

system = base.System()
system.setTopology(topology)
for job in (incast, noise):
    job.network_interface = interfaces.LinkControl()
    job.network_interface.addParams(buffers)
    system.allocateNodes(job, "random", options.seed)

watch(system, options)  # All that a study has to add.
system.build()
