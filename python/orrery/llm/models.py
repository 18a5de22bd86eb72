# SPDX-License-Identifier: BSD-3-Clause
"""The shapes of decoder-only transformers."""

from dataclasses import dataclass, replace

from orrery.errors import InputError

_LARGEST = {"layers": 10**4, "experts": 10**4}


@dataclass(frozen=True, kw_only=True)
class Transformer:
    name: str
    layers: int
    hidden: int
    heads: int
    #: Several heads may share their keys and values, as in grouped-query attention.
    kv_heads: int
    head_size: int
    #: The MLP, or each of its experts, has this width.
    ffn: int
    vocabulary: int
    #: Unless a run says otherwise, it trains on sequences of this many tokens.
    sequence: int = 2048
    #: The MLP has a third matrix, as in SwiGLU.
    is_gated: bool = False
    #: A token's position rotates its queries and keys, or with ALiBi biases its scores. With
    #: neither, each position has an embedding.
    is_rotary: bool = False
    has_alibi: bool = False
    has_biases: bool = False
    has_dropout: bool = False
    #: The output layer has the embedding's weights.
    is_tied: bool = False
    #: Each MLP is this many experts, of which a token passes ``active_experts``.
    experts: int = 1
    active_experts: int = 1
    #: A token sees at most this many tokens before it. With 0 it sees all.
    window: int = 0
    #: In this many of the layers, a token sees all before it in spite of the window.
    full_layers: int = 0

    def __post_init__(self) -> None:
        names = (
            "layers hidden heads kv_heads head_size ffn vocabulary sequence experts active_experts"
        )
        for name in names.split():
            if not 1 <= getattr(self, name) <= (most := _LARGEST.get(name, 10**8)):
                raise InputError(
                    f"{self.name}: {name} is {getattr(self, name)}, but must be from 1 to {most:,}"
                )
        if self.window < 0 or not 0 <= self.full_layers <= self.layers:
            raise InputError(
                f"{self.name}: window must be 0 or more, and full_layers from 0 to {self.layers}"
            )
        if self.heads % self.kv_heads:
            raise InputError(
                f"{self.name}: its {self.heads} heads cannot share {self.kv_heads} heads of keys "
                "evenly"
            )
        if self.active_experts > self.experts:
            raise InputError(
                f"{self.name}: a token passes {self.active_experts} experts, but there are "
                f"{self.experts}"
            )

    @property
    def embedded_positions(self) -> int:
        return 0 if self.is_rotary or self.has_alibi else self.sequence

    @property
    def windows(self) -> list[tuple[int, int]]:
        """Each pair is a number of layers, and the most tokens that a token sees in them."""
        window = min(self.window or self.sequence, self.sequence)
        return [(self.full_layers, self.sequence), (self.layers - self.full_layers, window)]

    @property
    def attention_weights(self) -> int:
        return 2 * self.hidden * self.head_size * (self.heads + self.kv_heads)

    @property
    def mlp_weights(self) -> int:
        """These are the weights of one expert."""
        return (2 + self.is_gated) * self.hidden * self.ffn

    @property
    def small_parameters(self) -> int:
        """A layer has this many in its norms, its biases and its router."""
        biases = (self.heads + 2 * self.kv_heads) * self.head_size + self.ffn + 4 * self.hidden
        return (
            2 * self.hidden
            + biases * self.has_biases
            + self.hidden * self.experts * (self.experts > 1)
        )

    @property
    def parameters(self) -> int:
        layer = self.attention_weights + self.experts * self.mlp_weights + self.small_parameters
        rows = self.vocabulary * (2 - self.is_tied) + self.embedded_positions
        return self.layers * layer + self.hidden * (rows + 1 + self.has_biases)

    @property
    def flop_per_token(self) -> int:
        """MFU counts this: both passes with no recomputation, and attention with no mask."""
        layer = self.attention_weights + self.active_experts * self.mlp_weights
        seen = sum(layers * window for layers, window in self.windows)
        scores = 2 * self.heads * self.head_size * seen
        return 6 * (self.layers * layer + scores + self.hidden * self.vocabulary)


def gpt(layers: int, hidden: int, heads: int, name: str = "") -> Transformer:
    """Returns a GPT as Megatron-LM builds it."""
    if heads < 1 or hidden % heads:
        raise InputError(f"hidden is {hidden}, which does not divide into {heads} heads")
    return Transformer(
        name=name or f"GPT of {layers} x {hidden}",
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=heads,
        head_size=hidden // heads,
        ffn=4 * hidden,
        vocabulary=51200,
        has_biases=True,
        has_dropout=True,
        is_tied=True,
    )


def _llama(name: str, layers: int, hidden: int, heads: int, ffn: int) -> Transformer:
    return Transformer(
        name=name,
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=8,
        head_size=128,
        ffn=ffn,
        vocabulary=128256,
        sequence=8192,
        is_gated=True,
        is_rotary=True,
    )


def _mpt(size: str, layers: int, hidden: int, heads: int) -> Transformer:
    return replace(gpt(layers, hidden, heads, f"mpt-{size}"), vocabulary=50368, has_dropout=False)


# The shapes are those of Brown et al. (2020) for GPT-3, of Korthikanti et al. (2022) for the next
# three, of Meta's and Mistral's papers, and of the benchmarks in MosaicML's LLM Foundry.
MODELS = {
    model.name: model
    for model in (
        gpt(24, 2048, 16, "gpt3-1.3b"),
        gpt(32, 4096, 32, "gpt3-6.7b"),
        gpt(96, 12288, 96, "gpt3-175b"),
        gpt(48, 6144, 64, "megatron-22b"),
        gpt(105, 20480, 128, "turing-530b"),
        gpt(128, 25600, 160, "megatron-1t"),
        _llama("llama3.1-8b", 32, 4096, 32, 14336),
        _llama("llama3.1-70b", 80, 8192, 64, 28672),
        _llama("llama3.1-405b", 126, 16384, 128, 53248),
        replace(
            _llama("mixtral-8x7b", 32, 4096, 32, 14336),
            vocabulary=32000,
            experts=8,
            active_experts=2,
        ),
        _mpt("125m", 12, 768, 12),
        _mpt("350m", 24, 1024, 16),
        _mpt("760m", 24, 1536, 12),
        _mpt("1b", 24, 2048, 16),
        _mpt("3b", 32, 2560, 20),
        _mpt("7b", 32, 4096, 32),
        _mpt("13b", 40, 5120, 40),
        _mpt("30b", 48, 7168, 56),
        _mpt("70b", 80, 8192, 64),
    )
}
