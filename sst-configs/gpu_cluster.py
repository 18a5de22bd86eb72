# SPDX-License-Identifier: BSD-3-Clause
"""Data-parallel training on a cluster: by default AlexNet on 1, 2, 4 and 8 DGX-1 nodes.

sst sst-configs/gpu_cluster.py -- --network resnet/1 --batch 512 --nodes 64
"""

from orrery import Config, System, gpu_node, machine
from orrery.gpu_node.cluster import DRIVER, Training

config = Config(__doc__)
gpu_node.add_training_options(config, DRIVER, batch=2048, curve="on")
cluster = config.section("across nodes")
cluster.add_argument(
    "--nodes",
    type=int,
    default=8,
    metavar="N",
    help="The largest run has this many nodes. Default: 8.",
)
cluster.add_argument(
    "--nics",
    type=int,
    metavar="N",
    help="Each node uses this many NICs. Default: those of the machine file, or else 1.",
)
config.add_parameters(
    DRIVER, ["iterations", "gpudirect", "network_rings", "network_slice"], "across nodes"
)
gpu_node.add_options(config)
gpu_node.add_library_options(config)
# InfiniBand has packets of 4 KiB. These cost less to simulate: see docs/gpu_node.md.
machine.add_options(config, "dgx1", ["monitor"], packet_size="32KiB", buffer="128KiB")
options = config.parse()
if options.nodes == 1:
    options.refuse("2 or more nodes", "nics", "placement")

params = gpu_node.params_from(options, DRIVER) | {"print_table": True}
job = Training(
    network=gpu_node.layers_from(options),
    name=options.network or options.layers,
    nodes=options.nodes,
    nics=options.nics,
    library=params.pop("library", None),
    params=params,
)
system = System(options)
node = gpu_node.machine_from(options, DRIVER)
settings = machine.params_from(options)
if not (options.sample_one_in or options.sample_only or options.marking_routers):
    settings["monitor"] = None
elif options.nodes == 1:
    options.refuse("2 or more nodes", *settings["monitor"])
machine.Machine(system, [job], **settings, gpu=node)
system.headline += [
    f"{options.nodes} x {node.caption}: {job.name} on {{gpu_count}} GPU(s), "
    f"{options.scaling} scaling, in packets of {options.packet_size}",
    "{unless gpu_out_of_memory}  {gpu_samples_per_s} samples/s, with iterations of {time_s} s",
]
system.run()
