import json

import pytest
from tokenizers import Tokenizer

from tests.support.tokenizers import tiny_tokenizer
from tfengine.core.errors import UsageError
from tfengine.data.tokenizers.pretrained.files import FILES, tokenizer_json

TEXTS = ["The café's cat sat.", "a <mask> [MASK] b</s><|endoftext|>"]


def converted(folder, model_type):
    return Tokenizer.from_str(tokenizer_json(folder, model_type).decode())


def test_a_tokenizer_json_is_taken_as_it_is(tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(b"{ }")
    assert tokenizer_json(tmp_path, "t5") == b"{ }"


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "gpt2", "roberta", "bart"])
def test_older_files_give_the_same_tokenizer(tmp_path, model_type):
    reference = tiny_tokenizer(model_type, TEXTS)
    reference.model.save(str(tmp_path))
    assert {path.name for path in tmp_path.iterdir()} <= set(FILES)
    made = converted(tmp_path, model_type)
    ours, theirs = made.encode(*TEXTS), reference.encode(*TEXTS)
    assert (ours.ids, ours.type_ids) == (theirs.ids, theirs.type_ids)
    assert made.decode(ours.ids) == reference.decode(ours.ids)


def test_the_config_and_added_tokens_are_followed(tmp_path):
    (tmp_path / "vocab.txt").write_text("<?>\n[CLS]\n[SEP]\n[PAD]\n[MASK]\n\u2028\nA\na\n", "utf-8")
    for name, content in {
        "tokenizer_config.json": {"do_lower_case": False},
        "special_tokens_map.json": {"unk_token": {"content": "<?>"}},
        "added_tokens.json": {"second": 9, "first": 8},
    }.items():
        (tmp_path / name).write_text(json.dumps(content))
    assert converted(tmp_path, "bert").encode("A a b first second").ids == [1, 6, 7, 0, 8, 9, 2]


@pytest.mark.parametrize("model_type", ["bert", "gpt2", "t5"])
def test_missing_files_are_refused(tmp_path, model_type):
    with pytest.raises(UsageError, match="save_pretrained"):
        tokenizer_json(tmp_path, model_type)


def test_damaged_files_are_refused(tmp_path):
    (tmp_path / "vocab.json").write_text("{")
    (tmp_path / "merges.txt").touch()
    with pytest.raises(UsageError, match="damaged"):
        tokenizer_json(tmp_path, "gpt2")
