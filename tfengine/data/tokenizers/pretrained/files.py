"""The files of a published tokenizer."""

import json
from pathlib import Path
from typing import Any

from tfengine.core.errors import UsageError
from tfengine.data.tokenizers.pretrained.components import Component

FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
)

_BERT = {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"}
_GPT2 = dict.fromkeys(("bos", "eos", "unk"), "<|endoftext|>")
_ROBERTA = {
    **dict.fromkeys(("bos", "cls"), "<s>"),
    **dict.fromkeys(("eos", "sep"), "</s>"),
    "unk": "<unk>",
    "pad": "<pad>",
    "mask": {"content": "<mask>", "lstrip": True},
}
_SPECIAL_TOKENS: dict[str, dict[str, Any]] = {
    "bert": _BERT,
    "distilbert": _BERT,
    "gpt2": _GPT2,
    "roberta": _ROBERTA,
    "bart": _ROBERTA,
}
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def tokenizer_json(folder: Path, model_type: str) -> bytes:
    """Gives the folder's tokenizer.json, or makes one from the files that came before it."""
    try:
        if (folder / "tokenizer.json").is_file():
            return (folder / "tokenizer.json").read_bytes()
        defaults = _SPECIAL_TOKENS.get(model_type)
        needed = ["vocab.txt"] if defaults is _BERT else ["vocab.json", "merges.txt"]
        if defaults is None or not all((folder / name).is_file() for name in needed):
            raise UsageError(
                f"{folder} has no tokenizer.json. Write one with transformers: "
                "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)."
            )
        return json.dumps(_converted(folder, defaults)).encode()
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The tokenizer in {folder} is damaged or cannot be read. Download it again."
        ) from error


def _converted(folder: Path, defaults: dict[str, Any]) -> Component:
    config = _read(folder / "tokenizer_config.json")
    if "added_tokens_decoder" not in config:  # It took the place of this file.
        config |= _read(folder / "special_tokens_map.json")
    given = {role: config.get(f"{role}_token", defaults.get(role)) for role in _ROBERTA}
    special = {role: _token(token, True) for role, token in given.items() if token}
    file = _wordpiece(folder, config, special) if defaults is _BERT else _bpe(folder, config)
    vocabulary = file["model"]["vocab"]
    added = _added_tokens(folder, config, list(special.values()), vocabulary)
    ids = vocabulary | {token["content"]: token["id"] for token in added}
    named = {role: [token["content"], ids[token["content"]]] for role, token in special.items()}
    if defaults is not _GPT2:
        kind = "BertProcessing" if defaults is _BERT else "RobertaProcessing"
        file["post_processor"] = {"type": kind, "sep": named["sep"], "cls": named["cls"]}
        if defaults is _ROBERTA:
            file["post_processor"] |= {"trim_offsets": True, "add_prefix_space": False}
    elif config.get("add_bos_token") or config.get("add_eos_token"):
        raise UsageError(f"{folder} needs a tokenizer.json for add_bos_token or add_eos_token.")
    return {"version": "1.0", "added_tokens": added, **file}


def _wordpiece(folder: Path, config: Component, special: dict[str, Component]) -> Component:
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": config.get("tokenize_chinese_chars", True),
            "strip_accents": config.get("strip_accents"),
            "lowercase": config.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": special["unk"]["content"],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: id_ for id_, token in enumerate(_lines(folder / "vocab.txt"))},
        },
    }


def _bpe(folder: Path, config: Component) -> Component:
    prefix_space = config.get("add_prefix_space", False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": prefix_space, "trim_offsets": True}
    lines = _lines(folder / "merges.txt")
    merges = [line for line in lines if line and not line.startswith("#version")]
    return {
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": _read(folder / "vocab.json"), "merges": merges},
    }


def _added_tokens(
    folder: Path, config: Component, special: list[Component], vocabulary: dict[str, int]
) -> list[Component]:
    extra = config.get("additional_special_tokens") or config.get("extra_special_tokens") or []
    extra = extra.values() if isinstance(extra, dict) else extra
    tokens = {t["content"]: t for t in special + [_token(token, True) for token in extra]}
    ids = _read(folder / "added_tokens.json")
    tokens = {content: _token(content, False) for content in ids} | tokens
    for id_, token in config.get("added_tokens_decoder", {}).items():
        tokens[token["content"]] = _token(token, token.get("special", False))
        ids[token["content"]] = int(id_)
    ids |= vocabulary
    for content in tokens:
        if content not in ids:
            ids[content] = max(ids.values()) + 1
    return [
        tokens[content] | {"id": ids[content]} for content in sorted(tokens, key=ids.__getitem__)
    ]


def _token(given: str | Component, is_special: bool) -> Component:
    fields = {"content": given} if isinstance(given, str) else given
    fields = {"normalized": not is_special, **fields, "special": is_special}
    return {"content": fields["content"], **{flag: fields.get(flag, False) for flag in _FLAGS}}


def _read(path: Path) -> Component:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _lines(path: Path) -> list[str]:
    """Not splitlines, since a token may be U+2028."""
    return path.read_text("utf-8").removesuffix("\n").split("\n")
