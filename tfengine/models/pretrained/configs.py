"""Reading a published `config.json`. A key that is absent takes the default of `transformers`."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tfengine.core.errors import UsageError
from tfengine.core.options import NonNegativeInt, PositiveFloat, PositiveInt, Share
from tfengine.models.pretrained.architecture import (
    Architecture,
    Dropouts,
    RelativePositions,
    Sizes,
)

_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}
_HEADS = {"ForSequenceClassification": "classifier", "ForTokenClassification": "tagger"}
_REQUIRED = object()


class _Config:
    """Gives checked values, and names the model and the key when one is unusable."""

    def __init__(self, values: Mapping[str, Any], name: str) -> None:
        self.values = values
        self.name = name

    def get(self, key: str, kind: Any, default: Any = _REQUIRED) -> Any:
        if (value := self.values.get(key)) is None and default is not _REQUIRED:
            return default
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError:
            raise self.unsupported(key) from None

    def size(self, key: str, default: Any = _REQUIRED) -> int:
        return self.get(key, PositiveInt, default)

    def id(self, key: str, default: int | None) -> int | None:
        """Of several end markers, the first is that of plain text."""
        ids = self.get(key, NonNegativeInt | list[NonNegativeInt], default)
        return next(iter(ids), default) if isinstance(ids, list) else ids

    def activation(self, key: str, default: str) -> str:
        if (name := self.get(key, str, default)) not in _ACTIVATIONS:
            raise self.unsupported(key)
        return _ACTIVATIONS[name]

    def require(self, **values: Any) -> None:
        """Any other value of these keys would make another network."""
        for key, value in values.items():
            if self.values.get(key) not in (None, value):
                raise self.unsupported(key)

    def sizes(self, width: int, layers: str, feed_forward: int, heads: str) -> Sizes:
        if width % (count := self.size(heads)):
            raise self.unsupported(heads)
        return Sizes(self.size(layers), feed_forward, count, count, width // count)

    def unsupported(self, key: str) -> UsageError:
        value = self.values.get(key)
        state = f"no {key}" if value is None else f"{key}: {value!r:.80}, which is not supported"
        return UsageError(
            f"model.pretrained: the config.json of {self.name} has {state}. Choose another model."
        )


def read_architecture(values: Mapping[str, Any], name: str) -> Architecture:
    config = _Config(values, name)
    if (model_type := config.get("model_type", str)) not in _READERS:
        raise UsageError(
            f"model.pretrained: {name} has the architecture {model_type!r:.40}, which is not "
            f"supported. Choose a model of one of these: {', '.join(_READERS)}."
        )
    if values.get("auto_map"):
        raise UsageError(
            f"model.pretrained: {name} needs its repository's own code, which is never run. Choose "
            "a model whose config.json has no auto_map."
        )
    config.require(quantization_config=None, pruned_heads={}, add_cross_attention=False)
    architecture = _READERS[model_type](config)
    classes = config.get("architectures", list[str], [])
    head = next((_HEADS[end] for each in classes for end in _HEADS if each.endswith(end)), None)
    if head is None or architecture.decoder:
        return architecture
    labels = config.get("id2label", dict[int, str], {0: "LABEL_0", 1: "LABEL_1"})
    names = tuple(labels[id_] for id_ in sorted(labels))
    return dataclasses.replace(architecture, head=head, labels=names)  # type: ignore[arg-type]


def _bert(config: _Config) -> Architecture:
    config.require(position_embedding_type="absolute", is_decoder=False)
    width, feed_forward = config.size("hidden_size"), config.size("intermediate_size")
    rates = ("hidden_dropout_prob", "attention_probs_dropout_prob")
    return Architecture(
        model_type=config.values["model_type"],
        vocabulary=config.size("vocab_size"),
        width=width,
        encoder=config.sizes(width, "num_hidden_layers", feed_forward, "num_attention_heads"),
        decoder=None,
        dropouts=Dropouts(*(config.get(key, Share, 0.1) for key in rates)),
        activation=config.activation("hidden_act", "gelu"),
        epsilon=config.get("layer_norm_eps", PositiveFloat, 1e-12),
        token_types=config.size("type_vocab_size", 2),
        positions=config.size("max_position_embeddings", 512),
        pad_id=config.id("pad_token_id", 0),
    )


def _roberta(config: _Config) -> Architecture:
    """Its positions count on from the id of padding."""
    pad, rows = config.id("pad_token_id", 1) or 0, config.size("max_position_embeddings", 512)
    return dataclasses.replace(
        _bert(config), pad_id=pad, position_offset=pad + 1, positions=rows - pad - 1
    )


def _distilbert(config: _Config) -> Architecture:
    width = config.size("dim")
    return Architecture(
        model_type="distilbert",
        vocabulary=config.size("vocab_size"),
        width=width,
        encoder=config.sizes(width, "n_layers", config.size("hidden_dim"), "n_heads"),
        decoder=None,
        dropouts=Dropouts(*(config.get(k, Share, 0.1) for k in ("dropout", "attention_dropout"))),
        activation=config.activation("activation", "gelu"),
        epsilon=1e-12,
        positions=config.size("max_position_embeddings", 512),
        pad_id=config.id("pad_token_id", 0),
    )


def _t5(config: _Config) -> Architecture:
    width, heads = config.size("d_model"), config.size("num_heads")
    sizes = Sizes(config.size("num_layers"), config.size("d_ff"), heads, heads, config.size("d_kv"))
    kind = config.get("feed_forward_proj", str, "relu")
    activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    config.require(dense_act_fn=activation, is_gated_act=kind.startswith("gated-"))
    tied, rate = (
        config.get("tie_word_embeddings", bool, True),
        config.get("dropout_rate", Share, 0.1),
    )
    return Architecture(
        model_type="t5",
        vocabulary=config.size("vocab_size"),
        width=width,
        encoder=sizes,
        decoder=sizes._replace(layers=config.size("num_decoder_layers", sizes.layers)),
        dropouts=Dropouts(rate, rate, rate),
        activation=_Config({"feed_forward_proj": activation}, config.name).activation(
            "feed_forward_proj", "relu"
        ),
        epsilon=config.get("layer_norm_epsilon", PositiveFloat, 1e-6),
        pre_norm=True,
        rms_norm=True,
        gated=kind.startswith("gated-"),
        attention_bias=False,
        feed_forward_bias=False,
        scales_scores=False,
        output_scale=width**-0.5 if config.get("scale_decoder_outputs", bool, tied) else 1.0,
        tied=tied,
        relative=RelativePositions(
            config.size("relative_attention_num_buckets", 32),
            config.size("relative_attention_max_distance", 128),
        ),
        pad_id=config.id("pad_token_id", 0),
        start_id=config.id("decoder_start_token_id", 0),
        end_id=config.id("eos_token_id", 1),
    )


def _bart(config: _Config) -> Architecture:
    config.require(normalize_before=False, add_final_layer_norm=False, tie_word_embeddings=True)
    width = config.size("d_model")
    encoder, decoder = (
        config.sizes(width, f"{s}_layers", config.size(f"{s}_ffn_dim"), f"{s}_attention_heads")
        for s in ("encoder", "decoder")
    )
    rates = {"dropout": 0.1, "attention_dropout": 0.0, "activation_dropout": 0.0}
    return Architecture(
        model_type="bart",
        vocabulary=config.size("vocab_size"),
        width=width,
        encoder=encoder,
        decoder=decoder,
        dropouts=Dropouts(*(config.get(key, Share, rate) for key, rate in rates.items())),
        activation=config.activation("activation_function", "gelu"),
        epsilon=1e-5,
        embedding_scale=width**0.5 if config.get("scale_embedding", bool, False) else 1.0,
        positions=config.size("max_position_embeddings", 1024),
        position_offset=2,
        pad_id=config.id("pad_token_id", 1),
        start_id=config.id("decoder_start_token_id", 2),
        end_id=config.id("eos_token_id", 2),
    )


def _gpt2(config: _Config) -> Architecture:
    config.require(scale_attn_by_inverse_layer_idx=False)
    width = config.size("n_embd")
    return Architecture(
        model_type="gpt2",
        vocabulary=config.size("vocab_size"),
        width=width,
        encoder=None,
        decoder=config.sizes(width, "n_layer", config.size("n_inner", 4 * width), "n_head"),
        dropouts=Dropouts(*(config.get(key, Share, 0.1) for key in ("resid_pdrop", "attn_pdrop"))),
        activation=config.activation("activation_function", "gelu_new"),
        epsilon=config.get("layer_norm_epsilon", PositiveFloat, 1e-5),
        pre_norm=True,
        scales_scores=config.get("scale_attn_weights", bool, True),
        tied=config.get("tie_word_embeddings", bool, True),
        positions=config.size("n_positions", 1024),
        end_id=config.id("eos_token_id", 50256),
    )


def _llama(config: _Config) -> Architecture:
    config.require(rope_interleaved=False, partial_rotary_factor=1)
    width, heads = config.size("hidden_size"), config.size("num_attention_heads")
    sizes = Sizes(
        config.size("num_hidden_layers"),
        config.size("intermediate_size"),
        heads,
        config.size("num_key_value_heads", heads),
        config.size("head_dim", width // heads),
    )
    if heads % sizes.key_value_heads:
        raise config.unsupported("num_key_value_heads")
    return Architecture(
        model_type="llama",
        vocabulary=config.size("vocab_size"),
        width=width,
        encoder=None,
        decoder=sizes,
        dropouts=Dropouts(0.0, config.get("attention_dropout", Share, 0.0)),
        activation=config.activation("hidden_act", "silu"),
        epsilon=config.get("rms_norm_eps", PositiveFloat, 1e-6),
        pre_norm=True,
        rms_norm=True,
        gated=True,
        attention_bias=config.get("attention_bias", bool, False),
        feed_forward_bias=config.get("mlp_bias", bool, False),
        tied=config.get("tie_word_embeddings", bool, False),
        positions=config.size("max_position_embeddings", 2048),
        rotary=_rotary_frequencies(config, sizes.head_width),
        end_id=config.id("eos_token_id", 2),
    )


def _rotary_frequencies(config: _Config, head_width: int) -> tuple[float, ...]:
    given = config.get("rope_scaling", dict, {}) or config.get("rope_parameters", dict, {})
    rope = _Config({"rope_type": given.get("type")} | given, config.name)
    rope.require(partial_rotary_factor=1)
    base = rope.get("rope_theta", PositiveFloat, config.get("rope_theta", PositiveFloat, 1e4))
    frequencies = [base ** (-channel / head_width) for channel in range(0, head_width, 2)]
    kind = rope.get("rope_type", str, "default")
    if kind == "default":
        return tuple(frequencies)
    if kind not in ("linear", "llama3"):
        raise rope.unsupported("rope_type")
    factor = rope.get("factor", PositiveFloat)
    if kind == "linear":
        return tuple(each / factor for each in frequencies)
    # Llama 3 slows only the channels that turn few times within the context it first learnt.
    low, high = (rope.get(f"{end}_freq_factor", PositiveFloat) for end in ("low", "high"))
    if high <= low:
        raise rope.unsupported("high_freq_factor")
    turns = rope.size("original_max_position_embeddings") / (2 * math.pi)
    kept = [min(max((turns * each - low) / (high - low), 0), 1) for each in frequencies]
    return tuple(f * (k + (1 - k) / factor) for f, k in zip(frequencies, kept, strict=True))


_READERS: dict[str, Callable[[_Config], Architecture]] = {
    "bert": _bert,
    "distilbert": _distilbert,
    "roberta": _roberta,
    "xlm-roberta": _roberta,
    "t5": _t5,
    "bart": _bart,
    "gpt2": _gpt2,
    "llama": _llama,
}
