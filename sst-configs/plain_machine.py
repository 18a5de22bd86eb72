# SPDX-License-Identifier: BSD-3-Clause
"""A whole machine with two jobs, wired with nothing but SST's own Python module.

The second job starts when the first has ended, on the same nodes. Run it as: sst plain_machine.py
"""

# Needs: sst
import json
import os

import sst

components = {}


def add(name: str, element: str, **params: object) -> None:
    components[name] = sst.Component(name, "orrery." + element)
    texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in params.items()}
    components[name].addParams(texts)


def link(left: str, right: str, latency: str = "1us") -> None:
    ends = [(components[name], port, latency) for name, port in (left.split(), right.split())]
    sst.Link(f"{left} {right}".replace(" ", "_")).connect(*ends)


# docs/formats.md defines programs. A job may name a trace's folder in their place.
solver = "repeat 3\nkernel 0 0\nallreduce 0 0 0 0 65536\ncheckpoint 0 1000000\ndone\nend\n"
triad = {"kernel": "triad", "footprint": "64MB"}
nodes = [0, 1, 2, 3]
jobs = [
    {
        "name": "solver",
        "nodes": [0, 1],
        "programs": [solver],
        "kernels": [triad],
        "checkpoints": True,
    },
    {"name": "transpose", "nodes": nodes, "programs": ["alltoall 0 0 0 0 250000\nend\n"]},
]

add("network", "network", shape="1,2,1,3", packet_size="2KiB", traffic="none", sample_one_in=4)
add("batch", "batch", jobs=jobs)
add("nodes", "node", eager_limit="16KiB")
add("processors", "knl_processors", memory="flat")
for node in nodes:
    link(f"nodes nic{node}", f"network node{node}", "200ns")
link("nodes batch", "batch nodes0")
link("nodes processors", "processors nodes", "1ps")

add("io_nodes", "io_nodes")
add("client", "io_client")
add("storage", "io_storage")
add("scheduler", "io_scheduler", policy="fcfs", processors=len(nodes), processor_bandwidth="1GB/s")
sst.addSharedParams("file_system", {"bandwidth": "1.5GB/s"})
for name in ("storage", "scheduler"):
    components[name].addSharedParamSet("file_system")
link("io_nodes nic0", "network node5", "200ns")
link("io_nodes batch", "batch nodes1")
link("io_nodes storage", "storage server0")
link("client batch", "batch storage")
link("client nodes0", "nodes checkpoints")
link("client storage", "storage application0", "1ps")
link("client scheduler", "scheduler application0", "1ps")
link("scheduler storage", "storage scheduler", "1ps")

add("logs", "genz_logs")
add("server", "genz_server")
link("logs network", "network monitor", "1ps")
link("logs server", "server logs0")
link("server batch", "batch monitor")

headline = """A machine of 4 nodes and an I/O node
  solver: {job0_runtime_s} s, of which {job0_memory_s} s for memory and {job0_io_s} s for I/O
  transpose: {job1_runtime_s} s, after a wait of {job1_wait_s} s for its nodes"""
recorded = list(components)
add("recorder", "recorder", out=os.environ.get("ORRERY_OUT", "plain-machine"), headline=headline)
for index, name in enumerate(recorded):
    link(f"recorder component{index}", f"{name} recorder")
