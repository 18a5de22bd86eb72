# SPDX-License-Identifier: BSD-3-Clause
"""OP2's Airfoil on an unstructured mesh: by default 2.88 million cells on one P100.

sst sst-configs/airfoil.py -- --colouring global --machine selene --gpus 16
"""

from orrery import Config, System, machine, params
from orrery.applications import Airfoil

config = Config(__doc__)
config.add_parameters("airfoil", params.declared("airfoil"), "the application")
machine.add_options(config, "dgx1", [], network_model="flow")
options = config.parse()

system = System(options)
job = Airfoil(options)
cluster = machine.Machine(system, [job], **machine.params_from(options))
system.headline += job.headline() + cluster.headline()
system.run()
