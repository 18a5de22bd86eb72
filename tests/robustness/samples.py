# SPDX-License-Identifier: BSD-3-Clause
"""A small sample for each reader of text, with a function that returns what was read."""

import shutil
from dataclasses import astuple, replace
from pathlib import Path

from orrery import machine_file
from orrery.batch.failure_log import read_failures
from orrery.batch.outage_table import read_outages
from orrery.dragonfly.matrix import read_matrix
from orrery.dragonfly.wiring import read_wiring
from orrery.gpu_node import outputs as nccl_outputs
from orrery.gpu_node.layer_table import read_layers
from orrery.gpu_node.topology import read_topology
from orrery.io_scheduler import read_jobs
from orrery.knl_memory.lstopo import read_lstopo
from orrery.llm import read_config
from orrery.mpi.outputs import read_output
from orrery.slurm.accounts import read_associations, read_qos
from orrery.slurm.conf import SlurmConf
from orrery.slurm.logs import read_log
from orrery.slurm.topology import read_switches
from orrery.surrogate.measured import read_measurements
from orrery.workload import Trace
from orrery.workload.graphs.goal import import_goal
from orrery.workload.placement import from_file


def jobs(path):
    return [(job.compute_s, job.volume_bytes, job.processors) for job in read_jobs(path)]


def layers(path):
    return [(layer.flop, layer.activations, layer.parameters) for layer in read_layers(path)]


def placement(path):
    return from_file([Trace("job", 2)], set(range(2000)), f"file:{path}")


def schedule(path):
    shutil.rmtree("schedule", ignore_errors=True)
    return list(import_goal(path, Path("schedule")).operations())


def outages(path):
    return [(one.part, one.name, one.start, one.duration) for one in read_outages(path)]


def log(path):
    found = read_log(path)
    return found.unix_start, found.nodes, found.cores, [facts_of(job) for job in found.jobs]


def facts_of(job):
    """What the log says of a job, without the line on which it stands."""
    after = [(one.other.name, *one[1:]) for one in job.dependencies]
    return astuple(replace(job, line=0, dependencies=after))


