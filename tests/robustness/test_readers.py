# SPDX-License-Identifier: BSD-3-Clause
"""Every reader in Python, given its sample as people save it, and damaged at random.

The damage is seeded. ORRERY_FUZZ=N gives each reader N times as many cases.
"""

import contextlib
import faulthandler
import gzip
import io
import multiprocessing
import os
import random
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import chakra_writer as et
from io_scheduler.test_darshan import DXT_POSIX, RANKS, dxt_records, write_log
from orrery import InputError, Run, cli, machine_file, native, stored_graph
from orrery.errors import OrreryError
from orrery.extrapolation.reader import Reader
from orrery.io_scheduler import darshan_jobs
from orrery.reuse.extrapolation import extrapolate
from orrery.reuse.processor import Node
from orrery.reuse.profile import read_profile
from orrery.reuse.timing import predict
from orrery.sweep.grid import read_axes
from orrery.tables import split_rows
from orrery.workload import read_trace
from orrery.workload.assemble import assembling
from orrery.workload.graphs.chakra import import_chakra
from reuse_traces import matmul, profile_of
from robustness.samples import SAMPLES, TABLES, saved
from support import ROOT, simulate

CASES = 300 * int(os.environ.get("ORRERY_FUZZ", "1"))
RELEASED = ROOT / "tests/released"


def continental(text):
    return text.replace(",", ";").replace(".", ",")


def markdown(text):
    header, *rows = (f"| {line.replace(',', ' | ')} |\n" for line in text.splitlines())
    return "".join([header, "| --- | ---: |\n", *rows])


def grouped(text):
    return re.sub(r"\d{4}[\d.]*", lambda n: f'"{float(n[0]):,}"'.replace('.0"', '"'), text)


TEXT_FORMS = {
    "mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n").rstrip(),
    "fenced": lambda text: f"```text\n{text}```\n",
}
TABLE_FORMS = {
    "semicolons": lambda text: "sep=;\n" + continental(text) + ";;\n",
    "tabs": lambda text: continental(text).replace(";", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "capitals": str.upper,
    "title": lambda text: "Our machine, 3 March\n,,\n" + text,
    "margin": lambda text: re.sub(r"(?m)^(?=.)", ",", text),
    "Markdown": markdown,
    "grouped digits": grouped,
    "digits grouped by spaces": lambda text: continental(text.replace("1250", "1\u202f250")),
    "a heading of two lines": lambda text: re.sub(r",(\w+)\n", r',"the\n\1"\n', text, count=1),
    "a column of notes": lambda text: text.replace("\n", ",2 days\n").replace("2 days", "Notes", 1),
    "comments": lambda text: '# 19" racks\n' + text.replace("\n", " # one, two\n"),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_reads_the_same_however_it_was_saved(name):
    read, sample, expected = TABLES[name]
    for form, change in {"as it is": str, **TABLE_FORMS}.items():
        assert read(saved(change(sample))) == expected, form


@pytest.mark.parametrize("name", SAMPLES)
def test_text_reads_the_same_however_it_was_saved(name):
    read, sample = SAMPLES[name]
    expected = read(saved(sample))
    for form, change in TEXT_FORMS.items():
        assert read(saved(change(sample))) == expected, form
    assert read(saved(gzip.compress(sample.encode()))) == expected
    with pytest.raises(InputError, match="is not UTF-8"):
        read(saved(sample.encode("utf-16")))


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("1;1.250,5", "number", 1250.5),
        ("1;1.250.000", "number", 1250000),
        ("1;1,250", "number", 1.25),
        ("1.5;1.250", "number", 1.25),
        ("1 1'250.5", "number", 1250.5),
        ("1 1,250", "number", "ambiguous"),
        ("1,5\t1.250", "number", "ambiguous where commas may be decimal"),
        ("1;1,250,5", "number", "must be a number"),
        ("1 4,096", "count", 4096),
        ("1 4.000", "count", 4),
        ("1;4.000", "count", "ambiguous"),
        ("1;4,000", "count", "ambiguous"),
        ("1 4.096", "count", "ambiguous"),
        ("1 1e300", "count", "must be below"),
        ("Run #2,7 # the second", "count", 7),
        ('"Run # 2",7', "count", 7),
    ],
)
def test_a_number_is_read_rightly_or_refused(text, kind, expected):
    (row,) = split_rows("table", [text])
    if isinstance(expected, str):
        with pytest.raises(InputError, match=f"line 1: x .*{expected}"):
            getattr(row, kind)(row.cells[1], "x")
    else:
        assert getattr(row, kind)(row.cells[1], "x") == expected


