# SPDX-License-Identifier: BSD-3-Clause
"""Quantum ESPRESSO's PWscf: by default a surface of 112 gold atoms on 4 GPUs of a DGX-1.

sst sst-configs/pwscf.py -- --machine piz-daint --input ta2o5 --gpus 104 --pools 26
"""

from orrery import Config, System, machine, params
from orrery.applications import Pwscf

config = Config(__doc__)
config.add_parameters("pwscf", params.declared("pwscf"), "the application")
machine.add_options(config, "dgx1", [], network_model="flow")
options = config.parse()

system = System(options)
job = Pwscf(options)
cluster = machine.Machine(system, [job], **machine.params_from(options))
system.headline += job.headline() + cluster.headline()
system.run()
