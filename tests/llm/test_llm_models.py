# SPDX-License-Identifier: BSD-3-Clause
"""Transformers' shapes, their memory, and the order of their passes."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from orrery import InputError, inputs
from orrery.llm import MODELS, gpt, read_config, search, validation
from orrery.llm.layout import Layout
from orrery.llm.memory import fullest, stage_memory, stage_parameters
from orrery.llm.operations import Blocks
from orrery.llm.schedule import passes

LLAMA = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_hidden_layers": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "vocab_size": 128256,
}
GPT2 = {"model_type": "gpt2", "n_embd": 768, "n_head": 12, "n_layer": 12, "n_inner": None}
GPT2 |= {"n_positions": 1024, "vocab_size": 50257, "resid_pdrop": 0.1}
MIXTRAL = LLAMA | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}


def read(config):
    Path("mine").mkdir(exist_ok=True)
    Path("mine/config.json").write_text(json.dumps(config))
    return read_config("mine")


@pytest.mark.parametrize(
    ("config", "parameters"),
    [
        (GPT2, 124_439_808),
        (LLAMA, 8_030_261_248),
        (MIXTRAL | {"vocab_size": 32000}, 46_702_792_704),
    ],
)
def test_a_config_has_the_parameters_of_the_published_weights(config, parameters):
    assert read(config).parameters == parameters


def shaped(kind, layers, hidden, ffn, **more):
    sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "intermediate_size": ffn}
    return {"model_type": kind, **sizes, **more}


def with_heads(heads, keys, vocabulary):
    return {"num_attention_heads": heads, "num_key_value_heads": keys, "vocab_size": vocabulary}


GEMMA3 = {"model_type": "gemma3", "text_config": shaped("gemma3_text", 34, 2560, 10240)}
GEMMA3["text_config"]["sliding_window"] = 1024
GEMMA2 = shaped("gemma2", 42, 3584, 14336, **with_heads(16, 8, 256000), sliding_window=4096)
MISTRAL = shaped("mistral", 32, 4096, 14336, **with_heads(32, 8, 32000), sliding_window=4096)
QWEN2 = shaped("qwen2", 28, 3584, 18944, **with_heads(28, 4, 152064), sliding_window=1024)
QWEN3_MOE = shaped("qwen3_moe", 48, 2048, 6144, **with_heads(32, 4, 151936), head_dim=128)
QWEN3_MOE |= {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}
MPT = {"model_type": "mpt", "d_model": 4096, "n_heads": 32, "n_layers": 32, "expansion_ratio": 4}
MPT |= {"vocab_size": 50432, "max_seq_len": 2048, "attn_config": {"alibi": True}}


@pytest.mark.parametrize(
    ("config", "billions"),
    [
        (GEMMA3, 3.880),
        (GEMMA2, 9.242),
        (MISTRAL, 7.242),
        (QWEN2, 7.616),
        (QWEN3_MOE, 30.53),
        (MPT, 6.649),
    ],
)
def test_each_family_has_its_published_size(config, billions):
    assert read(config).parameters / 1e9 == pytest.approx(billions, rel=3e-4)


def test_mpt_keeps_its_kinds_of_attention_and_mlp_in_nested_objects():
    attention = {"attn_type": "grouped_query_attention", "kv_n_heads": 8, "rope": True}
    nested = {"attn_config": attention, "ffn_config": {"ffn_type": "mptglu"}}
    model = read(MPT | nested | {"expansion_ratio": 3.5})
    assert (model.kv_heads, model.is_gated, model.is_rotary, model.ffn) == (8, True, True, 14336)
    assert read(MPT | {"attn_config": {"attn_type": "multiquery_attention"}}).kv_heads == 1


@pytest.mark.parametrize(
    ("config", "windows"),
    [
        (MISTRAL, {4096: 32}),
        (MISTRAL | {"sliding_window": None}, {8192: 32}),
        (GEMMA2, {8192: 21, 4096: 21}),
        (GEMMA3, {8192: 5, 1024: 29}),
        (QWEN2, {8192: 28}),
        (QWEN2 | {"use_sliding_window": True, "max_window_layers": 20}, {8192: 20, 1024: 8}),
        (
            MISTRAL | {"layer_types": ["full_attention", *["sliding_attention"] * 3] * 8},
            {8192: 8, 4096: 24},
        ),
    ],
)
def test_a_window_limits_the_layers_that_the_family_says(config, windows):
    model = replace(read(config), sequence=8192)
    assert {window: layers for layers, window in model.windows if layers} == windows
    blocks = Blocks(Layout.of(model, {"attention": "flash2"}))
    (keys,) = (
        dict(one.kernel)["keys"] for one in blocks.forward["layer"] if "forward" in one.label
    )
    seen = sum(n * min(query, w) for w, n in windows.items() for query in range(8192))
    assert keys == pytest.approx(seen / 8192 / model.layers + 64, abs=2)


def test_named_models_have_their_published_sizes():
    sizes = {"gpt3-175b": 175, "llama3.1-70b": 70.55, "llama3.1-405b": 405.85, "mpt-7b": 6.659}
    assert {name: MODELS[name].parameters / 1e9 for name in sizes} == pytest.approx(
        sizes, rel=0.003
    )


def test_an_unknown_relative_of_llama_is_read_with_a_warning(monkeypatch):
    monkeypatch.setattr(inputs, "warnings", [])
    assert read(LLAMA | {"model_type": "vicuna"}).is_gated
    assert "built like Llama" in inputs.warnings[0]


def test_a_config_in_the_cache_has_its_models_name():
    folder = Path("models--owner--tiny/snapshots/3fa9")
    folder.mkdir(parents=True)
    Path("blob").write_text(json.dumps(LLAMA | {"hidden_size": "4096"}))
    (folder / "config.json").symlink_to(Path("blob").resolve())
    assert (read_config(folder).name, read_config(folder).hidden) == ("tiny", 4096)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (GPT2 | {"model_type": "bert"}, "model_type 'bert'"),
        (LLAMA | {"kv_lora_rank": 512}, "latent attention"),
        (LLAMA | {"hidden_size": "large"}, "hidden_size is 'large'"),
        (LLAMA | {"num_key_value_heads": 5}, "cannot share 5"),
        (LLAMA | {"vocab_size": None}, "has no vocab_size"),
        (LLAMA | {"model_type": "arcee", "hidden_act": "relu2"}, "silu, not relu2"),
        (LLAMA | {"model_type": "other", "architectures": ["OtherForMaskedLM"]}, "no encoder"),
        (LLAMA | {"cross_attention_layers": [3, 8]}, "cross-attention"),
        (LLAMA | {"block_types": ["recurrent", "attention"]}, "layers of several kinds"),
        (LLAMA | {"layer_types": ["conv"]}, "'conv' in layer_types"),
        (QWEN3_MOE | {"decoder_sparse_step": 2}, "dense layers among"),
        (MPT | {"ffn_config": {"ffn_type": "mb_dmoe"}}, "ffn_type 'mb_dmoe'"),
        (GPT2 | {"model_type": "opt", "word_embed_proj_dim": 512}, "another width"),
        ([LLAMA], "holds no object"),
        (LLAMA | {"model_type": None}, "has no model_type"),
        (LLAMA | {"model_type": "jamba", "mamba_d_state": 16}, "which has no mamba_d_state"),
    ],
)
def test_other_configs_are_refused_by_their_cause(config, message):
    with pytest.raises(InputError, match=message):
        read(config)


@pytest.mark.parametrize(
    ("options", "per_value"),
    [
        ({}, 10 + 24 / 8 + 5 * 96 * 2048 / (12288 * 8)),
        ({"sequence_parallel": True}, 34 / 8 + 5 * 96 * 2048 / (12288 * 8)),
        ({"sequence_parallel": True, "recompute": "selective"}, 34 / 8),
        ({"recompute": "full"}, 2),
    ],
)
def test_activations_are_those_of_korthikantis_table_2(options, per_value):
    def activations(layers):
        given = {"gpus": 16, "tensor_parallel": 8, "pipeline_parallel": 2, **options}
        return stage_memory(Layout.of(gpt(layers, 12288, 96), given), 0).activations

    # The first of two stages has two micro-batches under way, so it holds as many layers as there
    # are.
    assert activations(10) - activations(8) == pytest.approx(2 * per_value * 2048 * 12288)


@pytest.mark.parametrize(("sharding", "each"), [("none", 16), ("optimizer", 4 + 12 / 64)])
def test_sharding_divides_the_state(sharding, each):
    model = MODELS["gpt3-6.7b"]
    memory = fullest(Layout.of(model, {"gpus": 64, "sharding": sharding}))
    assert sum(memory[:3]) == pytest.approx(each * model.parameters, rel=1e-4)


@pytest.mark.parametrize(("bits", "each"), [(16, 20), (32, 18)])
def test_with_few_activations_the_update_needs_the_bytes_that_megatron_states(bits, each):
    """Megatron-LM gives these figures in the documentation of its distributed optimizer."""
    model = replace(MODELS["gpt3-6.7b"], sequence=16)
    memory = fullest(Layout.of(model, {"gpus": 1, "gradient_bits": bits}))
    assert sum(memory) == pytest.approx(each * model.parameters, rel=0.002)


def test_a_single_replica_has_nothing_to_shard():
    given = {"gpus": 8, "tensor_parallel": 8}
    whole, sharded = (
        fullest(Layout.of(MODELS["gpt3-6.7b"], given | {"sharding": one}))
        for one in ("none", "full")
    )
    assert whole == sharded


def test_fsdp_keeps_the_embedding_and_the_output_layer_gathered():
    model = MODELS["llama3.1-8b"]
    memory = fullest(Layout.of(model, {"gpus": 64, "sharding": "full"}))
    ends = 2 * model.vocabulary * model.hidden
    assert memory.weights == pytest.approx(2 * (ends + (model.parameters - ends) / 16), rel=1e-4)


def test_every_measured_run_fits_its_gpus():
    for study in validation.STUDIES:
        for row in validation.rows_of(study):
            given = {**study.options, **row}
            sizes = [int(given[name]) for name in ("layers", "hidden", "heads") if name in given]
            model = gpt(*sizes) if sizes else MODELS[given["model"]]
            model = replace(model, sequence=int(given.get("sequence", model.sequence)))
            layout = Layout.of(
                model,
                {k: v for k, v in given.items() if k in Layout.__annotations__ and k != "model"},
            )
            assert (
                sum(fullest(layout)) < (40 if given["machine"] == "azure-a100" else 80) * 2**30
            ), row


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"gpus": 12, "tensor_parallel": 8}, "--tensor-parallel 4"),
        ({"gpus": 8, "micro_batch": 2}, "--micro-batch 1"),
        ({"gpus": 8, "global_batch": 4 * 2**20}, "--global-batch 512"),
    ],
)
def test_the_advice_is_the_nearest_layout(given, advice):
    given = {"framework": "nemo", **given}
    with pytest.raises(InputError, match=f"It would work with {advice};"):
        search.check(Layout.of(MODELS["llama3.1-8b"], given), given, 80 * 2**30, 8)


def test_the_stages_hold_the_model_once():
    given = {"gpus": 128, "tensor_parallel": 8, "pipeline_parallel": 16}
    layout = Layout.of(MODELS["llama3.1-405b"], given)
    assert layout.chunks == [7, *[8] * 14, 7]
    held = 8 * sum(sum(stage_parameters(layout, stage)) for stage in range(16))
    assert held == pytest.approx(layout.model.parameters, rel=1e-3)


@pytest.mark.parametrize("name", ["gpt3-1.3b", "llama3.1-8b", "mixtral-8x7b"])
@pytest.mark.parametrize("tensor", [1, 4])
def test_the_products_add_up_to_the_models_arithmetic(name, tensor):
    model = MODELS[name]
    blocks = Blocks(Layout.of(model, {"gpus": 8, "tensor_parallel": tensor}))

    def flop(part):
        kernels = (dict(one.kernel) for one in blocks.forward[part] + blocks.backward[part])
        return sum(
            2 * one["m"] * one["n"] * one["k"] * one["count"] for one in kernels if "m" in one
        )

    total = tensor * (model.layers * flop("layer") + flop("output"))
    assert total == pytest.approx(model.flop_per_token * model.sequence, rel=1e-3)


def order(stage, **given):
    layout = Layout.of(gpt(8, 64, 1), {"gpus": given["pipeline_parallel"], **given})
    return " ".join(f"{'F' if one.is_forward else 'B'}{one.chunk}" for one in passes(layout, stage))


def test_the_passes_are_in_megatrons_order():
    assert order(0, pipeline_parallel=3, global_batch=4) == "F0 F0 F0 B0 F0 B0 B0 B0"
    assert order(2, pipeline_parallel=3, global_batch=2) == "F2 B2 F2 B2"
    interleaved = order(1, pipeline_parallel=2, interleave=2, global_batch=4)
    assert interleaved == "F1 F1 F3 B3 F3 B3 F1 B1 F1 B1 F3 B3 F3 B3 B1 B1"
