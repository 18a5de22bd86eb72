# SPDX-License-Identifier: BSD-3-Clause
"""Seeded random programs, each with one planted cause or none, and what their findings must say.

orrery run tests/findings/planted.py --programs 270
"""

import argparse
import functools
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

from orrery import System, workload
from orrery.findings import experiments
from orrery.machine import Machine, MpiJob
from orrery.network.shapes import shape_for
from orrery.processes import usable_cores
from orrery.runs import records
from orrery.system import run_graph
from orrery.textfiles import markdown_table

KINDS = (*experiments.CURES, "none")
VICTIM = "victim"
#: Each has a preset, and changes to its network.
NETWORKS = [
    ("cori", {"shape": "2,4,2,9"}),
    ("cori", {"shape": "2,4,2,9", "routing": "min"}),
    ("cori", {"topology": "fat-tree", "shape": "auto"}),
    ("cori", {"topology": "torus", "shape": "auto"}),
    ("lumi", {"shape": "slingshot:5:8:8"}),
    ("leonardo", {"shape": "16,8,5:8,4"}),
]


def ring(world, size, step):
    request = world.irecv((world.rank - step) % world.size)
    world.send((world.rank + step) % world.size, size)
    world.wait(request)


def halo(world, size, step):
    peers = [(world.rank + offset) % world.size for offset in (1, -1, step, -step)]
    requests = [world.irecv(peer) for peer in peers]
    world.waitall(requests + [world.isend(peer, size) for peer in peers])


def exchange(world, size, step):
    world.sendrecv((world.rank + step) % world.size, size, (world.rank - step) % world.size)


def allreduce(world, size, _step):
    world.allreduce(size)


def broadcast(world, size, step):
    world.bcast(size, root=step)
    world.barrier()


