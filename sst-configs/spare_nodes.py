# SPDX-License-Identifier: BSD-3-Clause
"""What a replaced node does to a 5-point stencil on a torus, under 0-D, 1-D and 2-D sliding.

sst sst-configs/spare_nodes.py -- --rows 12 --columns 12 --fail 5,8 --fail 7,9 --sliding 1d
"""

from orrery import Config, System
from orrery.resilience.sliding import METHODS, Stencil

config = Config(__doc__)
config.add_machine_options("k")
config.add_parameters("network", ["network_model"], "machine", network_model="flow")
add = config.section("the stencil").add_argument
add(
    "--rows",
    type=int,
    default=12,
    metavar="N",
    help="The grid has this many rows, each with a spare. Default: 12.",
)
add("--columns", type=int, default=12, metavar="N", help="A row has this many ranks. Default: 12.")
add("--size", default="4MiB", help="A rank sends this much to each neighbour. Default: 4MiB.")
add(
    "--fail",
    action="append",
    metavar="ROW,COLUMN",
    help="This node fails. Rows and columns count from 0, and the option may recur. Default: "
    "the node two thirds of the way along the middle row.",
)
add(
    "--sliding",
    type=str.lower,
    choices=METHODS,
    default="1d",
    help="The metrics and the report describe this way of sliding. Default: 1d.",
)
options = config.parse()

system = System(options)
failed = options.fail or [f"{options.rows // 2},{2 * options.columns // 3}"]
assert options.hardware
stencil = Stencil(
    options.hardware, options.rows, options.columns, options.size, failed, options.network_model
)
stencil.compare(system, options.sliding)
system.run()
