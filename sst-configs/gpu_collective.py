# SPDX-License-Identifier: BSD-3-Clause
"""A collective of NCCL on one node or many: by default all-reduce on a DGX-1, from 8 B to 256 MiB.

sst sst-configs/gpu_collective.py -- --node gx8 --gpus 4 --op broadcast --size 64MiB
sst sst-configs/gpu_collective.py -- --machine h100-cluster --nodes 16 --size 1GiB
"""

from orrery import Config, System, gpu_node, machine

DRIVER = "gpu_collective_test"

config = Config(__doc__)
config.add_parameters(
    DRIVER, ["op", "size", "min_size", "root", "host_thread"], "the collective", size=None
)
config.section("across nodes").add_argument(
    "--nodes", type=int, default=1, metavar="N", help="The run uses this many nodes. Default: 1."
)
config.add_parameters(DRIVER, ["gpudirect", "network_rings"], "across nodes")
gpu_node.add_options(config)
gpu_node.add_library_options(config)
machine.add_options(config, "dgx1", [], network_model="flow")
options = config.parse()
if options.size is None:
    options.size, options.min_size = "256MiB", options.min_size or "8B"

system = System(options)
hardware = gpu_node.machine_from(options, DRIVER)
if options.nodes == 1:
    machine.refuse_options(options, "2 or more nodes")
    gpu_node.Node(system, hardware).time_collective(**gpu_node.params_from(options, DRIVER))
else:
    jobs = gpu_node.collective_jobs(options, hardware)
    machine.Machine(system, jobs, **machine.params_from(options), gpu=hardware)
system.headline += [
    f"{options.nodes} x " * (options.nodes > 1)
    + f"{hardware.caption}: {options.op} of {options.size} on {{gpu_count}} GPU(s) with "
    + options.library,
    "  Time {time_s} s, algorithm bandwidth {algbw_gb_s} GB/s, bus bandwidth {busbw_gb_s} GB/s",
]
if options.nodes > 1 and options.hardware:
    nics = len(hardware.wiring.nic_gpus) or options.hardware.value("node", "nics")
    system.headline.append(f"  Each node has {nics} NIC(s) of {options.host_bandwidth}")
system.run()
