# SPDX-License-Identifier: BSD-3-Clause
"""One family's work in a machine whose other nodes are idle, beside the same work stand-alone.

The I/O is the first set of the PerSched paper, with times and volumes divided by 50,000 so that
each packet can be simulated.

sst sst-configs/one_family.py -- --family io --policy persched
"""

from dataclasses import replace

from orrery import (
    Config,
    System,
    dragonfly,
    genz_monitor,
    gpu_node,
    io_scheduler,
    knl_memory,
    machine,
    workload,
)
from orrery.gpu_node.cluster import Training
from orrery.io_scheduler.jobs import JUPITER_SCALE
from orrery.machine import Machine, MpiJob
from orrery.textfiles import readable
from orrery.units import readable_time
from orrery.workload.skeletons import checkpointing, halo

IO_SHRINK = 50_000
PROCESSORS_PER_NODE = 64
TITLES = {
    "runtime_s": "Run time",
    "paths_complete": "Monitored paths",
    "sys_efficiency": "SysEfficiency",
    "dilation": "Dilation",
}

config = Config(__doc__)
config.add_argument(
    "--family",
    choices=["network", "knl", "gpu", "io"],
    default="network",
    help="This family runs. The network comes with its monitor. Default: network.",
)
config.add_argument(
    "--kernel", default="triad", help="The family knl runs this kernel. Default: triad."
)
config.add_argument(
    "--instances",
    type=int,
    default=6,
    metavar="N",
    help="Each job of the family io writes this often. Default: 6.",
)
machine.add_options(config, shape="2,4,2,9", gpu_nodes=4, io_nodes=4, sample_one_in=10)
options = config.parse()
if options.instances < 1:
    config.error(f"--instances is {options.instances}, but must be 1 or more")
params = machine.params_from(options)
for family, names in {"network": params["monitor"], "knl": ["kernel"], "io": ["instances"]}.items():
    if options.family != family:
        options.refuse(f"--family {family}", *names)
alone = System(options)
jobs: list[machine.Job]

if options.family == "network":
    trace = workload.skeleton(halo, 16)
    network = dragonfly.Network(alone, **params["network"], traffic="none")
    ranks = workload.Workload(alone, network, [trace])
    genz_monitor.Monitor(alone, network, ranks, **params["monitor"])
    jobs = [MpiJob(trace, placement=range(16))]
    pairs = {"runtime_s": "runtime_s"}
    pairs |= {} if network.has_flows else {"paths_complete": "paths_complete"}
elif options.family == "knl":
    knl_memory.Node(alone, kernel=options.kernel, **params["knl"])
    jobs = [MpiJob(workload.skeleton(lambda world: world.kernel(options.kernel), 1), name="kernel")]
    pairs = {"runtime_s": "kernel_time_s"}
elif options.family == "gpu":
    layers = gpu_node.network_named("alexnet")
    node = gpu_node.Node(alone, gpu_node.machine_of(params["preset"]))
    node.train(layers=layers, curve=False)
    jobs = [Training(network=layers, nodes=1)]
    pairs = {"runtime_s": "time_s"}
else:
    paper = [job.scaled(JUPITER_SCALE) for job in io_scheduler.paper_set(1)]
    shrunk = [
        replace(
            job,
            compute_s=job.compute_s / IO_SHRINK,
            volume_bytes=round(job.volume_bytes / IO_SHRINK),
            processors=job.processors / PROCESSORS_PER_NODE,
            instances=options.instances,
        )
        for job in paper
    ]
    params["storage"] |= {"processors": 10, "processor_bandwidth": "0.64GB/s"}
    params["storage"]["bandwidth"] = options.storage_bandwidth or "3GB/s"
    io_scheduler.Centre(alone, **params["storage"]).add_jobs(shrunk)
    jobs = [
        MpiJob(
            workload.skeleton(
                checkpointing,
                1,
                size=job.volume_bytes,
                iterations=job.instances,
                compute=job.compute_s,
            ),
            name=job.name,
            io={"compute": f"{job.compute_s}s", "volume": f"{job.volume_bytes}B"},
        )
        for job in shrunk
    ]
    pairs = {"sys_efficiency": "sys_efficiency", "dilation": "dilation"}

theirs = machine.metrics_of(alone)
system = System(options)
if options.family != "network":
    params["monitor"] = None
Machine(system, jobs, **params)
system.facts["stand_alone"] = {ours: theirs[name] for ours, name in pairs.items()}
system.headline.append(f"The family {options.family}, in a machine and stand-alone")
for name, value in system.facts["stand_alone"].items():
    unit, text = (" s", readable_time(value)) if name.endswith("_s") else ("", readable(value))
    system.headline.append(
        f"  {TITLES[name]:<16}{{{name}}}{unit} in the machine, {text} stand-alone"
    )
system.run()
