# SPDX-License-Identifier: BSD-3-Clause
"""Reads a transformer's shape from the config.json of Hugging Face's Transformers."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from orrery import inputs
from orrery.errors import InputError
from orrery.llm.models import Transformer
from orrery.textfiles import error_at, read_lines


class _Family(NamedTuple):
    """A config does not state these fields of ``Transformer``. Its model_type implies them."""

    is_gated: bool = False
    is_rotary: bool = False
    has_biases: bool = False
    is_tied: bool = False


_LLAMA = _Family(is_gated=True, is_rotary=True)
_FAMILIES = {
    kind: family
    for kinds, family in (
        ("gpt2 gpt_bigcode opt", _Family(has_biases=True, is_tied=True)),
        ("gpt_neox gptj phi", _Family(is_rotary=True, has_biases=True)),
        ("starcoder2", _Family(is_rotary=True, has_biases=True, is_tied=True)),
        ("mpt", _Family(is_tied=True)),
        ("llama mistral mixtral qwen2 qwen3 qwen3_moe phi3 olmo olmo2 olmoe granite", _LLAMA),
        ("gemma gemma2 gemma3_text smollm3", _LLAMA._replace(is_tied=True)),
    )
    for kind in kinds.split()
}
_GEMMA2 = {"head_dim": 256, "num_key_value_heads": 4, "sliding_window": 4096}
#: A config may leave out a key that has the default of its class in Transformers.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "gpt_bigcode": {"multi_query": True},
    "starcoder2": {"num_key_value_heads": 2},
    "mistral": {"num_key_value_heads": 8, "sliding_window": 4096},
    "mixtral": {"num_key_value_heads": 8, "num_local_experts": 8, "num_experts_per_tok": 2},
    "qwen2": {"use_sliding_window": False, "max_window_layers": 28},
    "qwen3": {"use_sliding_window": False, "max_window_layers": 28, "head_dim": 128},
    "qwen3_moe": {"use_sliding_window": False, "num_key_value_heads": 4, "num_experts": 128},
    "olmoe": {"num_experts": 64, "num_experts_per_tok": 8},
    "smollm3": {"use_sliding_window": False, "num_key_value_heads": 4},
    "gemma": {"head_dim": 256, "num_key_value_heads": 16},
    "gemma2": _GEMMA2 | {"sliding_window_pattern": 2},
    "gemma3_text": _GEMMA2
    | {"sliding_window_pattern": 6, "num_attention_heads": 8, "vocab_size": 262208}
    | {"max_position_embeddings": 131072},
}
#: A config that sets one of these keys does not describe a stack of equal decoder layers.
_NOT_MODELLED = {
    "is_encoder_decoder": "an encoder",
    "use_bidirectional_attention": "an encoder",
    "add_cross_attention": "cross-attention",
    "cross_attention_layers": "cross-attention",
    "kv_lora_rank": "latent attention",
    "n_shared_experts": "shared experts",
    "shared_expert_intermediate_size": "shared experts",
    "first_k_dense_replace": "dense layers among those with experts",
    "mlp_only_layers": "dense layers among those with experts",
    "state_size": "state-space layers",
    "block_types": "layers of several kinds",
    "block_configs": "layers of several kinds",
    "hidden_size_per_layer_input": "an embedding for each layer",
}
#: Where a config has one of these keys, it must have one of the values.
_ONLY = {
    "decoder_sparse_step": ((1,), "dense layers among those with experts"),
    "ffn_type": (("mptmlp", "mptglu", "te_ln_mlp"), "that kind of MLP"),
}
_DROPOUTS = ("resid_pdrop", "hidden_dropout", "dropout", "residual_dropout")
#: A model may know longer sequences than it is trained on, so a run takes at most this by default.
_LONGEST_USUAL = 8192


class _Config(dict[str, Any]):
    def __init__(self, path: Path, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.path = path

    def size(self, names: str, default: int | None = None, least: int = 1) -> int:
        """Returns the value of the first of the keys that is set. ``names`` has spaces between."""
        name = next((name for name in names.split() if self.get(name) is not None), None)
        if name is None:
            if default is None:
                keys = " or ".join(names.split())
                raise InputError(
                    f"{self.path} has no {keys}; add it, if it describes a transformer"
                )
            return default
        value = self[name]
        if isinstance(value, str) and value.isdecimal() and len(value) < 10:
            value = int(value)
        if type(value) not in (int, float) or not least <= value < 1e9 or value % 1:
            raise InputError(
                f"{self.path}: {name} is {str(value)[:40]!r}, but must be a whole number from "
                f"{least} to a billion"
            )
        return int(value)

    def not_modelled(self, key: str, what: str) -> InputError:
        return InputError(f"{self.path} has {key}, but Orrery does not model {what}")


def read_config(path: str | Path) -> Transformer:
    """``path`` is the file, or the model's folder."""
    path = Path(path) / "config.json" if Path(path).is_dir() else Path(path)
    config = _load(path)
    family, size = _family_of(config), config.size
    hidden, heads = size("hidden_size n_embd d_model"), size("num_attention_heads n_head n_heads")
    if config.get("head_dim") is None and hidden % heads:
        raise InputError(f"{path}: a width of {hidden} does not divide into {heads} heads")
    if size("word_embed_proj_dim", hidden) != hidden:
        raise config.not_modelled("word_embed_proj_dim", "an embedding of another width")
    layers = size("num_hidden_layers n_layer n_layers")
    experts = size("num_local_experts num_experts n_routed_experts", 1)
    is_multi_query = config.get("multi_query") or config.get("attn_type") == "multiquery_attention"
    window, full_layers = _window_of(config, layers)
    return Transformer(
        name=_name_of(path),
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=size("num_key_value_heads kv_n_heads", 1 if is_multi_query else heads),
        head_size=size("head_dim", hidden // heads),
        ffn=_mlp_width(config, family, hidden, experts),
        vocabulary=size("vocab_size"),
        sequence=min(size("max_position_embeddings n_positions max_seq_len", 2048), _LONGEST_USUAL),
        is_gated=family.is_gated or config.get("ffn_type") == "mptglu",
        is_rotary=family.is_rotary or bool(config.get("rope")),
        has_alibi=bool(config.get("alibi")),
        has_biases=family.has_biases,
        has_dropout=any(config.get(name) for name in _DROPOUTS),
        is_tied=bool(config.get("tie_word_embeddings", family.is_tied)),
        experts=experts,
        active_experts=size("num_experts_per_tok") if experts > 1 else 1,
        window=window,
        full_layers=full_layers,
    )


def _name_of(path: Path) -> str:
    """Hugging Face's cache keeps a config in models--OWNER--NAME/snapshots/REVISION."""
    if path.name != "config.json":
        return path.stem
    folder = path.parent.resolve()
    is_cached = folder.parent.name == "snapshots"
    return folder.parent.parent.name.rpartition("--")[2] if is_cached else folder.name


def _load(path: Path) -> _Config:
    try:
        stored = json.loads("\n".join(read_lines(path)))
    except json.JSONDecodeError as error:
        raise error_at(path, error.lineno, f"it is not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} is nested too deeply, or has too long a number") from None
    if not isinstance(stored, dict):
        raise InputError(f"{path} is no config.json, since it holds no object")
    if stored.get("quantization_config"):
        inputs.warn(f"{path} describes quantized weights, but here all are trained at 16 bits.")
    if isinstance(stored.get("text_config"), dict):
        inputs.warn(f"Only the language model in {path} is trained.")
        shared = {
            key: stored[key] for key in ("vocab_size", "tie_word_embeddings") if key in stored
        }
        stored = shared | stored["text_config"]
    for part in ("attn_config", "ffn_config"):  # MPT keeps some of its sizes in these.
        if isinstance(stored.get(part), dict):
            stored = stored[part] | stored
    own = {key.lower(): value for key, value in stored.items()}
    own["model_type"] = str(own.get("model_type") or "").lower()
    config = _Config(path, _DEFAULTS.get(own["model_type"], {}) | own)
    for key, what in _NOT_MODELLED.items():
        if config.get(key):
            raise config.not_modelled(key, what)
    for key, (values, what) in _ONLY.items():
        if config.get(key) not in (None, *values):
            raise config.not_modelled(f"the {key} {config[key]!r:.40}", what)
    return config


def _family_of(config: _Config) -> _Family:
    path, kind = config.path, config["model_type"]
    if kind in _FAMILIES:
        return _FAMILIES[kind]
    if not kind:
        raise InputError(f"{path} has no model_type; add one of {', '.join(_FAMILIES)}")
    if difference := _difference_from_llama(config):
        raise InputError(
            f"{path} has the model_type '{kind[:40]}', which Orrery does not know; it reads "
            f"{', '.join(_FAMILIES)}, and others that are built like Llama, which {difference}"
        )
    inputs.warn(f"{path} has the model_type '{kind[:40]}', which is taken to be built like Llama.")
    return _LLAMA


def _difference_from_llama(config: _Config) -> str:
    """It completes the sentence "Llama ...", and is empty if the config shows no difference."""
    for key, value in config.items():
        if value and re.search("moe|expert|mamba|ssm", key):
            return f"has no {key[:40]}"
    if "rms_norm_eps" not in config:
        return "has rms_norm_eps"
    if "ForMaskedLM" in str(config.get("architectures")):
        return "is no encoder"
    # An MLP with another activation may have two matrices or three, and the config does not say.
    activation = str(config.get("hidden_act") or config.get("hidden_activation") or "silu")
    if activation not in ("silu", "swish", "swiglu"):
        return f"has the activation silu, not {activation[:40]}"
    return ""


def _mlp_width(config: _Config, family: _Family, hidden: int, experts: int) -> int:
    names = "moe_intermediate_size " * (experts > 1)
    names += "intermediate_size n_inner ffn_dim ffn_hidden_size"
    if family.is_gated:
        return config.size(names)
    ratio = config.get("expansion_ratio")
    if isinstance(ratio, float) and 0 < ratio < 1000:
        return config.size(names, round(ratio * hidden))
    return config.size(names, config.size("expansion_ratio", 4) * hidden)


def _window_of(config: _Config, layers: int) -> tuple[int, int]:
    """Returns the sliding window or 0, and how many layers see all tokens in spite of it."""
    kinds = config.get("layer_types")
    kinds = kinds if isinstance(kinds, list) else []
    for kind in kinds:
        if kind not in ("full_attention", "sliding_attention"):
            raise config.not_modelled(f"{kind!r:.40} in layer_types", "such layers")
    if not config.get("sliding_window") or not config.get("use_sliding_window", True):
        return 0, 0
    if kinds:
        full = layers * kinds.count("full_attention") // len(kinds)
    elif "sliding_window_pattern" in config:
        full = layers // config.size("sliding_window_pattern")
    else:
        full = min(config.size("max_window_layers", 0, least=0), layers)
    return config.size("sliding_window"), full