#: For each reader of tables: a sample, and what it holds.
TABLES = {
    "wiring": (
        lambda path: read_wiring(path)["links"],
        "from,to,count\n0,1,1\n0,2,2\n1,3,1\n2,3,1\n",
        "0-1 0-2 0-2 1-3 2-3",
    ),
    "matrix": (
        lambda path: read_matrix(path, 16),
        "source,destination,weight\n0,8,1.5\n3,4,1250.25\n",
        "0 8 1.5;3 4 1250.25",
    ),
    "measured times": (
        lambda path: [dict(series.times) for series in read_output(str(path))],
        "op,nodes,bytes,time_s\npingpong,2,64,1.5\nbcast,1250,8,1250.25\n",
        [{64: 1.5}, {8: 1250.25}],
    ),
    "times of NCCL": (
        lambda path: [dict(series.times) for series in nccl_outputs.read_output(str(path))],
        "op,nodes,gpus,bytes,time_s\nallreduce,2,8,64,1.5\nalltoall,1250,4,8,1250.25\n",
        [{64: 1.5}, {8: 1250.25}],
    ),
    "samples of a surrogate": (
        lambda path: read_measurements(path, {"nodes": ["2", "4"]}, "runtime_s"),
        "nodes,time_s\n2,1250.25\n4,700\n1250,1.5\n",
        [({"nodes": "2"}, 1250.25), ({"nodes": "4"}, 700), ({"nodes": "1250"}, 1.5)],
    ),
    "outages": (
        outages,
        "part,name,start_s,duration_s\nnode,7,1.5,1250.25\nlink,0-1,1250.5,3\n",
        [("node", "7", 1.5, 1250.25), ("link", "0-1", 1250.5, 3)],
    ),
    "failures": (
        lambda path: read_failures(path).failures,
        "node,start_s,duration_min\n7,1.5,1250.25\n9,1250.5,3\n",
        [("7", 1.5, 75016.5), ("9", 1250.5, 1430.5)],
    ),
    "placement": (placement, "rank,node\n1,5\n0,1250\n", [[1250, 5]]),
    "layers": (
        layers,
        "name,flop,activations,parameters\nconv,7547472,1250,34\nfc,8,10,40\n",
        [(7547472, 1250, 34), (8, 10, 40)],
    ),
    "jobs": (
        jobs,
        "name,compute,volume,processors\nclimate,1250.25,1.5,1250\nfusion,300,400,128\n",
        [(1250.25, 1.5e9, 1250), (300, 4e11, 128)],
    ),
}
OTHERS = {
    "benchmark output": (
        lambda path: read_output(str(path)),
        "# Benchmarking PingPong\n# #processes = 2\n#bytes #repetitions t[usec] Mbytes/sec\n"
        "8 1000 1.25 6.40\n# OSU MPI Latency Test v7.2\n# Size Latency (us)\n64 1.50\n",
    ),
    "nccl-tests": (
        lambda path: nccl_outputs.read_output(str(path)),
        "# nThread 1 nGpus 2\n# Rank 0 Pid 1 on a device 0\n# Rank 1 Pid 1 on a device 1\n"
        "# size count type redop time algbw busbw error time algbw busbw error\n"
        "1048576 262144 float sum 59.46 17.63 17.63 0e+00 60.17 17.43 17.43 0e+00\n",
    ),
    "config.json": (
        read_config,
        '{"model_type": "llama",\n"hidden_size": 64, "intermediate_size": 96, "vocab_size": 500,\n'
        '"num_attention_heads": 4, "num_hidden_layers": 2, "tie_word_embeddings": true}\n',
    ),
    "machine": (
        lambda path: machine_file.load(Path(path).absolute()).parts,
        'base = "dgx1"\n[network]\nnic_latency = "1.5us"\n[gpu_node]\nnvlinks = [[0, 1, 2]]\n',
    ),
    "GOAL schedule": (
        schedule,
        "num_ranks 2 // A ping-pong.\nrank 0 {\na: calc 100 cpu 1\nb: send 8b to 1 tag 3 nic 0\n"
        "b requires a\nc: recv 8b from -1 tag -1\nc irequires b\n}\n/* The\nanswer. */\n"
        "rank 1 {\na: recv 8b from 0 tag 3\nb: send 8b to 0\nb requires a\n}\n",
    ),
    "square matrix": (lambda path: read_matrix(path, 3), ",0,1,2\n0,0,1,2\n1,1,0,0\n2,4,0.5,0\n"),
    "link dump": (
        read_wiring,
        "a0(0:0:0) green -> b0(0:0:1)\na1(0:0:0) ptile -> processor\n"
        "b0(0:0:1) green -> a0(0:0:0)\nb1(0:0:1) ptile -> processor\n",
    ),
    "GPU topology": (
        read_topology,
        "\tGPU0\tGPU1\tGPU2\tNIC0\tCPU Affinity\nGPU0\t X \tNV2\tSYS\tPIX\t0-9\n"
        "GPU1\tNV2\t X \tSYS\tPXB\t0-9\nGPU2\tSYS\tSYS\t X \tSYS\t10-19\n"
        "NIC0\tPIX\tPXB\tSYS\t X \n",
    ),
    "lstopo": (
        read_lstopo,
        '<topology><object type="NUMANode" cpuset="0x3" local_memory="8192"/>\n'
        '<object type="MemCache" cache_size="4096"/><object type="L2Cache" depth="2" '
        'cache_size="1024" cache_associativity="4">\n'
        '<object type="Core"><object type="PU"/></object></object></topology>\n',
    ),
    "dated failures": (
        lambda path: read_failures(path).failures,
        "System,Nodes,Node,Prob Started,Prob Fixed\n2,49,n[1-2],6/21/2005 10:54,6/21/2005 11:00\n"
        "2,49,n7,2005-07-01T08:00:00+02:00,\n",
    ),
    "events of failures": (
        lambda path: read_failures(path).failures,
        '[{"node_id": "a", "event_time": 1.5, "event_type": "fault_start"},\n'
        '{"node_id": "a", "event_time": 2, "event_type": "fault_end"}]\n',
    ),
    "SWF": (
        log,
        "; MaxProcs: 64\n; UnixStartTime: 843480031\n"
        "1 0 5 100 4 -1 900 4 600 1000 1 3 2 7 -1 -1 -1 -1\n"
        "2 30 8 0 -1 -1 -1 16 60 -1 5 4 2 -1 -1 -1 1 10\n",
    ),
    "sacct": (
        log,
        "JobID|User|Submit|Start|Elapsed|Timelimit|State|NNodes|NCPUS|NTasks|ReqMem|MaxRSS|"
        "AllocTRES|SubmitLine\n"
        "7|ada|2026-01-05T10:00:00|2026-01-05T10:01:00|00:20:01|1-00:00:00|COMPLETED|2|8||2800Mc||"
        "cpu=8,gres/gpu=2,node=2|sbatch -N 2-4 --nice=5 -C ib a.sh\n"
        "7.0||2026-01-05T10:01:00|2026-01-05T10:01:00|00:20:00||COMPLETED|2|8|4||1.5G||\n"
        "8_1|bo|2026-01-05T10:02:00|None|00:00:00|30:00|CANCELLED by 5|1|1||4G|||"
        "sbatch -d afterok:7+5 --gpus=1 --mem=4G -x n[1-2] b.sh\n",
    ),
    "slurm.conf": (
        lambda path: SlurmConf(path).site(),
        "ClusterName=a\nSelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory\n"
        "SchedulerParameters=bf_window=2880,bf_interval=30,default_queue_depth=50\n"
        "PriorityType=priority/multifactor\nPriorityWeightAge=100\nPriorityMaxAge=7-0\n"
        "PriorityWeightTRES=CPU=10,Mem=2\nNodeName=DEFAULT Sockets=2 CoresPerSocket=4\n"
        "NodeName=n[1-4] RealMemory=8000 Gres=gpu:a100:2 Feature=ib CpuSpecList=0 # Racks.\n"
        "PartitionName=all Nodes=n[1-4] Default=YES MaxTime=1-00:00:00 DefMemPerCPU=500\n",
    ),
    "topology.conf": (
        lambda path: read_switches(Path(path), {"n1": 0, "n2": 1, "n3": 2}),
        "SwitchName=s0 Nodes=n[1-2]\nSwitchName=s1 Nodes=n3\nSwitchName=top Switches=s[0-1]\n",
    ),
    "QOS": (
        lambda path: read_qos(Path(path)),
        "Name|Priority|Flags|UsageFactor|GrpTRES|MaxWall|MaxJobsPU\n"
        "normal|0||1.000000|||\nhigh|100|DenyOnLimit|2.000000|cpu=64,node=4|1-00:00:00|3\n",
    ),
    "associations": (
        lambda path: read_associations(Path(path), "a"),
        "Cluster|Account|User|ParentName|Share|MaxJobs|GrpTRES\n"
        "a|root|||1||\na|physics||root|40||cpu=64\na|physics|ada||parent|3|\n",
    ),
}
SAMPLES = {name: entry[:2] for name, entry in {**TABLES, **OTHERS}.items()}


def saved(text):
    path = Path("mes données.csv")
    path.unlink(missing_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode(errors="surrogateescape"))
    return path
