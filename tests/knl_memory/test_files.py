# SPDX-License-Identifier: BSD-3-Clause
"""Address traces."""

import random
import shutil
import subprocess
from collections import OrderedDict
from pathlib import Path

import pytest

from support import refusal, simulate

PLAIN = "R 0x1000 8\nW 0x1008 8\nR 0x203c 8\nN 0x5000 32\nN 0x5020 32\n"


def replay(text, **options):
    Path("my trace.txt").write_bytes(text.encode())
    return simulate("knl_stream", trace="my trace.txt", **options)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n").lower(),
        PLAIN.replace("\n", "\r").replace(" ", "\t"),
        "My kernel\n\nOp;Address;Size\n" + PLAIN.replace(" ", ";") + ";;\n",
        "Triad, 2 threads\n```\n" + PLAIN + "```\n#" + 5000 * "-" + " R 0x9000 8\n",
        "thread,size,address,op\n0,8,1000,R\n0,8,1008,W\n0,8,203c,R\n0,4,0,I\n0,64,5000,N\n",
        "==7== Lackey\nI  0400d7d4,3\n L 1000,8\n M 1008,8\n L 203c,8\nN 5000,64 # one line\n",
    ],
)
def test_a_trace_reads_the_same_however_it_is_saved(text):
    metrics = replay(text).metrics
    # The second read straddles two lines, and the streaming stores combine into one.
    assert [metrics[name] for name in ("l1_hits", "ddr_reads", "ddr_writes")] == [1, 4, 1]
    assert metrics["page_walks"] == 1
    assert metrics["bandwidth_gb_s"] * 1e9 * metrics["kernel_time_s"] == pytest.approx(88)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "\nX 10\n", "line 7: the operation is 'X'"),
        ("R 0xZZ\n" + PLAIN, "line 1: the address is '0xZZ', but must be hexadecimal"),
        (PLAIN + "R\n", "line 6: it has 1 field, but"),
        ("R 10 8\nR 10 0\n", "line 2: the size is '0'"),
        ("R,10,,5\n", "line 1: the cell before '5' is empty"),
        ("op,address,cycle\nR,10,8\n", "line 1: the header has 'cycle'"),
        ("op,vaddr,thread\nR,10,1\n", "line 1: the header has 'vaddr'"),
        ("op,pointer,thread\nR,10,1\n", "line 1: the header has 'pointer'"),
        ("type,vaddr,cycle\nR,10,30\n", "line 1: the header has 'vaddr'"),
        ("op,address,size_kb\nR,10,8\n", "line 1: the header has 'size_kb'"),
        ("op,address\nR,10,8\n", "line 2: it has 3 fields, but must follow the header"),
        ("0x2000 READ 30\n", "line 1: '30' follows ADDRESS OP, and could be a size or a time"),
        ("0x7f01: R 0x7ffd8\n" + PLAIN, "line 1: the operation is '0x7f01:'"),
        ("1000\n1040\n", "line 1: '1000' is not OP ADDRESS"),
        ("R 10 8 -1\n", "line 1: the thread is '-1'"),
        ("R 1ffffffffffffffff\n", "line 1: the address"),
        ("R\0 \x001\0", "line 1: this is not text"),
        ("I 10,4\n", "holds no loads or stores"),
    ],
)
def test_a_bad_line_is_reported_by_its_number(text, message):
    Path("bad.txt").write_text(text)
    said = refusal("run", "knl_stream", "--engine=builtin", "--trace=bad.txt")
    assert "bad.txt" in said
    assert message in said


@pytest.mark.parametrize("last", ["0x140 W", "W 0x140"])
def test_the_address_may_come_first(last):
    metrics = replay(f"0x0 R\n0x40 W\n0x80 R\nc0 write\n0x100 R\n{last}\n").metrics
    assert metrics == replay("R 0\nW 40\nR 80\nW c0\nR 100\nW 140\n").metrics
    assert metrics["l2_misses"] == 6


@pytest.mark.parametrize("path", ["absent.txt", "."])
def test_an_unreadable_trace_is_refused(path):
    assert "cannot read the trace" in refusal(
        "run", "knl_stream", "--engine=builtin", "--trace", path
    )


class Cache:
    def __init__(self, sets, ways):
        self.sets, self.ways = [OrderedDict() for _ in range(sets)], ways

    def access(self, line, write):
        """Whether it hit, and the dirty victim."""
        lines = self.sets[line % len(self.sets)]
        hit = line in lines
        lines[line] = lines.pop(line, False) or write
        victim, dirty = lines.popitem(last=False) if len(lines) > self.ways else (None, False)
        return hit, victim if dirty else None


def test_a_random_trace_hits_and_misses_as_in_plain_caches():
    chance = random.Random(6)
    accesses = [(chance.randrange(4096), chance.random() < 0.3) for _ in range(20_000)]
    l1, l2, mcdram = Cache(16, 8), Cache(32, 16), Cache(2048, 1)
    # One page holds the trace. Its one walk reads an entry that is laid over line 0.
    l2.access(2**15, False)
    mcdram.access(0, False)
    expected = dict.fromkeys(("l1_hits", "l2_hits", "l2_misses", "l2_write_backs"), 0)
    cache_hits = 0
    for line, write in accesses:
        in_l1, _ = l1.access(line, False)
        hit, victim = (True, None) if in_l1 and not write else l2.access(line, write)
        expected["l2_misses" if not hit else "l1_hits" if in_l1 else "l2_hits"] += 1
        if victim is not None:
            expected["l2_write_backs"] += 1
            cache_hits += mcdram.access(victim, True)[0]
        if not hit:
            cache_hits += mcdram.access(line, False)[0]

    text = "".join(f"{'RW'[write]} {64 * line:x}\n" for line, write in accesses)
    sizes = {"l1_size": "8KiB", "l2_size": "32KiB", "mcdram_capacity": "128KiB"}
    options = {"memory": "cache", "ddr_capacity": "2MiB", "page_size": "2MiB", "warm": False}
    metrics = replay(text, **sizes, **options, prefetch_distance=0, overlap=1).metrics
    assert {name: metrics[name] for name in expected} == expected
    assert metrics["mcdram_cache_hits"] == cache_hits


def test_a_traces_threads_touch_their_own_pages_and_its_streams_are_prefetched():
    lines = [f"R {(thread << 24) + 64 * i:x} 64 {thread}" for thread in (0, 1) for i in range(4096)]
    options = {"cluster": "snc4", "affinity": "scatter", "overlap": 1}
    run = replay("\n".join(lines), **options)
    assert run.tables["knl_pages"]["numa_node"] == [0, 1]
    random.Random(1).shuffle(lines)
    shuffled = replay("\n".join(lines), **options)
    assert run.metrics["bandwidth_gb_s"] > 5 * shuffled.metrics["bandwidth_gb_s"]


@pytest.mark.skipif(not shutil.which("valgrind"), reason="Valgrind is not installed")
def test_real_lackey_output():
    lackey = ["valgrind", "--tool=lackey", "--trace-mem=yes", "--log-file=true.log", "true"]
    subprocess.run(lackey, check=True)
    lines = Path("true.log").read_text().splitlines()
    size = sum(int(line.split(",")[1]) for line in lines if line[:2] in (" L", " S", " M"))
    metrics = simulate("knl_stream", trace="true.log").metrics
    assert metrics["bandwidth_gb_s"] * 1e9 * metrics["kernel_time_s"] == pytest.approx(size)
    assert metrics["l1_hits"] > 10 * metrics["l2_misses"] > 0
