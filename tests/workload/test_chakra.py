# SPDX-License-Identifier: BSD-3-Clause
"""Importing and replaying Chakra execution traces."""

import gzip
import random
import shutil
from pathlib import Path

import pytest

import chakra_writer as et
from orrery import InputError, Run
from orrery.launch import find_config
from orrery.workload import read_trace
from orrery.workload.graphs import chakra_files, chakra_nodes
from orrery.workload.graphs.chakra import import_chakra
from support import ROOT, assert_same_on_every_engine, execute, orrery, refusal, simulate

MIB = 2**20


def imported(*ranks, **options):
    return import_chakra(chakra_files.find(Path(et.write(*ranks))), Path("trace"), **options)


def replay(trace="trace", **options):
    return simulate("replay", trace=trace, machine="dgx-a100", **options)


def runtime_ms(trace="trace", **options):
    return replay(trace, **options).metrics["runtime_s"] * 1e3


def about(milliseconds):
    """Launches and small messages add some microseconds."""
    return pytest.approx(milliseconds, abs=0.1)


def lines(trace, rank, name):
    return [words for own, words in trace.operations() if own == rank and words[0] == name]


def omitted(trace, words):
    return sum(count for what, count in trace.omitted.items() if words in what)


def test_the_cpu_and_the_gpu_each_run_one_node_at_a_time_and_overlap():
    cpu = [et.node(n, micros=2000, is_cpu_op=True) for n in (0, 1)]
    trace = imported([*cpu, et.node(2, micros=1500), et.node(3, micros=1500)])
    assert trace.kernels == [{"seconds": "0.001500"}]
    assert (len(trace.omitted), omitted(trace, "keep their durations")) == (1, 2)
    assert runtime_ms() == about(4)


@pytest.mark.parametrize("kind", ["after", "control"])
def test_a_node_waits_for_its_dependencies_wherever_they_stand_in_the_file(kind):
    imported([et.node(1, micros=1000, **{kind: [2]}), et.node(2, micros=2000, is_cpu_op=True)])
    assert runtime_ms() == about(3)


def test_threads_overlap_and_a_recorded_stream_keeps_its_order():
    imported(
        [
            et.node(1, micros=3000, is_cpu_op=True, tid=1),
            et.node(2, micros=3000, is_cpu_op=True, tid=2),
            et.node(3, micros=1000, after=[1], stream=7),
            et.node(4, micros=1000, after=[2], stream=7),
            et.node(5, micros=1000, is_cpu_op=True, tid=1, after=[3]),
        ]
    )
    assert runtime_ms() == about(5)


def test_a_kernel_takes_its_duration_or_else_its_operations():
    work = {"num_ops": 312 * 10**10, "tensor_size": MIB}
    trace = imported([et.node(1, **work), et.node(2, micros=5, **work)])
    modelled = {"flop": "3120000000000", "bytes": str(MIB), "data_type": "fp16"}
    assert trace.kernels == [modelled, {"seconds": "0.000005"}]
    assert omitted(trace, "taken as fp16") == 1
    assert 10 < runtime_ms() < 14  # An A100 peaks at 312 TFLOP/s.
    orrery("import-chakra", "job", "--kernel-times=modelled", "--data-type=bf16", "--out=model")
    trace = read_trace("model")
    assert (trace.kernels, trace.omitted) == ([{**modelled, "data_type": "bf16"}], {})


def test_options_for_kernels_that_are_not_modelled_are_refused():
    imported([et.node(1, micros=5)])
    for option in ("--kernel-times=modelled", "--data-type=bf16"):
        assert "no effect" in refusal("import-chakra", "job", option, "--out=model")


@pytest.mark.parametrize(
    ("comm_type", "name", "size"),
    [
        ("all_reduce", "allreduce", 4 * MIB),
        ("reduce", "reduce", 4 * MIB),
        ("broadcast", "bcast", 4 * MIB),
        ("all_gather", "allgather", 4 * MIB),
        ("gather", "gather", 4 * MIB),
        ("scatter", "scatter", MIB),
        ("all_to_all", "alltoall", MIB),
        ("reduce_scatter", "reduce_scatter", MIB),
        ("reduce_scatter_block", "reduce_scatter", MIB),
        ("barrier", "barrier", 0),
    ],
)
def test_comm_size_is_a_ranks_whole_input(comm_type, name, size):
    trace = imported(*[[et.collective(1, comm_type, 4 * MIB)]] * 4)
    assert [int(words[5]) for words in lines(trace, 3, name)] == [size]
    assert runtime_ms() > 0


