# SPDX-License-Identifier: BSD-3-Clause
"""The throughput models, against published counts and a brute-force enumeration."""

import csv
import itertools
import json
import random
from collections import Counter, defaultdict

import highspy
import numpy as np
import pytest
from scipy.optimize import linprog

from orrery import native
from orrery.dragonfly import solver
from orrery.dragonfly.model import ugal_throughput
from orrery.dragonfly.wiring import read_wiring
from support import orrery, refusal


@pytest.mark.parametrize(
    ("shape", "routers", "nodes", "paths"),
    [  # Mollah et al., Table 3.
        ("2,4,2,9", 36, 72, (1, 28)),
        ("3,6,3,19", 114, 342, (1, 102)),
        ("4,8,4,33", 264, 1056, (1, 248)),
        ("5,10,5,51", 510, 2550, (1, 490)),
        ("5,10,5,26", 260, 1300, (2, 960)),
        ("5,10,5,11", 110, 550, (5, 2250)),
        ("5,10,5,6", 60, 300, (10, 4000)),
    ],
)
def test_published_path_counts(shape, routers, nodes, paths):
    wiring = native.call("network.topology", {"shape": shape})
    assert (len(wiring["nodes"]), sum(wiring["nodes"])) == (routers, nodes)
    answer = ugal_throughput(3, shape=shape, traffic="matrix", traffic_matrix=f"0 {nodes - 1} 1")
    assert (answer.min_paths, answer.vlb_paths) == paths