def alltoall(world, size, _step):
    world.alltoall(max(size // 8, 8))


def gather(world, size, step):
    world.gather(max(size // 4, 8), root=step)
    world.barrier()


def chain(world, size, _step):
    """Each rank receives only after its own send has returned."""
    if world.rank + 1 < world.size:
        world.send(world.rank + 1, size)
    if world.rank > 0:
        world.recv(world.rank - 1)
    world.barrier()


def late_receiver(world, size, step):
    """The senders could compute while their receivers do."""
    peer = world.rank ^ 1
    if world.rank % 2 == 0:
        world.send(peer, size)
    world.compute(step * 1e-4)
    if world.rank % 2 == 1:
        world.recv(peer)
    world.barrier()


PATTERNS = (ring, halo, exchange, allreduce, broadcast, alltoall, gather)


@dataclass
class Case:
    """The seed decides the kind of cause, the program and the machine."""

    seed: int
    network: dict = field(default_factory=dict)
    #: The first finding must have these members. Its context and text need only contain them.
    place: dict = field(default_factory=dict)

    def __post_init__(self):
        self.kind = KINDS[self.seed % len(KINDS)]
        draw = self.draw = random.Random(self.seed)
        self.preset, network = draw.choice(NETWORKS)
        self.network = dict(network)
        self.ranks = 2 * draw.randint(4, 16)
        self.iterations = draw.randint(3, 6)
        self.nodes = None
        self.others = []
        self.slow_rank = self.kernel = self.checkpoint = None
        self.ranks_per_node = 1
        self.set_phases((100e-6, 400e-6), (64, 32768))
        getattr(self, f"plant_{self.kind}")()

    def set_phases(self, compute, size, patterns=PATTERNS):
        draw = self.draw

        def between(low, high):
            return low * (high / low) ** draw.random()

        self.phases = [
            (between(*compute), draw.choice(patterns), int(between(*size)), draw.randint(2, 5))
            for _ in range(draw.randint(1, 3))
        ]

    def scatter(self, count, among=None):
        """The nodes are drawn from the first ``among``, and do not change with the run's seed."""
        if self.network["shape"] == "auto":
            self.network["shape"] = shape_for(64, self.network, 1)
        nodes = self.build().kinds
        self.nodes = self.draw.sample(max(nodes.values(), key=len)[:among], count)

    def plant_none(self):
        self.set_phases((3e-3, 10e-3), (8, 4096))

    def plant_imbalance(self):
        self.slow_rank = self.draw.randrange(self.ranks)
        self.slow_phase = self.draw.randrange(len(self.phases))
        self.excess = self.draw.uniform(0.3, 1.5) * sum(phase[0] for phase in self.phases)
        self.has_own_line = self.draw.random() < 0.5
        line = "extra_work" if self.has_own_line else f"phase{self.slow_phase}"
        self.place = {"rank": self.slow_rank, "context": line}

    def plant_latency(self):
        self.iterations *= 4
        if self.draw.random() < 0.5:
            self.set_phases((0.5e-6, 5e-6), (8, 256), (ring, exchange, allreduce, broadcast))
        else:
            self.set_phases((20e-6, 100e-6), (8, 4096))
            self.network["nic_latency"] = f"{self.draw.randint(5, 20)}us"

    def plant_bandwidth(self):
        self.set_phases((20e-6, 100e-6), (65536, 262144))
        self.scatter(self.ranks)
        used = {row["class"] for row in self.links() if row["busy_ns"]}
        link = self.draw.choice(sorted(used))
        self.network[f"{link}_bandwidth"] = f"{self.draw.randint(100, 1000)}MB/s"
        self.place = {"link": link}
        if link == "host" and self.draw.random() < 0.3:
            del self.network["host_bandwidth"]
            self.set_phases((5e-6, 20e-6), (64, 2048), (halo, alltoall))
            self.network["nic_message_rate"] = self.draw.randint(20_000, 100_000)

    def plant_link(self):
        self.set_phases((50e-6, 200e-6), (32768, 262144))
        self.scatter(self.ranks)
        links = [row for row in self.links() if row["class"] != "host"]
        link = self.draw.choice(sorted(links, key=lambda row: -row["busy_ns"])[:8])
        self.place = {"link": "{}-{}".format(*sorted((link["router"], link["far_router"])))}
        self.network |= {
            "slow_links": self.place["link"],
            "slowdown": round(10 ** self.draw.uniform(1, 2)),
        }

    def plant_rendezvous(self):
        pattern = self.draw.choice((chain, late_receiver))
        self.set_phases((5e-6, 30e-6), (8, 2048))
        self.phases.append(
            (10e-6, pattern, self.draw.randint(70, 300) << 10, self.draw.randint(2, 5))
        )
        self.place = {"context": f"in {pattern.__name__}"}

    def plant_interference(self):
        """The job with the most traffic is to blame, and not the quiet one."""
        self.set_phases((2e-6, 10e-6), (8, 2048))
        self.ranks = min(self.ranks, 16)
        self.scatter(self.ranks + 44, among=64)
        for link in ("local", "global"):
            self.network[f"{link}_bandwidth"] = "1GB/s"
        self.others = [("flood", flood, 40), ("quiet", quiet, 4)]
        self.place = {"text": "behind flood"}

    def plant_memory(self):
        self.kernel = self.draw.choice(("knl", "gpu", "copies"))
        if self.kernel == "copies":
            self.ranks_per_node = self.ranks
            self.set_phases((5e-6, 20e-6), (1 << 18, 1 << 21), (ring, halo, exchange))
        else:
            self.preset = {"knl": "cori", "gpu": "dgx1"}[self.kernel]
            self.network, self.ranks = {}, min(self.ranks, 12)
            self.amount = self.draw.randint(2, 8)
            self.place = {"context": "in memory_bound"}

    def plant_io(self):
        self.checkpoint = self.draw.randint(256, 2048) << 10
        self.place = {"context": "checkpoint"}

    def main(self, world):
        def phase0(seconds):
            world.compute(seconds)

        def phase1(seconds):
            world.compute(seconds)

        def phase2(seconds):
            world.compute(seconds)

        def extra_work():
            world.compute(self.excess)

        def memory_bound():
            if self.kernel == "knl":
                world.kernel("triad", footprint=f"{64 * self.amount}MB")
            elif self.kernel == "gpu":
                world.gpu_kernel(1e8, 10**8 * self.amount)

        with world.repeat(self.iterations):
            for index, (seconds, pattern, size, step) in enumerate(self.phases):
                is_slow = world.rank == self.slow_rank and index == self.slow_phase
                if is_slow and self.has_own_line:
                    extra_work()
                elif is_slow:
                    seconds += self.excess
                (phase0, phase1, phase2)[index % 3](seconds)
                pattern(world, size, step)
            memory_bound()
            if self.checkpoint:
                world.checkpoint(self.checkpoint)

    def build(self, seed=1, model="packet"):
        system = System(argparse.Namespace(seed=seed))
        system.refuses = False
        nodes = iter(self.nodes or ())
        programs = [(VICTIM, lambda world: self.main(world), self.ranks), *self.others]
        jobs = [
            MpiJob(
                workload.skeleton(main, ranks),
                name=name,
                ranks_per_node=self.ranks_per_node,
                placement=[next(nodes) for _ in range(ranks)] if self.nodes else None,
                mpi={"buffers": "host"},
            )
            for name, main, ranks in programs
        ]
        network = {**self.network, "network_model": model}
        machine = Machine(system, jobs, self.preset, network=network, node_model="fast")
        system.recorder_params("unused")
        machine.graph = system.graph()
        return machine

    def links(self):
        return records(run_graph(self.build(model="flow").graph).tables["links"])


def flood(world):
    with world.repeat(3):
        world.alltoall("32KiB")


def quiet(world):
    with world.repeat(10):
        world.compute("10us")
        world.allreduce(8)


def first_finding(graph):
    run = run_graph(graph)
    return next((one for one in run.findings if one["job"] == VICTIM), None), run


def gain_found(graph, run, kind):
    experiment = experiments.cure_of({"kind": kind, "job": VICTIM})
    cured = run_graph(experiments.changed(graph, experiment))
    return experiments.runtimes_of(run)[VICTIM] - experiments.runtimes_of(cured)[VICTIM]


def identity(finding):
    return finding and tuple(finding.get(name) for name in ("kind", "rank", "link"))


@dataclass
class Verdict:
    case: Case
    finding: dict | None
    is_right: bool
    #: The first finding is another than the one planted, and its cure does gain more.
    is_outweighed: bool
    #: This is the gain foreseen over the gain found, of the planted cause's cure.
    ratio: float | None
    #: The first finding is the same with another seed, and under the other model of the network.
    keeps_with_seed: bool
    keeps_with_model: bool

    @property
    def is_close(self):
        return self.ratio is None or abs(self.ratio - 1) <= 0.2


def judge(seed, model="packet"):
    case = Case(seed)
    graph = case.build(model=model).graph
    finding, run = first_finding(graph)
    ratio, is_outweighed = None, False
    if case.kind == "none":
        most = max(
            gain_found(graph, run, kind)
            for kind in ("imbalance", "latency", "bandwidth", "rendezvous")
        )
        is_right = (finding is None) == (most < 0.01 * run.metrics["runtime_s"])
    else:
        is_right = (
            bool(finding)
            and finding["kind"] == case.kind
            and all(
                value in finding.get(name, "")
                if name in ("context", "text")
                else value == finding.get(name)
                for name, value in case.place.items()
            )
        )
        causes = records(run.tables["causes"])
        foreseen = next(
            row["gain_s"] for row in causes if (row["job"], row["cause"]) == (VICTIM, case.kind)
        )
        found = gain_found(graph, run, case.kind)
        ratio = foreseen / found if found else float("inf")
        if finding and finding["kind"] != case.kind:
            is_outweighed = gain_found(graph, run, finding["kind"]) > found
    other_model = "flow" if model == "packet" else "packet"
    others = (case.build(seed=2, model=model), case.build(model=other_model))
    keeps = [identity(first_finding(other.graph)[0]) == identity(finding) for other in others]
    return Verdict(case, finding, is_right, is_outweighed, ratio, *keeps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=270)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--model", choices=("packet", "flow"), default="packet")
    parser.add_argument("--kind", choices=KINDS, action="append")
    options = parser.parse_args()
    kinds = options.kind or KINDS
    seeds = range(options.first_seed, options.first_seed + options.programs)
    seeds = [seed for seed in seeds if KINDS[seed % len(KINDS)] in kinds]
    verdicts = []
    checks = ("is_right", "is_close", "keeps_with_seed", "keeps_with_model")
    with ProcessPoolExecutor(usable_cores()) as pool:
        for one in pool.map(functools.partial(judge, model=options.model), seeds):
            verdicts.append(one)
            if missed := [check for check in checks if not getattr(one, check)]:
                case = one.case
                print(
                    f"Seed {case.seed}, {case.kind} {case.place} on {case.preset} {case.network}: "
                    f"not {', '.join(missed)}; first finding {identity(one.finding)}, "
                    f"ratio {one.ratio or 0:.2f}",
                    flush=True,
                )
    columns = (checks[0], "is_outweighed", *checks[1:])
    groups = {kind: [one for one in verdicts if one.case.kind == kind] for kind in kinds}
    groups["all with a cause"] = [one for one in verdicts if one.case.kind != "none"]
    headings = (
        "Planted",
        "Programs",
        "Right",
        "Another cause, rightly",
        "Gain within 20%",
        "Same with another seed",
        "Same under the other model",
    )
    # A program with no planted cause has no gain to compare, and nothing to outweigh.
    unchecked = {("none", "is_outweighed"), ("none", "is_close")}
    rows = (
        (
            kind,
            len(own),
            *(
                None if (kind, check) in unchecked else sum(getattr(one, check) for one in own)
                for check in columns
            ),
        )
        for kind, own in groups.items()
    )
    print(markdown_table(headings, rows))


if __name__ == "__main__":
    main()