def test_a_collective_runs_by_nccl_with_a_rank_for_each_gpu_and_overlaps_kernels():
    et.write(*[[et.collective(1, "all_reduce", 64 * MIB)]] * 16)
    alone = replay("job")
    assert alone.tables["jobs"]["nodes"] == [2]
    assert alone.metrics["gpu_checked_bytes"] == 16 * 64 * MIB
    assert replay("job", ranks_per_node=4).tables["jobs"]["nodes"] == [4]
    et.write(*[[et.collective(1, "all_reduce", 64 * MIB), et.node(2, micros=50000)]] * 16)
    assert 50 <= runtime_ms("job") < 50 + alone.metrics["runtime_s"] * 1e3


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_process_group_has_the_ranks_that_are_listed_or_else_those_that_use_it(is_listed):
    groups = {"even": [2, 0], "odd": [3, 1]}
    trace = imported(
        *(
            [et.process_groups(0, groups)] * is_listed
            + [et.collective(1, "reduce_scatter", MIB, pg_name=name)]
            for name in [*groups, *groups]
        )
    )
    assert trace.communicators == [m if is_listed else sorted(m) for m in groups.values()]
    assert lines(trace, 3, "reduce_scatter")[0][2:6] == ["2", "0", "0", str(MIB // 2)]
    assert runtime_ms() > 0


def test_ranks_agree_on_the_order_of_collectives_that_are_ready_at_different_times():
    def rank(slow):
        return [
            et.node(0, micros=1000),
            et.collective(1, "all_reduce", MIB, after=[0] * (slow == 1)),
            et.collective(2, "all_gather", MIB, after=[0] * (slow == 2)),
        ]

    imported(rank(1), rank(2), rank(2))
    assert 1 < runtime_ms() < 1.5


def pipeline(stages, batches):
    def stage(rank):
        for batch in range(0, 3 * batches, 3):
            yield from [et.receive(batch, rank - 1, 1024, comm_tag=batch)] * (rank > 0)
            yield et.node(batch + 1, micros=10000, after=[batch] * (rank > 0))
            if rank + 1 < stages:
                yield et.send(batch + 2, rank + 1, 1024, comm_tag=batch, after=[batch + 1])

    return [list(stage(rank)) for rank in range(stages)]


def test_a_pipeline_fills_and_drains():
    """The receives that wait for later batches must not crowd the kernels off the GPU."""
    trace = imported(*pipeline(4, 60))
    assert len(lines(trace, 1, "nccl_send")) == len(lines(trace, 1, "nccl_recv")) == 60
    assert runtime_ms(ranks_per_node=2) == pytest.approx((4 + 60 - 1) * 10, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_trace_that_can_end_does_so(seed):
    """Each node depends only on earlier ones."""
    draw, ranks = random.Random(seed), [[] for _ in range(6)]

    def add(rank, make, *arguments, **more):
        number = len(ranks[rank])
        after = draw.sample(range(number)[-6:], min(number, draw.randrange(3)))
        ranks[rank].append(make(number, *arguments, after=after, **more))

    sent = 0
    for tag in range(80):
        one, other = draw.sample(range(6), 2)
        size = 4 * 10 ** draw.randrange(6)
        add(one, et.node, micros=draw.randrange(300), is_cpu_op=draw.random() < 0.3)
        if tag % 4:
            add(one, et.send, other, size, comm_tag=tag)
            add(other, et.receive, one, size, comm_tag=tag)
            sent += 1
            continue
        step, comm_type = draw.choice([1, 2, 3]), draw.choice(et.COMM_TYPES)
        for rank in range(0, 6, step):
            add(rank, et.collective, comm_type, size, pg_name=str(step))
    trace = imported(*ranks)
    assert sum(words[0] in ("recv", "nccl_recv") for _, words in trace.operations()) == sent
    assert runtime_ms(ranks_per_node=3) > 0


def test_tags_let_a_message_overtake_another():
    sender = [
        et.send(1, 1, 1024, comm_tag=1),
        et.node(2, micros=3000),
        et.send(3, 1, 2048, comm_tag=2, after=[2]),
    ]
    receiver = [
        et.receive(1, 0, 2048, comm_tag=2),
        et.receive(2, 0, 1024, comm_tag=1),
        et.node(3, micros=2000, after=[2]),
    ]
    assert imported(sender, receiver).communicators == [[0, 1]]
    assert runtime_ms() == about(3)


@pytest.mark.parametrize(
    ("more", "name"),
    [({"stream": 9}, "nccl_send"), ({"after": [1]}, "bsend"), ({"is_cpu_op": True}, "send")],
)
def test_two_ranks_that_both_send_first_do_not_deadlock(more, name):
    first = {key: value for key, value in more.items() if key != "after"}
    trace = imported(
        *([et.send(1, to, MIB, **first), et.receive(2, to, MIB, **more)] for to in (1, 0))
    )
    assert len(lines(trace, 0, name)) == 1
    assert runtime_ms() > 0


def test_a_rank_may_send_to_itself():
    imported(*([et.send(1, rank, 64), et.receive(2, rank, 64)] for rank in range(2)))
    assert replay().metrics["messages"] == 2


def recorded_rank():
    """It is as PyTorch's older converter writes it, with control dependencies on callers."""
    return [
        et.node(1, name="aten::mm", micros=1000, control=[3, 99], is_cpu_op=True, tid=1),
        et.node(2, name="sgemm", micros=2000, after=[1], is_cpu_op=False, tid=7),
        et.node(3, et.COLLECTIVE, micros=1000, after=[1], is_cpu_op=True, tid=1),
        et.collective(4, "all_reduce", MIB, micros=5000, after=[3], is_cpu_op=False, tid=14),
    ]


def test_a_rank_that_is_alone_keeps_its_recorded_times_or_is_repeated():
    trace = imported(recorded_rank())
    assert [omitted(trace, what) for what in ("cycle", "file lacks", "other ranks")] == [1, 1, 1]
    assert runtime_ms() == about(7)
    printed = orrery("import-chakra", "job/step.0.et", "--ranks", 16, "--out", "many").stdout
    assert "--trace many --machine dgx-a100" in printed
    assert "since they repeat this one (15)" in printed
    run = replay("many")
    assert run.metrics["gpu_checked_bytes"] == 16 * MIB
    assert 3 < run.metrics["runtime_s"] * 1e3 < 4


def tensor(storage, offset=0):
    return f"[[1, {storage}, {offset}, 100, 4, 'cuda:0']]"


@pytest.mark.parametrize(
    ("comm_type", "read", "waits"),
    [
        ("all_reduce", tensor(5, 99), True),
        ("all_reduce", tensor(5, 100), False),
        ("all_gather", tensor(5), False),
        ("all_gather", tensor(6), True),
    ],
)
def test_a_kernel_waits_for_the_collective_that_writes_its_input(comm_type, read, waits):
    tensors = {"inputs": tensor(5), "outputs": tensor(6) * (comm_type == "all_gather")}
    call = et.collective(1, comm_type, 400, micros=3000, stream=20, **tensors)
    trace = imported([call, et.node(2, micros=1000, stream=7, inputs=read)])
    assert runtime_ms() == about(3 + waits)
    assert omitted(trace, "hide too well") == (not waits)


def test_a_collective_waits_for_the_kernels_that_make_its_input():
    kernels = [et.node(n, micros=1000, stream=7, outputs=tensor(min(n, 5))) for n in (5, 6)]
    other = et.node(7, micros=1000, stream=7, outputs=tensor(9))
    call = et.collective(8, "all_reduce", 400, micros=3000, stream=20, inputs=tensor(5))
    imported([*kernels, other, call])
    assert runtime_ms() == about(5)


@pytest.mark.parametrize(("members", "shard"), [(range(8), MIB // 4), (None, MIB)])
def test_more_ranks_of_fsdp_gather_smaller_shards(members, shard):
    nodes = [et.process_groups(0, {"0": list(members)})] if members else []
    nodes += [
        et.collective(1, "all_gather", MIB, pg_name="0"),
        et.collective(2, "reduce_scatter", 8 * MIB, pg_name="0"),
    ]
    trace = imported(nodes, repeat=32)
    assert lines(trace, 31, "reduce_scatter")[0][5] == str(MIB // 4)
    assert lines(trace, 31, "allgather")[0][5] == str(shard)
    assert omitted(trace, "shards") == (members is None)


def test_what_is_not_modelled_is_counted():
    def rank(size):
        return [
            et.node(1, 0),
            et.node(2, et.LOAD, tensor_size=MIB, after=[77]),
            et.node(3, is_cpu_op=True, num_ops=5),
            et.node(4, et.SEND, micros=9, comm_size=8),
            et.collective(5, "all_to_all", size, comm_priority=1, involved_dim=[True, False]),
            et.collective(6, "broadcast", 8),
        ]

    trace = imported(rank(1000), rank(3000))
    for what in ("no type", "remote", "lacks", "CPU nodes", "comm_dst", "priorit", "involved_dim"):
        assert omitted(trace, what) == 2, what
    assert omitted(trace, "uneven") == omitted(trace, "roots") == 1
    assert lines(trace, 0, "alltoall")[0][5] == "1000"
    assert "Not modelled in trace" in replay().results["warnings"][0]


def test_a_folder_a_prefix_gzip_and_tar_give_the_same_trace():
    expected = list(imported(*pipeline(11, 1)).operations())
    Path("packed").mkdir()
    for rank in range(11):
        content = Path(f"job/step.{rank}.et").read_bytes()
        Path(f"packed/step_{rank:02}.et.gz").write_bytes(gzip.compress(content))
    archive = shutil.make_archive("all", "gztar", ".", "packed")
    Path("job/other.0.et").write_bytes(et.encode(et.node(1)))
    for number, path in enumerate(["job/step", "job/step.", "packed", archive]):
        orrery("import-chakra", path, "--out", number)
        assert list(read_trace(str(number)).operations()) == expected
    assert "several Chakra traces (other, step)" in refusal("import-chakra", "job", "--out", "x")


def reduction(**more):
    return et.collective(1, "all_reduce", 8, **more)


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [
        ([[]], "step.0.et has no nodes"),
        ([[et.node(1), et.node(1)]], "step.0.et, node 1: two nodes have this id"),
        ([[et.node(1, 8)]], "its type is 8"),
        ([[et.node(1, num_ops="many")]], "num_ops is 'many', but must be a number"),
        ([[et.node(1, after=[2]), et.node(2, control=[1])]], "in a cycle: 1 -> 2 -> 1"),
        ([[et.node(1, after=[1], tid=1)]], "in a cycle: 1 -> 1"),
        ([[et.node(1, et.METADATA, inputs="['pg_name']")]], "list of process groups is damaged"),
        ([[et.node(1, et.SEND, comm_size=8)]], "it communicates, but has no comm_dst"),
        ([[reduction()]], "this is the only rank's file and it has no recorded times"),
        ([[reduction()], [et.node(1)]], "collective 1 of the group of all ranks, but rank 1 has 0"),
        ([[reduction()], [et.collective(5, "reduce", 8)]], "step.1.et, node 5: this reduce of 8"),
        ([[et.process_groups(0, {"a": [0, 1, 2]}), reduction(pg_name="a")]] * 2, "has rank 2, but"),
        ([[et.process_groups(0, {"a": [0]}), reduction(pg_name="a")]] * 2, "rank 1 is not in its"),
        ([[et.send(1, 2, 8)], []], "its peer is rank 2, but there are files only for ranks 0 to 1"),
        ([[et.receive(1, 1, 8)], []], "rank 0 receives from rank 1 with tag 0, but no such send"),
        (
            [
                [reduction(pg_name="a"), et.collective(2, "reduce", 8, pg_name="b", after=[1])],
                [et.collective(0, "reduce", 8, pg_name="b"), reduction(pg_name="a", after=[0])],
            ],
            "the ranks deadlock: rank 0 waits here in a collective that rank 1 never reaches",
        ),
    ],
)
def test_a_wrong_trace_is_refused_by_its_node(ranks, expected):
    assert expected in refusal("import-chakra", et.write(*ranks), "--out", "trace")
    assert not Path("trace").exists()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "does not start with Chakra's metadata"),
        (et.encode(et.node(1))[8:], "does not start with Chakra's metadata"),
        (et.encode(et.node(1, name="cut"))[:-1], "byte 8: the file is cut short"),
        (gzip.compress(et.encode(et.node(1)))[:-9], "the gzip or xz data is cut short"),
        (b'{"schema": "1.0.2", "nodes": []}', "is JSON"),
    ],
    ids=["empty", "no header", "cut", "cut gzip", "JSON"],
)
def test_a_damaged_file_is_refused(content, expected, engine):
    Path("bad.et").write_bytes(content)
    assert expected in refusal("run", "replay", engine, "--trace", "bad.et")


def test_missing_ranks_and_what_cannot_be_repeated_are_refused():
    et.write(*pipeline(3, 1))
    command = ("import-chakra", "--out", "trace", "--ranks")
    assert "name one, such as job/step.0.et" in refusal(*command, 8, "job")
    assert "with only some of the ranks" in refusal(*command, 8, "job/step.0.et")
    assert "--ranks is 0" in refusal(*command, 0, "job/step.0.et")
    Path("job/step.1.et").unlink()
    assert "no file for rank 1" in refusal("run", "replay", "--trace", "job")


def test_a_trace_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(chakra_nodes, "MOST_TASKS", 3)
    with pytest.raises(InputError, match="more than 3 nodes"):
        imported(*[[et.node(1), et.node(2)]] * 2)


def test_only_collectives_run_on_a_machine_without_gpus():
    run = simulate("replay", trace=et.write([reduction()], [reduction()]))
    assert run.metrics["messages"] == 2
    assert "runs on CPUs by MPI" in run.results["warnings"][0]
    for ranks in (pipeline(2, 1), [[et.send(1, 1, 8)], [et.receive(1, 0, 8)]]):
        assert "--machine dgx-a100" in refusal("run", "replay", "--trace", et.write(*ranks))


def test_every_engine_and_plain_sst_agree(sst):
    last = et.collective(99, "all_to_all", 10 * MIB, after=[4])
    folder = et.write(*([*nodes, last] for nodes in pipeline(10, 2)), folder="l'été ü")
    expected = assert_same_on_every_engine(sst, "replay", trace=folder, machine="dgx-a100")
    options = ("--trace", folder, "--machine", "dgx-a100", "--out", "plain")
    printed = execute(sst, find_config("replay"), "--", *options).stdout
    assert Run("plain").metrics == expected.metrics
    assert "step: 10 ranks" in printed
    assert "{" not in printed


def test_the_example_is_four_layers_whose_gradients_are_summed_as_they_come():
    nodes = []
    for layer in range(0, 12, 3):
        nodes += [
            et.node(layer, name="aten::mm", micros=30, is_cpu_op=True, tid=1),
            et.node(layer + 1, name="gemm", micros=800, after=[layer], stream=7),
            et.collective(
                layer + 2, "all_reduce", 16 * MIB, name="gradients", after=[layer + 1], stream=20
            ),
        ]
    example = ROOT / "examples/chakra"
    assert [path.read_bytes() for path in example.iterdir()] == [et.encode(*nodes)] * 2
    assert 3.23 < runtime_ms(example) < 4


def test_the_all_reduce_of_astra_sim(shared_data):
    run = replay(shared_data / "graphs/chakra-allreduce")
    assert run.metrics["gpu_checked_bytes"] == 8 * MIB
    assert run.results["warnings"] == []


def test_a_real_rank_is_bound_by_the_kernels_of_its_compute_stream(shared_data):
    """Their recorded durations add up to 292.8 ms, and launches add about 4 ms.

    The last all-reduce takes 5.3 ms, and only 1.2 ms of copies can run beside it.
    """
    assert (
        292.8 + 3 + 5.3 - 1.2
        < runtime_ms(shared_data / "graphs/chakra-one-rank.tar.gz")
        < 292.8 * 1.05
    )
