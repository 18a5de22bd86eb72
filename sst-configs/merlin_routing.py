# SPDX-License-Identifier: BSD-3-Clause
"""Our routing in Merlin's routers, under Merlin's traffic: each group sends to the next.

sst sst-configs/merlin_routing.py -- --routing min
"""
# Needs: merlin

from orrery import Config, dragonfly
from orrery.adapters.merlin_monitor import watch
from orrery.dragonfly.options import refuse_unused
from orrery.options import tolerated
from orrery.sst_graph import sst_module

config = Config(__doc__)
dragonfly.add_options(config, ["topology", "routing", "faults"], shape="2,4,2,9")
config.add_argument("--shift", type=int, default=8, metavar="N", help="In nodes. Default: 8.")
config.add_argument("--offered-load", type=float, default=0.25, metavar="X", help="Default: 0.25.")
options = config.parse()
params = {k: v for k, v in dragonfly.params_from(options).items() if k not in tolerated()}
refuse_unused(options, params)

from orrery.adapters.merlin_routing import RoutedDragonfly  # noqa: E402 (--help needs no SST)

base, endpoints, interfaces, targets = (
    sst_module(f"sst.merlin.{name}") for name in ("base", "endpoint", "interface", "targetgen")
)

topology = RoutedDragonfly(link_latency="10ns", seed=options.seed, **params)
buffers = {"link_bw": "64GB/s", "input_buf_size": "4KiB", "output_buf_size": "4KiB"}
topology.router.addParams({**buffers, "xbar_bw": "128GB/s", "flit_size": "64B", "num_vns": 1})

job = endpoints.OfferedLoadJob(0, topology.getNumNodes())
job.addParams({"offered_load": options.offered_load, "message_size": "64B", "link_bw": "64GB/s"})
job.addParams({"warmup_time": "1us", "collect_time": "1us"})
job.pattern = targets.ShiftTarget()
job.pattern.shift = options.shift
job.network_interface = interfaces.LinkControl()
job.network_interface.addParams(buffers)

system = base.System()
system.setTopology(topology)
system.allocateNodes(job, "linear")
watch(system, options, log_size="64KB")  # Optional: it gives a run directory and a report.
system.build()
