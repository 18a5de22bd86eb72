# SPDX-License-Identifier: BSD-3-Clause
"""Data-parallel training on one node: by default AlexNet on 1, 2, 4 and 8 GPUs of a DGX-1.

sst sst-configs/gpu_training.py -- --network resnet/16 --batch 32 --node gx8 --overlap on
"""

from orrery import Config, System, gpu_node

DRIVER = "gpu_trainer"

config = Config(__doc__)
gpu_node.add_training_options(config, DRIVER)
gpu_node.add_options(config)
gpu_node.add_library_options(config)
options = config.parse()
layers = gpu_node.layers_from(options)

system = System(options)
node = gpu_node.Node(system, gpu_node.machine_from(options, DRIVER))
node.train(layers=layers, **gpu_node.params_from(options, DRIVER))
system.headline += [
    f"{node.title}: {options.network or options.layers} on {{gpu_count}} GPU(s) with "
    f"{options.library}, {options.scaling} scaling",
    "{unless gpu_out_of_memory}  {gpu_samples_per_s} samples/s, with iterations of {time_s} s",
    "  Intensity {gpu_intensity} activations per parameter, {gpu_intensity_per_gpu} on each GPU",
]
system.run()
