# SPDX-License-Identifier: BSD-3-Clause
"""Copies within one node of GPUs: by default 64 MiB between every pair of a DGX-1.

sst sst-configs/gpu_copy.py -- --source 0 --destination 5 --route relay --min-size 4KiB
"""

from orrery import Config, System, gpu_node

DRIVER = "gpu_copy_test"
NAMES = "size min_size source destination matrix both_ways route staging_size relay_size"

config = Config(__doc__)
config.add_parameters(DRIVER, NAMES.split(), "the copies")
gpu_node.add_options(config)
options = config.parse()

system = System(options)
node = gpu_node.Node(system, gpu_node.machine_from(options, DRIVER))
node.time_copies(**gpu_node.params_from(options, DRIVER))
system.headline += [f"{node.title}: copies of {options.size}"]
system.run()
