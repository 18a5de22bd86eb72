# SPDX-License-Identifier: BSD-3-Clause
"""A run like GPCNeT's: a fifth of the nodes communicate, while the others keep up incasts.

The victims start once the incasts' first messages have drained, which by default is after 1 ms.
Each NIC has a rank. By default the nodes are LUMI's, and fill a Slingshot network of four groups.

sst sst-configs/congestion.py -- --congestion-control none
"""

from orrery import Config, System, machine, units, workload
from orrery.machine import Machine, MpiJob
from orrery.workload.congestion import VICTIMS, WIDEST_INCAST, check_overlap, incasts, warm_up_s

config = Config(__doc__)
config.add_argument(
    "--nodes",
    type=int,
    default=64,
    metavar="N",
    help="The run has this many nodes. Above 64, give --shape too, which may be auto. Default: 64.",
)
config.add_argument(
    "--victim",
    choices=list(VICTIMS),
    default="latency",
    help="The victims time a random ring of 8 B or of 128 KiB, or an all-reduce. Default: latency.",
)
config.add_argument(
    "--incasts",
    type=int,
    metavar="N",
    help="The nodes that are not victims form this many incasts. Default: one for 32 nodes.",
)
config.add_argument(
    "--duration",
    metavar="TIME",
    help="The incasts are killed after this long, and the victims must end before that. Default: "
    "2 ms after the victims start under backpressure, and otherwise 10 ms after.",
)
machine.add_options(config, "lumi", sections=(), placement="random", shape="slingshot:4:16:4")
options = config.parse()
assert options.hardware

victims = options.nodes // 5
if options.incasts is None:
    options.incasts = max(options.nodes // 32, 1)
if victims < 2 or not 1 <= 2 * options.incasts <= options.nodes - victims:
    config.error("--nodes must be at least 10, and --incasts from 1 to two fifths of --nodes")
each = int(options.hardware.value("node", "nics"))
senders = (options.nodes - victims) * each // options.incasts - 1
start = warm_up_s(senders, options.host_bandwidth)
if options.duration is None:
    options.duration = (
        f"{start * 1e3 + (2 if options.congestion_control == 'backpressure' else 10):g}ms"
    )
if (units.quantity(options.duration, "s") or 0) <= start:
    config.error(f"--duration must be a time above {start * 1e3:g}ms, when the victims start")
test = workload.skeleton(VICTIMS[options.victim], victims * each)
load = workload.skeleton(incasts, (options.nodes - victims) * each, count=options.incasts)
jobs = [
    MpiJob(test, each, name="victims", start=start, also_alone=True),
    MpiJob(load, each, time_limit=options.duration),
]
system = System(options)
system.headline += Machine(system, jobs, **machine.params_from(options)).headline()
system.headline += ["  Slowdown          a factor of {job0_slowdown} for the victims"]
if senders > WIDEST_INCAST and options.congestion_control == "backpressure":
    system.warn(
        f"An incast has {senders:,} senders, but the model of backpressure is known to hold only "
        f"up to {WIDEST_INCAST}. Do not take a slowdown of the victims for Slingshot's."
    )
system.summarize(check_overlap, dict)
system.run()