def test_cascade_reaches_the_published_bounds_on_paths():
    """They hold if no global link shares a row or a column with either end of a leg."""
    links = native.call("network.topology", {"shape": "cascade:6"})["links"]
    local = [f"{a}-{b}" for a, b, _ in links if a // 96 == b // 96]
    pairs = itertools.combinations(range(0, 576, 96), 2)
    corners = [f"{a + 95}-{b + 95}" for a, b in pairs for _ in range(24)]
    routers = " ".join(f"{router // 96}:4" for router in range(576))
    answer = ugal_throughput(
        3,
        routers=routers,
        links=" ".join(local + corners),
        traffic="matrix",
        traffic_matrix="0 384 1",
    )
    assert answer.min_paths == 96
    # Of a group's 96 waypoints, the 21 in line with the corner have one way each leg, not two.
    assert answer.vlb_paths == 4 * (75 * 96 * 96 + 21 * 48 * 48) <= 3_538_944


def test_edisons_paths_are_within_the_published_bounds(shared_data):
    wiring = read_wiring(shared_data / "cray-wiring/links-edison.txt.gz", groups=6)
    answer = ugal_throughput(3, **wiring, traffic="matrix", traffic_matrix="0 2303 1; 500 1000 1")
    assert 48 < answer.min_paths <= 96
    assert 3_538_944 / 4 < answer.vlb_paths <= 3_538_944


@pytest.mark.parametrize(
    ("shape", "shift", "rates"),
    [  # Of Models 0 to 5, from an enumeration of every path that was made apart from this code.
        ("2,4,2,9", 8, (0.56250, 0.56250, 0.56250, 0.56250, 0.56250, 0.56250)),
        ("2,4,2,9", 13, (0.61017, 0.60475, 0.55856, 0.60475, 0.55856, 0.55856)),
        ("2,4,2,5", 11, (0.68966, 0.68586, 0.62500, 0.68586, 0.62500, 0.62384)),
        ("4,8,4,33", 32, (None, None, None, 0.51562, None, 0.51562)),
    ],
)
def test_rates_under_a_shift(shape, shift, rates):
    for model, rate in enumerate(rates):
        if rate:
            answer = ugal_throughput(model, shape=shape, traffic=f"shift:{shift}")
            assert answer.rate == pytest.approx(rate, rel=5e-5)


class BruteForce:
    """Lists every path by search in the bare graph, and solves the paper's programs as written."""

    def __init__(self, wiring):
        self.group = wiring["groups"]
        self.capacity = Counter()
        for number, (a, b, speed) in enumerate(wiring["links"]):
            parallel = number if self.group[a] != self.group[b] else -1
            for link in ((a, b, parallel), (b, a, parallel)):
                self.capacity[link] += speed
        self.capacity = +self.capacity

    def local_paths(self, start, end):
        paths = [(start, [])]
        while not any(at == end for at, _ in paths):
            paths = [
                (k[1], [*path, k])
                for at, path in paths
                for k in self.capacity
                if k[0] == at and k[2] < 0
            ]
        return [path for at, path in paths if at == end]

    def minimal(self, start, end):
        if self.group[start] == self.group[end]:
            return self.local_paths(start, end)
        return [
            [*first, link, *last]
            for link in self.capacity
            if (self.group[link[0]], self.group[link[1]]) == (self.group[start], self.group[end])
            for first in self.local_paths(start, link[0])
            for last in self.local_paths(link[1], end)
        ]

    def valiant(self, start, end):
        return [
            first + second
            for middle, group in enumerate(self.group)
            if group not in (self.group[start], self.group[end])
            for first, second in itertools.product(
                self.minimal(start, middle), self.minimal(middle, end)
            )
        ]

    def rate(self, flows, model):
        alone, by_length, alike = tuple, len, bool
        controls = [
            (alone, alone),
            (alone, by_length),
            (alone, alike),
            (by_length, by_length),
            (by_length, alike),
            (alike, alike),
        ]
        classes = defaultdict(list)
        for flow, ends in enumerate(flows):
            for kind, paths in enumerate((self.minimal(*ends), self.valiant(*ends))):
                for path in paths:
                    classes[flow, kind, controls[model][kind](path)].append(path)
        rows = {link: len(flows) + row for row, link in enumerate(self.capacity)}
        matrix = np.zeros((len(flows) + len(rows), len(classes) + 1))
        matrix[: len(flows), -1] = 1
        for column, ((flow, *_), paths) in enumerate(classes.items()):
            matrix[flow, column] = -len(paths)
            for link in itertools.chain(*paths):
                matrix[rows[link], column] += 1
        limits = [0] * len(flows) + list(self.capacity.values())
        return min(-linprog([0] * len(classes) + [-1], matrix, limits).fun, 1)


def random_case(seed):
    """Groups are rings with a doubled link or fully connected, with global links anywhere."""
    draw = random.Random(seed)
    groups, size = draw.randint(3, 4), draw.randint(3, 4)
    ring = [(i, (i + 1) % size) for i in range(size)] + [(0, 1)]
    local = draw.choice([ring, list(itertools.combinations(range(size), 2))])
    links = [(g * size + a, g * size + b) for g in range(groups) for a, b in local]
    for a, b in itertools.combinations(range(groups), 2):
        links += [
            (a * size + draw.randrange(size), b * size + draw.randrange(size))
            for _ in range(draw.randint(1, 2))
        ]
    nodes = list(range(2 * groups * size))
    pairs = [(a, b) for a, b in zip(nodes, draw.sample(nodes, len(nodes)), strict=True) if a != b]
    params = {
        "routers": " ".join(f"{router // size}:2" for router in range(groups * size)),
        "links": " ".join(f"{a}-{b}" for a, b in links),
        "random_slow_links": 2,
        "slowdown": 2,
        "traffic": "matrix",
        "traffic_matrix": ";".join(f"{a} {b} 1" for a, b in pairs),
    }
    return params, [(a // 2, b // 2) for a, b in pairs if a // 2 != b // 2]


@pytest.mark.parametrize("seed", range(8))
def test_every_model_agrees_with_brute_force(seed):
    params, flows = random_case(seed)
    brute = BruteForce(native.call("network.topology", params))
    for model in range(6):
        assert ugal_throughput(model, **params).rate == pytest.approx(
            brute.rate(flows, model), abs=1e-5
        )


def test_the_method_for_large_programs_agrees_with_the_exact_one(monkeypatch):
    params = {"shape": "3,6,3,10", "traffic": "permutation"}
    monkeypatch.setattr(solver, "_MOST_ENTRIES_FOR_INTERIOR_POINT", 10**9)
    exact = ugal_throughput(3, **params).rate
    monkeypatch.setattr(solver, "_MOST_ENTRIES_FOR_INTERIOR_POINT", 0)
    large = ugal_throughput(3, **params)
    assert large.rate - 2e-6 <= exact <= large.rate_upper_bound + 2e-6
    assert large.rate == pytest.approx(exact, abs=1e-4)


def test_split_and_bottlenecks_of_a_group_shift():
    command = ["model", "ugal", "--shape", "2,4,2,9", "--traffic", "shift:8", "--model", 5]
    answer = json.loads(orrery(*command, "--json").stdout)
    assert answer["rate"] == 9 / 16
    # The one direct link carries 1 of a group's 8 * 9/16.
    assert sum(answer["split"]["min"].values()) == pytest.approx(2 / 9, abs=1e-5)
    assert sum(answer["split"]["vlb"].values()) == pytest.approx(7 / 9, abs=1e-5)
    # With a = 2p = 2h, that fills the local links just as it fills the global ones.
    full = Counter(link["link_class"] for link in answer["bottlenecks"])
    assert full == {"global": 9 * 8, "local": 9 * 12}
    assert "rate 0.56250" in orrery(*command).stdout


def test_rate_follows_bandwidths_hot_spots_and_failures():
    shift = {"shape": "2,4,2,9", "traffic": "shift:8"}
    assert ugal_throughput(3, **shift, global_bandwidth="32GB/s").rate == pytest.approx(9 / 32)
    # Groups 0 and 1 lose their link: 7 are left out of group 0, for 8 nodes.
    assert 0.4 < ugal_throughput(3, **shift, failed_links="0-4").rate < 9 / 16
    hot = ugal_throughput(5, shape="2,4,2,9", traffic="hotspot:0:0.5")
    assert (hot.rate, hot.limited_by) == (
        pytest.approx(1 / (71 * 0.5 + 0.5), abs=1e-6),
        "host links",
    )


@pytest.mark.parametrize("name", ["model.lp", "model.mps"])
def test_the_written_program_has_the_same_optimum(name):
    orrery("model", "ugal", "--shape", "2,4,2,5", "--traffic", "shift:11", "--write-lp", name)
    highs = highspy.Highs()
    highs.readModel(name)
    highs.run()
    assert highs.getInfo().objective_function_value == pytest.approx(0.68586, abs=1e-5)


def test_a_model_too_large_is_refused_with_its_size_and_a_way_out():
    message = refusal("model", "ugal", "--shape", "cascade:6", "--model", 0)
    assert "variables" in message
    assert message.endswith("use Model 3")
    assert "from 0 to 5" in refusal("model", "ugal", "--model", 6)


def test_short_runs_of_many_nodes_find_each_fat_trees_taper():
    command = ["shapes", "--nodes", 520, "--radix", 48, "--solve", 1, "--simulate", 1, "--csv"]
    rows = csv.DictReader(orrery(*command, "--cycles", 600).stdout.splitlines())
    rates = [float(row["Simulated"]) for row in rows if row["Topology"] == "fat-tree"]
    assert rates == pytest.approx([1, 1 / 2, 1 / 3], rel=0.1)


def test_shapes_are_ranked_and_the_best_simulated():
    command = ["shapes", "--nodes", 72, "--radix", 7, "--solve", 3, "--simulate", 1, "--csv"]
    command += ["--cycles", 6000]
    rows = [line.split('"')[1:] for line in orrery(*command).stdout.splitlines()[1:]]
    rates = []
    trees = [(shape, rest.split(",")) for shape, rest in rows if "fat-tree" in rest]
    # No tree has full bandwidth: it would need 8 pods, and so cores of more than 6 ports.
    assert [shape for shape, _ in trees] == ["4,3,6:2,3", "5,3,5:2,3"]
    # The first has 30 switches in its pods and 6 cores, and a cable for each node and 72 more.
    assert (trees[0][1][2], trees[0][1][-1]) == ("36", "144")
    assert 0.4 < float(trees[0][1][5]) < 0.6
    for shape, rest in rows[: -len(trees)]:
        p, a, h, g = map(int, shape.split(","))
        assert p + a - 1 + h <= 7
        assert p * a * g >= 72
        rates.append(rest.split(",")[4:6])
    assert [float(model) for model, _ in rates] == sorted(
        (float(m) for m, _ in rates), reverse=True
    )
    assert float(rates[0][1]) == pytest.approx(float(rates[0][0]), rel=0.1)
    assert "reaches at most" in refusal("shapes", "--nodes", 1000, "--radix", 7)
