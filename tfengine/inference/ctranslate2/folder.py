"""A folder that CTranslate2 loads, with the tokenizers and a script that uses them."""

import importlib.resources
import importlib.util
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfengine.builders.builder import Builder
from tfengine.builders.evaluators import EvalModel
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.data.lengths import key_of, limit_of
from tfengine.data.tokenizers.cleaning import UNKNOWN
from tfengine.data.tokenizers.pieces import SentencePieceTokenizer
from tfengine.data.tokenizers.tokens import ListTokenizer, WordTokenizer
from tfengine.decoding.search import DecodeOptions
from tfengine.inference.ctranslate2.weights import transformer_spec
from tfengine.inference.lengths import longest_answered
from tfengine.storage import records
from tfengine.tasks.sequences import SPARE_TOKENS, output_limits

_SCRIPT, _SETTINGS = "translate.py", "translate.json"
# No token holds a space, so no text is taken for a marker, as the word `</s>` would be.
_PAD, _START, _END = "<padding marker>", "<start marker>", "<end marker>"
_MOST_POSITIONS = 2**16  # Each is a row of a stored table.
_SPARE_POSITIONS = 64  # for the markers, and for the multiple that a GPU's batches are padded to


def check_exportable(config: Config, task: str) -> None:
    head = config.all_tasks[task].head
    key, kind = (f"tasks.{task}.head", head.type) if head else ("model", config.model.type)
    if config.pretrained and "custom" not in (config.model.type, kind):
        raise UsageError(
            "--format ctranslate2 does not convert a run with model.pretrained, since CTranslate2 "
            "has its own converter for those. Export with --format huggingface --output EXPORT, "
            "and then run: ct2-transformers-converter --model EXPORT --output_dir CONVERTED"
        )
    if kind != "transformer":
        raise UsageError(
            f"--format ctranslate2 is for the type transformer, and {key}.type is {kind}. Export "
            "this one as a SavedModel."
        )
    if config.task(task).reads_frames:
        raise UsageError(
            "--format ctranslate2 is for text, and this model reads features. Export it as a "
            "SavedModel."
        )
    if importlib.util.find_spec("ctranslate2") is None:
        raise UsageError(
            "--format ctranslate2 needs the package ctranslate2. Install it with `pip install "
            "ctranslate2`, or install tfengine with its extra `ctranslate2`."
        )


def check_lengths(builder: Builder, task: str) -> None:
    longest = _longest_input(builder, task)
    of_source = key_of(builder.config.all_tasks[task].data.max_length, "source")
    limits = {
        f"{builder.config.prefix(task)}data.{of_source}": longest,
        "decode.max_length": _longest_output(longest, builder.config.decode),
    }
    for key, limit in limits.items():
        if limit > _MOST_POSITIONS:
            raise UsageError(
                f"{key} allows {limit:,} tokens, and --format ctranslate2 stores at most "
                f"{_MOST_POSITIONS:,} positions. Lower it, as with --set {key}=1000."
            )


def write_folder(folder: Path, loaded: EvalModel, task: str, quantize: str | None) -> None:
    builder, decode = loaded.builder, loaded.builder.config.decode
    tokenizers, longest_input = builder.vocabularies.of_task(task), _longest_input(builder, task)
    longest_output = _longest_output(longest_input, decode)
    positions = max(longest_input, longest_output) + _SPARE_POSITIONS

    spec = transformer_spec(loaded.network.models[task], positions)
    spec.register_source_vocabulary(_tokens(tokenizers["source"]))
    spec.register_target_vocabulary(_tokens(tokenizers["target"]))
    spec.config.unk_token, spec.config.bos_token, spec.config.eos_token = UNKNOWN, _START, _END
    spec.config.decoder_start_token, spec.config.add_source_eos = _START, True
    spec.validate()
    spec.optimize(quantize)
    spec.save(str(folder))

    settings = {
        **{side: _write_tokenizer(folder, side, tokenizers[side]) for side in ("source", "target")},
        "longest_input": longest_input,
        "truncate": builder.config.all_tasks[task].data.too_long == "truncate",
        "longest_output": longest_output,
        "max_length_ratio": decode.max_length_ratio,
        "spare_tokens": SPARE_TOKENS,
        "search": _search(decode),
    }
    records.write_record(folder / _SETTINGS, settings)
    (folder / _SCRIPT).write_bytes((importlib.resources.files(__package__) / _SCRIPT).read_bytes())


def _longest_input(builder: Builder, task: str) -> int:
    data = builder.config.all_tasks[task].data
    if data.too_long == "truncate":
        return limit_of(data.max_length, "source")
    return longest_answered(builder, task, "source")


def _longest_output(longest_input: int, decode: DecodeOptions) -> int:
    return int(output_limits(tf.constant([longest_input], tf.int64), decode)[0])


def _tokens(tokenizer: ListTokenizer | SentencePieceTokenizer) -> list[str]:
    ids = tokenizer.special_ids
    reserved = {ids.pad: _PAD, ids.unknown: UNKNOWN, ids.start: _START, ids.end: _END}
    return [*(reserved[id_] for id_ in sorted(reserved)), *tokenizer.tokens()]


def _write_tokenizer(
    folder: Path, side: str, tokenizer: ListTokenizer | SentencePieceTokenizer
) -> dict[str, Any]:
    """Returns its settings. Nothing is folded in a run that writes text."""
    cleaning = tokenizer.cleaning
    settings = {
        "normalize": cleaning.normalize,
        "split_punctuation": cleaning.split_punctuation,
        "lowercase": cleaning.lowercase,
    }
    if isinstance(tokenizer, SentencePieceTokenizer):
        (folder / f"{side}.model").write_bytes(tokenizer.model_as_used)
        return {"type": "sentencepiece", **settings, "adds_space": tokenizer.adds_space}
    # A supplied token that cleaning would change is also found by its cleaned spelling.
    tokens, aliases = tokenizer.tokens(), dict[str, str]()
    if cleaning.normalize:
        taken = {UNKNOWN, *tokens}
        for token, cleaned in zip(tokens, cleaning.of_tokens().all(tokens), strict=True):
            if cleaned not in taken:
                aliases.setdefault(cleaned, token)
    kind = "words" if isinstance(tokenizer, WordTokenizer) else "characters"
    return {"type": kind, **settings, "aliases": aliases}


def _search(decode: DecodeOptions) -> dict[str, Any]:
    """The arguments of `translate_batch`, except for the limit on an output's length."""
    of_method: dict[str, Any] = {"beam_size": decode.beam_size}
    if decode.method == "sampling":
        of_method = {
            "beam_size": 1,
            "sampling_topk": decode.top_k or 0,
            "sampling_temperature": decode.temperature,
        }
    return of_method | {
        "num_hypotheses": decode.n_best,
        "length_penalty": decode.length_penalty,
        "suppress_sequences": [[_PAD], [_START]],
        "min_decoding_length": 0,
        "max_input_length": 0,  # CTranslate2 would cut a long input without a word.
    }
