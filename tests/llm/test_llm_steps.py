# SPDX-License-Identifier: BSD-3-Clause
"""Whole steps of training: against arithmetic, against each other, and their refusals."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from orrery import Run, System
from orrery.llm import LlmTraining, gpt
from orrery.machine import Machine
from orrery.runs import records
from support import (
    assert_restart_changes_nothing,
    assert_same_on_every_engine,
    orrery,
    refusal,
    simulate,
)

SMALL = {"layers": 8, "hidden": 2048, "heads": 16}
MIXTRAL = {
    "model_type": "mixtral",
    "hidden_size": 1024,
    "intermediate_size": 2048,
    "num_attention_heads": 8,
    "num_hidden_layers": 2,
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
    "vocab_size": 8000,
}


def train(**options):
    return simulate("llm_training", **({} if "model" in options else SMALL) | options)


def step(**options):
    return train(**options).metrics["step_s"]


def pipeline(stages, **params):
    """The output layer is tiny, so that the stages are equal. Returns the row of the job."""
    system = System()
    model = replace(gpt(24, 4096, 32), vocabulary=8)
    job = LlmTraining(model=model, params={"gpus": stages, "pipeline_parallel": stages, **params})
    Machine(system, [job], "selene")
    return records(system.run_aside().tables["jobs"])[0]


@pytest.mark.parametrize("interleave", [1, 2])
def test_the_pipelines_bubble_is_that_of_narayanan_et_al(interleave):
    short, long = (pipeline(4, global_batch=batch, interleave=interleave) for batch in (8, 16))
    bubble = short["runtime_s"] - short["compute_s"] - short["memory_s"]
    each = (long["runtime_s"] - short["runtime_s"]) / 8
    assert bubble == pytest.approx(3 / interleave * each, rel=0.06)


@pytest.mark.parametrize("overlap", [False, True])
def test_no_pipeline_deadlocks(overlap):
    shapes = [
        (2, 1, 1),
        (5, 1, 3),
        (2, 2, 2),
        (2, 3, 6),
        (3, 2, 3),
        (4, 3, 4),
        (4, 2, 20),
        (6, 4, 12),
    ]
    for stages, interleave, batch in shapes:
        job = pipeline(stages, interleave=interleave, global_batch=batch, overlap=overlap)
        assert job["runtime_s"] > job["compute_s"] > 0


@pytest.mark.parametrize(
    "options",
    [
        {"gpus": 8, "tensor_parallel": 2, "pipeline_parallel": 2, "recompute": "full"},
        {"gpus": 4, "tensor_parallel": 4, "micro_batch": 1, "sequence": 128},
        {
            "gpus": 16,
            "framework": "nemo",
            "tensor_parallel": 2,
            "context_parallel": 2,
            "pipeline_parallel": 2,
            "interleave": 2,
            "micro_batch": 8,
        },
        {"gpus": 16, "framework": "llm-foundry", "micro_batch": 4, "global_batch": 128},
        # The host is the limit here, and the collectives of each layer leave the node.
        {"gpus": 24, "tensor_parallel": 4, "context_parallel": 3, "global_batch": 2}
        | {"sequence": 1536, "attention": "flash2", "sequence_parallel": True},
        {"gpus": 8, "tensor_parallel": 4, "pipeline_parallel": 2, "micro_batch": 4}
        | {"set": "gpu_node.slow_gpus=1,6"},
    ],
)
def test_timing_a_nodes_work_once_changes_little(options):
    assert step(**options) == pytest.approx(step(**options, node_model="detailed"), rel=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"tensor_parallel": 4, "pipeline_parallel": 2},
        {"tensor_parallel": 8, "pipeline_parallel": 2, "framework": "nemo", "interleave": 2},
        {"tensor_parallel": 16, "global_batch": 8},
    ],
)
def test_one_replica_stands_for_all(options):
    some, every = (train(gpus=64, symmetry=flag, **options) for flag in ("on", "off"))
    assert some.metrics["gpu_network_bytes"] < every.metrics["gpu_network_bytes"]
    assert some.metrics["step_s"] == pytest.approx(every.metrics["step_s"], rel=0.02)


LAYOUT = {"gpus": 64, "tensor_parallel": 4, "pipeline_parallel": 2, "micro_batch": 4}


def test_a_slow_gpu_shows_in_any_replica():
    sound = step(**LAYOUT)
    for gpu in (0, 61):
        slow, whole = (
            step(**LAYOUT, set=f"gpu_node.slow_gpus={gpu}", symmetry=flag) for flag in ("on", "off")
        )
        assert slow > 1.25 * sound
        assert slow == pytest.approx(whole, rel=0.01)


def test_a_slow_link_shows_in_any_replica():
    options = {**LAYOUT, "slow_routers": 7, "slowdown": 10}
    slow = train(**options)
    assert slow.metrics["step_s"] > 1.1 * step(**LAYOUT)
    assert slow.metrics == train(**options, symmetry="off").metrics


def calls(run):
    rows = records(run.tables["nccl_calls"])
    return {(row["operation"], row["gpus"], row["size_bytes"]): row["calls"] for row in rows}


def test_tensor_parallelism_has_four_sums_for_each_layer():
    options = {"gpus": 8, "tensor_parallel": 8, "global_batch": 1, "node_model": "detailed"}
    states = 2 * 2048 * 2048
    # The embedding has one more, and so has the output layer's backward pass.
    assert calls(train(**options))["allreduce", 8, states] == 4 * 8 + 2
    assert calls(train(**options, recompute="full"))["allreduce", 8, states] == 6 * 8 + 2
    divided = calls(train(**options, sequence_parallel=True))
    assert divided["reduce_scatter", 8, states] == 4 * 8 + 2
    assert ("allreduce", 8, states) not in divided


@pytest.mark.parametrize(
    ("sharding", "passes"), [("none", 2), ("optimizer", 2), ("gradients", 4), ("full", 6)]
)
def test_the_replicas_exchange_what_their_sharding_needs(sharding, passes):
    """Each of two micro-batches has its own collectives once the gradients are sharded."""
    run = train(gpus=8, global_batch=16, sharding=sharding)
    moved = sum(
        (1 + (op == "allreduce")) * size * count for (op, _, size), count in calls(run).items()
    )
    assert moved == pytest.approx(passes * 2 * gpt(**SMALL).parameters, rel=1e-3)


def test_experts_exchange_their_tokens_four_times_for_each_layer():
    Path("config.json").write_text(json.dumps(MIXTRAL))
    options = {"model": "config.json", "gpus": 16, "global_batch": 16, "node_model": "detailed"}
    divided, whole = train(**options, expert_parallel=8), train(**options)
    assert calls(divided)["alltoall", 8, 2 * 2 * 2048 * 1024] == 4 * 2
    assert divided.metrics["gpu_memory_gb"] < whole.metrics["gpu_memory_gb"]


def test_overlap_fp8_and_flash_attention_each_gain():
    options = {"machine": "h100-cluster", "hidden": 8192, "heads": 64, "tensor_parallel": 4}
    usual = step(**options)
    for change in ({"overlap": True}, {"precision": "fp8"}, {"attention": "flash3"}):
        assert 0.5 * usual < step(**options, **change) < 0.98 * usual, change


def test_small_kernels_wait_for_the_host():
    options = {"gpus": 1, "hidden": 256, "heads": 4, "sequence": 64}
    assert step(**options, framework_time="200us") == pytest.approx(
        2 * step(**options, framework_time="100us"), rel=0.02
    )


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        ("--gpus 8 --tensor-parallel 8", "Its host launches kernels for 9"),
        ("--gpus 8 --pipeline-parallel 8 --global-batch 2", "stand idle for 78% of the passes"),
        ("--gpus 8 --set gpu_node.slow_gpus=3", "take 2 times as long on GPU 3"),
    ],
)
def test_the_headline_names_what_holds_a_step_up(arguments, note):
    command = ["run", "llm_training", "--engine=builtin", "--no-report"]
    assert note in orrery(*command, *arguments.split()).stdout
    assert note not in orrery(*command, "--gpus=8").stdout


def test_the_stages_wait_for_each_other_before_the_update():
    job = pipeline(4, global_batch=4)
    parts = sum(job[f"{part}_s"] for part in ("compute", "memory", "network", "waiting"))
    assert parts == pytest.approx(job["runtime_s"], rel=0.005)


def test_flash_attention_on_an_old_gpu_gets_a_warning():
    run = train(machine="dgx1", gpus=1, global_batch=1, framework="nemo")
    assert "too old for FlashAttention" in " ".join(run.warnings)


def test_mfu_is_the_models_arithmetic_over_the_peak():
    run = train(gpus=8, global_batch=64)
    # This is equation 7 of Korthikanti et al.
    flop = 72 * 64 * 8 * 2048 * 2048**2 * (1 + 2048 / (6 * 2048) + 51200 / (12 * 2048 * 8))
    assert run.metrics["mfu"] == pytest.approx(flop / (8 * 312e12 * run.metrics["step_s"]))


def test_engines_agree_and_a_restart_changes_nothing(sst):
    options = {
        **SMALL,
        "gpus": 32,
        "tensor_parallel": 4,
        "pipeline_parallel": 2,
        "framework": "nemo",
    }
    assert_same_on_every_engine(sst, "llm_training", **options)
    assert_restart_changes_nothing(sst, "llm_training", "150ms", **options)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--model gpt3-6.7b --gpus 8 --global-batch 8", "a GPU needs"),
        ("--model gpt3-175b --gpus 8 --global-batch 8", "a GPU needs"),
        ("--gpus 12 --tensor-parallel 8", "does not divide 12"),
        ("--gpus 8 --global-batch 12", "with --global-batch 16;"),
        ("--model gpt3-6.7b --gpus 4 --sequence 2047 --framework nemo --micro-batch 16", "needs"),
        ("--gpus 6 --tensor-parallel 3", "does not divide 16 heads"),
        ("--gpus 32 --pipeline-parallel 32", "exceed the 24 layers"),
        ("--gpus 8 --interleave 2", "interleave needs 2 or more stages"),
        ("--gpus 8 --context-parallel 2", "needs FlashAttention"),
        ("--gpus 8 --expert-parallel 2", "the 1 expert and the 8 replicas"),
    ],
)
def test_a_layout_is_refused_with_one_that_works(arguments, cause):
    command = ["run", "llm_training", "--engine=builtin", *arguments.split()]
    message = refusal(*command)
    assert cause in message
    advice = re.search("It would work with (.*);", message)[1]
    assert "Step " in orrery(*command, *advice.split()).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model lama3.1-8b", "did you mean 'llama3.1-8b'"),
        ("--layers 4", "also needs --hidden and --heads"),
        ("--model mpt-1b --heads 4", "use one of them"),
        ("--precision fp8", "lack; use bf16"),
        ("--gpus 1 --sharding full", "needs 2 or more replicas"),
        ("--set cuda.call_time=1us", "which has --framework-time"),
        ("--set nccl.library=nccl2", "which runs nccl2.27"),
        ("--set gpu_node.slow_gpus=1 --slowdown 1.5", "needs a slow link"),
        ("--machine lumi", "has none"),
        ("--set gpu_node.slow_gpus=99", "no job runs on its node"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    assert message in refusal("run", "llm_training", "--engine=builtin", *arguments.split())


def test_plan_ranks_layouts_that_run_as_it_says():
    model = ["--model=gpt3-6.7b", "--gpus=16", "--global-batch=32", "--micro-batch=2"]
    layouts = json.loads(orrery("plan", *model, "--simulate=4", "--json").stdout)["layouts"]
    assert {one["micro_batch"] for one in layouts} == {2}
    assert max(one["gpu_memory_gb"] for one in layouts) <= 80 * 2**30 / 1e9
    steps = [one["step_s"] for one in layouts[:4]]
    assert steps == sorted(steps)
    for layout in (layouts[0], layouts[len(layouts) // 2], layouts[-1]):
        orrery(
            *shlex.split(layout["command"])[1:],
            "--engine=builtin",
            "--out",
            out := f"run{id(layout)}",
        )
        ran = Run(out).metrics["step_s"]
        assert ran == pytest.approx(layout["step_s"] or ran)
        assert ran == pytest.approx(layout["estimated_step_s"], rel=0.15)
    assert ran > 1.2 * steps[0]


def test_plan_leaves_out_the_options_that_a_layout_has_no_use_for():
    given = ["--gpus=2", "--global-batch=2", "--sharding=full", "--sequence-parallel=on"]
    layouts = json.loads(orrery("plan", *given, "--simulate=0", "--json").stdout)["layouts"]
    for command in {one["tensor_parallel"]: one["command"] for one in layouts}.values():
        assert "Step " in orrery(*shlex.split(command)[1:], "--engine=builtin").stdout


def test_plan_names_a_layout_with_room_if_the_best_fills_the_gpus():
    model = ["--model=gpt3-6.7b", "--gpus=16", "--global-batch=32", "--micro-batch=2"]
    printed = orrery("plan", *model, "--tensor-parallel=1", "--simulate=0").stdout
    assert "It fills 93% of a GPU" in printed
    assert printed.endswith("--sharding full\n")


def test_plan_says_how_many_gpus_would_do():
    message = refusal("plan", "--model=gpt3-175b", "--gpus=8", "--global-batch=64")
    assert re.search(r"no layout fits .* --gpus 64", message)