def test_paths_with_spaces_and_accents_reach_every_engine(sst):
    from orrery.launch import Engine

    Path("l'été ü").mkdir()
    trace = shutil.copytree(RELEASED / "trace", "l'été ü/ma trace")
    nodes = saved("rank;node\n0;0\n1;5\n").rename("l'été ü/nœuds 2.csv")
    for engine in (Engine(), Engine(sst)):
        run = simulate("replay", engine, trace=trace, placement=f"file:{nodes}", shape="1,2,1,3")
        assert run.tables["mpi_ranks"]["node"] == [0, 5]


WORDS = [
    *',;:.|#"()[]{}<>&\t\n\r -\0²٣\udcff',
    *("", "0", "-1", "1e999", "nan", "1e-400", "9" * 20, "9" * 5000, "null", "[]", "{}", '""', "X"),
]


def damaged(text, draw):
    pieces = re.findall(r"\d+|\w+|.", text, re.DOTALL)
    for _ in range(draw.randint(1, 3)):
        at, other = draw.randrange(len(pieces)), draw.randrange(len(pieces))
        pieces[at : at + draw.choice([0, 1, 1, 1, 4, len(pieces)])] = draw.choice(
            [[draw.choice(WORDS)], [draw.choice(WORDS)], pieces[other : other + 6]]
        )
    return "".join(pieces)


def assert_takes_or_refuses(sample, read, cases=CASES):
    read(sample)
    refused = 0
    for seed in range(cases):
        text = damaged(sample, random.Random(seed))
        try:
            read(text)
        except InputError:
            refused += 1
        except Exception as error:
            pytest.fail(f"{error!r}, for {text[:2000]!r}")
    assert 0 < refused < cases


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(name):
    read, sample = SAMPLES[name]
    assert_takes_or_refuses(sample, lambda text: read(saved(text)))


def test_a_damaged_chakra_trace_is_read_or_refused():
    def sample(rank):
        message = et.receive(4, 0, 64, after=[3]) if rank else et.send(4, 1, 64, after=[3])
        return et.encode(
            et.process_groups(0, {"7": [0, 1]}),
            et.node(1, micros=5, after=[0], is_cpu_op=True, tid=1),
            et.node(2, control=[1], num_ops=1e9, tensor_size=4096, stream=7),
            et.collective(3, "all_to_all", 4096, after=[2], pg_name="7", involved_dim=[True]),
            message,
        )

    files = [Path("job.0.et"), Path("job.1.et")]
    files[1].write_bytes(sample(1))
    refused = 0
    for seed in range(4 * CASES):
        draw, content = random.Random(seed), bytearray(sample(0))
        at = draw.randrange(len(content))
        content[at : at + draw.choice([1, 1, 1, 1, 0, 9, 999])] = draw.randbytes(1)
        files[0].write_bytes(content)
        shutil.rmtree("imported", ignore_errors=True)
        try:
            import_chakra(files, Path("imported"))
        except InputError:
            refused += 1
    assert 0 < refused < 4 * CASES


def test_a_damaged_reuse_profile_is_used_or_refused():
    small = {str(n): profile_of(matmul, n) for n in (4, 5, 6)}
    small["6"].save(Path("whole.json"))
    node = Node(machine_file.BLANK, "cpu")

    def use(text):
        profile = read_profile(saved(text))
        for one in (profile, extrapolate(small | {"6": profile}, 50)):
            predict(one, node.processor(1, one.lines * 64))

    assert_takes_or_refuses(Path("whole.json").read_text(), use)


def test_a_damaged_memory_trace_is_profiled_or_refused():
    sample = "==7== Lackey\n" + "I  4000,4\n L 1ffefff8,8\nI  4004,2\n M 6040,4\n S 6080,64\n" * 2
    assert_takes_or_refuses(
        sample, lambda text: native.call("reuse.profile", {"trace": saved(text)})
    )


