# SPDX-License-Identifier: BSD-3-Clause
"""A collective on one node of GPUs: by default all-reduce on a DGX-1, from 8 B to 256 MiB.

sst sst-configs/gpu_collective.py -- --node gx8 --gpus 4 --op broadcast --size 64MiB
"""

from orrery import Config, System, gpu_node

DRIVER = "gpu_collective_test"

config = Config(__doc__)
config.add_parameters(DRIVER, ["op", "size", "min_size", "root"], "the collective", size=None)
gpu_node.add_options(config)
gpu_node.add_library_options(config)
options = config.parse()
if options.size is None:
    options.size, options.min_size = "256MiB", options.min_size or "8B"

system = System(options)
node = gpu_node.Node(system, gpu_node.machine_from(options, DRIVER))
node.time_collective(**gpu_node.params_from(options, DRIVER))
system.headline += [
    f"{node.title}: {options.op} of {options.size} on {{gpu_count}} GPUs with {options.library}",
    "  Time {time_s} s, algorithm bandwidth {algbw_gb_s} GB/s, bus bandwidth {busbw_gb_s} GB/s",
]
system.run()
