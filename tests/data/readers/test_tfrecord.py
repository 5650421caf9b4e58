import gzip
import json

import pytest
import tensorflow as tf

from tests.support.tables import feature, read, write_tfrecord
from tfengine.core.errors import UsageError
from tfengine.data.readers import limits


def test_lists_are_tokens_and_feature_lists_are_steps(tmp_path):
    context = {"text": feature(["a", "b"]), "tags": feature([0, 3])}
    steps = {"steps": {"feature": [feature([0.5, 1.0]), feature([2.0, 3.0])]}}
    example = tf.train.SequenceExample(
        context={"feature": context}, feature_lists={"feature_list": steps}
    )
    path = write_tfrecord(tmp_path / "a.tfrecord", [example.SerializeToString()])
    ((text, tags, features),) = read(path, text="text", tags="tags", features="steps")
    assert (text, tags, json.loads(features)) == ("a b", "0 3", [[0.5, 1], [2, 3]])


@pytest.mark.parametrize("start", [b"\x78\x01\x00", b"\x78\x9c\x00", b"\x1f\x8b\x08"])
def test_a_length_that_looks_like_a_compressed_start_is_a_length(tmp_path, start):
    for shorter in range(30):
        text = "x" * (int.from_bytes(start, "little") - shorter)
        path = write_tfrecord(tmp_path / "a.tfrecord", [{"text": text}])
        if path.read_bytes().startswith(start):
            break
    assert path.read_bytes().startswith(start) and read(path, text="text") == [(text,)]


def test_each_fault_names_its_record(tmp_path):
    path, sound = tmp_path / "a.tfrecord", [{"text": "one"}, {"text": "two"}]
    for third, message in [
        (b"plain text", "no tf.train.Example"),
        ({"text": b"\xff"}, "not UTF-8"),
        ({"body": "three"}, "no key 'text' among 'body'"),
    ]:
        with pytest.raises(UsageError, match=f"a.tfrecord:3: .*{message}"):
            read(write_tfrecord(path, [*sound, third]), text="text")
    content = write_tfrecord(path, sound).read_bytes()
    for damaged, message in [(content.replace(b"two", b"too"), "checksum"), (content[:-2], "ends")]:
        path.write_bytes(damaged)
        with pytest.raises(UsageError, match=f"a.tfrecord:2: .*{message}"):
            read(path, text="text")


def test_a_gzip_bomb_is_refused_before_any_record_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_FILE", 1_000_000)
    path = write_tfrecord(tmp_path / "a.tfrecord", [b"\xff" * 300_000] * 10)
    path.write_bytes(gzip.compress(path.read_bytes()))
    with pytest.raises(UsageError, match=r"a\.tfrecord:4: the file unpacks from"):
        read(path, text="text")


def test_an_empty_shard_has_no_examples(tmp_path):
    assert read(write_tfrecord(tmp_path / "a.tfrecord", []), text="text") == []
