"""What each architecture calls its weights in a safetensors file."""

from collections.abc import Mapping
from typing import NamedTuple

OUTPUT_TABLE = "lm_head.weight"


class Names(NamedTuple):
    """A name may hold `{side}`, which is encoder or decoder, and `{layer}`."""

    base: str  # It comes before every name but the head's, unless the file has no head.
    table: str
    stack: Mapping[str, str]
    block: str
    in_block: Mapping[str, str]
    classes: Mapping[str, str]  # in `transformers`, by what the model is used as
    pooler: str = ""  # the hidden layer of a classifier's head
    readout: str = "classifier"
    pooler_activation: str = "tanh"
    transposed: bool = True  # whether a kernel is stored as [outputs, inputs]


def _encoder_classes(stem: str) -> dict[str, str]:
    return {
        "classifier": f"{stem}ForSequenceClassification",
        "tagger": f"{stem}ForTokenClassification",
        "retriever": f"{stem}Model",
    }


def _attention(
    part: str, prefix: str, query: str, key: str, value: str, out: str
) -> dict[str, str]:
    names = {"query": query, "key": key, "value": value, "output": out}
    return {f"{part}.{target}": f"{prefix}.{name}" for target, name in names.items()}


_BERT = Names(
    base="bert.",
    table="embeddings.word_embeddings",
    stack={
        "positions": "embeddings.position_embeddings",
        "token_types": "embeddings.token_type_embeddings",
        "norm": "embeddings.LayerNorm",
    },
    block="encoder.layer.{layer}.",
    in_block={
        **_attention(
            "attention", "attention", "self.query", "self.key", "self.value", "output.dense"
        ),
        "attention.norm": "attention.output.LayerNorm",
        "feed_forward.up": "intermediate.dense",
        "feed_forward.down": "output.dense",
        "feed_forward.norm": "output.LayerNorm",
    },
    classes=_encoder_classes("Bert"),
    pooler="bert.pooler.dense",
)
_ROBERTA = _BERT._replace(
    base="roberta.",
    classes=_encoder_classes("Roberta"),
    pooler="classifier.dense",
    readout="classifier.out_proj",
)
_DISTILBERT = _BERT._replace(
    base="distilbert.",
    block="transformer.layer.{layer}.",
    in_block={
        **_attention("attention", "attention", "q_lin", "k_lin", "v_lin", "out_lin"),
        "attention.norm": "sa_layer_norm",
        "feed_forward.up": "ffn.lin1",
        "feed_forward.down": "ffn.lin2",
        "feed_forward.norm": "output_layer_norm",
    },
    classes=_encoder_classes("DistilBert"),
    pooler="pre_classifier",
    pooler_activation="relu",
)
# `{last}` numbers the last part of a block, and `{gated}` is _1 in a gated one.
_T5 = Names(
    base="",
    table="shared",
    stack={
        "relative": "{side}.block.0.layer.0.SelfAttention.relative_attention_bias",
        "norm": "{side}.final_layer_norm",
    },
    block="{side}.block.{layer}.layer.",
    in_block={
        **_attention("attention", "0.SelfAttention", "q", "k", "v", "o"),
        "attention.norm": "0.layer_norm",
        **_attention("cross_attention", "1.EncDecAttention", "q", "k", "v", "o"),
        "cross_attention.norm": "1.layer_norm",
        "feed_forward.gate": "{last}.DenseReluDense.wi_0",
        "feed_forward.up": "{last}.DenseReluDense.wi{gated}",
        "feed_forward.down": "{last}.DenseReluDense.wo",
        "feed_forward.norm": "{last}.layer_norm",
    },
    classes={"generator": "T5ForConditionalGeneration"},
)
_BART = Names(
    base="model.",
    table="shared",
    stack={"positions": "{side}.embed_positions", "norm": "{side}.layernorm_embedding"},
    block="{side}.layers.{layer}.",
    in_block={
        **_attention("attention", "self_attn", "q_proj", "k_proj", "v_proj", "out_proj"),
        "attention.norm": "self_attn_layer_norm",
        **_attention("cross_attention", "encoder_attn", "q_proj", "k_proj", "v_proj", "out_proj"),
        "cross_attention.norm": "encoder_attn_layer_norm",
        "feed_forward.up": "fc1",
        "feed_forward.down": "fc2",
        "feed_forward.norm": "final_layer_norm",
    },
    classes={"generator": "BartForConditionalGeneration"},
)
_GPT2 = Names(
    base="transformer.",
    table="wte",
    stack={"positions": "wpe", "norm": "ln_f"},
    block="h.{layer}.",
    in_block={
        **_attention("attention", "attn", "c_attn", "c_attn", "c_attn", "c_proj"),
        "attention.norm": "ln_1",
        "feed_forward.up": "mlp.c_fc",
        "feed_forward.down": "mlp.c_proj",
        "feed_forward.norm": "ln_2",
    },
    classes={"generator": "GPT2LMHeadModel"},
    transposed=False,
)
_LLAMA = Names(
    base="model.",
    table="embed_tokens",
    stack={"norm": "norm"},
    block="layers.{layer}.",
    in_block={
        **_attention("attention", "self_attn", "q_proj", "k_proj", "v_proj", "o_proj"),
        "attention.norm": "input_layernorm",
        "feed_forward.gate": "mlp.gate_proj",
        "feed_forward.up": "mlp.up_proj",
        "feed_forward.down": "mlp.down_proj",
        "feed_forward.norm": "post_attention_layernorm",
    },
    classes={"generator": "LlamaForCausalLM"},
)

NAMES = {
    "bert": _BERT,
    "distilbert": _DISTILBERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA._replace(classes=_encoder_classes("XLMRoberta")),
    "t5": _T5,
    "bart": _BART,
    "gpt2": _GPT2,
    "llama": _LLAMA,
}


def spellings(name: str, names: Names) -> list[str]:
    """Lists the names that a weight may have in a file, the usual one first."""
    found = [name]
    if name.endswith("shared.weight"):  # A file holds a tied table under any one of its names.
        found += [name.replace("shared", f"{side}.embed_tokens") for side in ("encoder", "decoder")]
    for new, old in {
        "LayerNorm.weight": "LayerNorm.gamma",
        "LayerNorm.bias": "LayerNorm.beta",
    }.items():
        if name.endswith(new):
            found.append(name.replace(new, old))
    return [*found, *(each.removeprefix(names.base) for each in found)]