def test_a_damaged_program_is_read_for_extrapolation_or_refused():
    shutil.copytree(RELEASED / "trace", "trace", copy_function=shutil.copyfile)
    Path("trace").chmod(0o700)
    trace, file = read_trace("trace"), Path("trace/rank0.txt")

    def read(text):
        saved(text).replace(file)
        trace.checkpoint_count()
        Reader(trace, {}).program(0)

    assert_takes_or_refuses("repeat 2\nbarrier 1 0 0 0 0\ndone\n" + file.read_text(), read)


def test_a_recording_whose_communicator_has_a_stray_rank_is_refused():
    refusal = pytest.raises(InputError, match="a communicator has rank 195")
    with refusal, assembling(Path("trace"), Path.cwd()) as scratch:
        (scratch / "rank0.defs").write_text("ranks\t2\ncommunicator\t1\t0\t195\n")


def output_of_fork(module, *arguments):
    """It stands for the child that reads a Darshan log, without importing everything again."""

    def main():
        sys.argv = [module, *map(str, arguments)]
        sys.stderr = sys.__stderr__
        faulthandler.disable()  # Darshan's library may crash, which is why it runs in a child.
        with open("answer", "w") as sys.stdout:
            runpy.run_module(module, run_name="__main__")
        os._exit(0)

    child = multiprocessing.get_context("fork").Process(target=main)
    child.start()
    child.join()
    if child.exitcode:
        raise OrreryError("the child failed")
    return Path("answer").read_bytes()


def test_a_damaged_darshan_log_gives_the_same_programs_or_is_refused(monkeypatch):
    monkeypatch.setattr(darshan_jobs, "output_of_module", output_of_fork)
    writes = [(100.0 * number, 100.0 * number + 5, 4e8) for number in range(1, 9)]
    whole = Path(write_log("app.darshan", DXT_POSIX, dxt_records(writes))).read_bytes()

    def programs(content):
        shutil.rmtree("trace", ignore_errors=True)
        if darshan_jobs.read_with("orrery.workload.darshan_dxt", saved(content), "trace"):
            raise InputError("the log cannot be replayed")
        return list(read_trace("trace").operations())

    expected, refused = programs(whole), 0
    # Most of the header is zeros, for modules that the log does not have.
    places = [at for at in range(len(whole)) if any(whole[max(at - 2, 0) : at + 1])]
    for seed in range(CASES // 3):
        draw = random.Random(seed)
        at = draw.choice(places)
        rest = whole[at + draw.choice([1, 1, 1, 1, 0, 9999]) :]
        try:
            assert programs(whole[:at] + draw.randbytes(1) + rest) == expected, seed
        except InputError:
            refused += 1
    assert refused > 0
    assert sum(words[0] == "write" for _, words in expected) == len(writes) * RANKS


def test_a_damaged_graph_is_read_unchanged_or_refused():
    shutil.copytree(RELEASED / "io-run", "run", copy_function=shutil.copyfile)
    Path("run").chmod(0o700)
    graph = {"program_options": {}, "shared_params": {}, "components": [], "links": []}
    run = Run("run")

    def read(text):
        saved(text).replace("run/graph.json")
        assert stored_graph.load(run)[0] == graph

    assert_takes_or_refuses(stored_graph.text_of(graph), read)


def test_a_damaged_range_is_read_or_refused():
    assert_takes_or_refuses("0.1:0.9:0.2ns", lambda text: read_axes([["load", text]]))


def export(folder):
    with contextlib.redirect_stdout(io.StringIO()):
        for table in ("metrics", "io_jobs"):
            cli.dispatch("export", [folder, table])


@pytest.mark.parametrize(
    ("file", "read"),
    [
        ("trace/trace.json", read_trace),
        ("io-run/results.json", export),
        ("io-run/tables.json", export),
    ],
)
def test_a_damaged_store_is_read_or_refused(file, read):
    path = Path(file)
    shutil.copytree(RELEASED / path.parent, path.parent, copy_function=shutil.copyfile)
    path.parent.chmod(0o700)

    def read_with(text):
        saved(text).replace(path)
        read(str(path.parent))

    assert_takes_or_refuses(path.read_text(), read_with)
