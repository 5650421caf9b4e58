import functools
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from tests.support.tokenizers import tiny_tokenizer
from tfengine.core.errors import UsageError
from tfengine.data.tokenizers.pretrained import templates
from tfengine.data.tokenizers.pretrained.pipeline import Pipeline

TEXTS = [
    "The cat sat on the mat, and it's not the dog's.",
    "Zwei Männer stehen am Herd: 1000 oder 2024...",
    "ΟΔΥΣΣΕΥΣ naïve café 東京 한국어 ™ \U0001d165\U0001d16d",
    "banana  bandana   aaaa aaaaaaa\n\nabab ababab",
]
KINDS = ["bert", "roberta", "t5", "llama", "llama3", "smollm2"]
POOLS = [
    " ".join(TEXTS).split(),
    "aab  n.0",
    [" ", "  ", "'s", "'LL", "'\u017f", "\r\n", *"\t\n\r\x0b\x1c\x85\xa0\u2028\u3000▁"],
    "\0\x7f\xad\u200b\ufeff\ufffd\uffff\ue000\U0010ffff",
    "\u0301\u0323\u0334\u07fd\U0001d165\U0001d16deªΣİ",
    "\u200d\u200d\ufe0f\u0301™©👩\u0600क\u094d\u0958\uff76\uff9e",
    ["<s>", "</s>", "<unk>", "<mask>", "[MASK]", "<|endoftext|>", "<extra_id_1>", " ", "<0x41>"],
    *(range(*ends) for ends in [(0x250,), (0x250, 0xD800), (0xE000, 0x20000), (0x20000, 0x110000)]),
]


def random_texts(count=600):
    rng = random.Random(0)
    texts = ["", " ", *TEXTS]
    for _ in range(count):
        pools = rng.sample(POOLS, rng.randint(1, 4))
        parts = [rng.choice(rng.choice(pools)) for _ in range(rng.randrange(20))]
        texts.append("".join(part if isinstance(part, str) else chr(part) for part in parts))
    return texts


@functools.cache
def content_of(kind):
    return tiny_tokenizer(kind, TEXTS).to_str()


def reference_of(kind):
    return Tokenizer.from_str(content_of(kind))


@functools.cache
def pipeline_of(kind):
    return Pipeline(content_of(kind).encode(), kind)


def ids_of(reference, texts, **options):
    return [reference.encode(text, add_special_tokens=False, **options).ids for text in texts]


def assert_agrees(content, texts, pipeline=None):
    reference, pipeline = Tokenizer.from_str(content), pipeline or Pipeline(content.encode(), "it")
    ids = pipeline.encode(tf.constant(texts))
    assert ids.dtype == tf.int32
    assert ids.to_list() == ids_of(reference, texts)
    assert pipeline.size == reference.get_vocab_size()
    return reference, pipeline, ids


def decoded(pipeline, rows):
    ids = tf.ragged.constant(rows, tf.int32, ragged_rank=1)
    return [text.decode() for text in pipeline.decode(ids).numpy()]


@pytest.mark.parametrize("kind", KINDS)
def test_ids_and_texts_are_the_librarys(kind):
    reference, pipeline, ids = assert_agrees(content_of(kind), random_texts(), pipeline_of(kind))
    rng = random.Random(1)
    rows = ids.to_list() + [rng.choices(range(pipeline.size + 9), k=i % 7) for i in range(500)]
    assert decoded(pipeline, rows) == [reference.decode(row) for row in rows]
    assert pipeline.encode(tf.zeros([0], tf.string)).to_list() == decoded(pipeline, []) == []
    assert pipeline.encode(tf.constant([""])).to_list() == [[]]


@pytest.mark.parametrize("kind", [*KINDS, "gpt2", "xlm-roberta"])
def test_the_template_is_the_post_processors(kind):
    reference = reference_of(kind)
    template = templates.template(json.loads(content_of(kind))["post_processor"])
    assert kind not in KINDS or pipeline_of(kind).template == template
    a, b = ids_of(reference, ["the cat", "sat"])
    first = [*template.before, *a, *template.after]
    second = [*template.pair_before, *b, *template.pair_after]
    pair = reference.encode("the cat", "sat")
    assert reference.encode("the cat").ids == first
    assert pair.ids == first + second
    assert pair.type_ids == [0] * len(first) + [template.pair_type] * len(second)


@pytest.mark.parametrize("kind", ["bert", "roberta", "llama"])
def test_words_that_were_split_beforehand(kind):
    reference, words = reference_of(kind), random_texts(200)
    if kind == "roberta":
        reference.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    expected = ids_of(reference, [[word] for word in words], is_pretokenized=True)
    assert pipeline_of(kind).encode_words(tf.constant(words)).to_list() == expected


def test_threads_and_functions_share_a_pipeline():
    pipeline, texts = pipeline_of("t5"), tf.constant(TEXTS)
    calls = [pipeline.encode] * 4 + [tf.function(pipeline.encode, autograph=False) for _ in "ab"]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda call: call(texts).to_list(), calls))
    assert results == [ids_of(reference_of("t5"), TEXTS)] * 6


def test_bytes_that_are_not_utf8_become_replacement_characters():
    ids = pipeline_of("roberta").encode(tf.constant([b"a\xffb\xe2\x82"]))
    assert ids.to_list() == ids_of(reference_of("roberta"), ["a\ufffdb\ufffd"])


@pytest.mark.parametrize("seed", [0, 8])
def test_long_words_under_merges_in_any_order(seed):
    rng, tokens, merges = random.Random(seed), ["?", "a", "b", "c"], []
    while len(merges) < 40:
        pair = tuple(rng.choices(tokens[1:], k=2))
        if len("".join(pair)) <= 5 and pair not in merges:
            merges.append(pair)
            tokens = list(dict.fromkeys([*tokens, "".join(pair)]))
    if seed:
        rng.shuffle(merges)
    vocabulary = {token: id_ for id_, token in enumerate(tokens)}
    model = models.BPE(vocabulary, merges, unk_token="?", fuse_unk=seed > 0)
    parts = [*tokens[1:], "x"]
    words = ["".join(rng.choice(parts) * rng.randint(1, 9) for _ in range(i)) for i in range(150)]
    assert_agrees(Tokenizer(model).to_str(), words)


def test_rounding_breaks_unigram_ties_as_in_the_library():
    rng = random.Random(0)
    pieces = [letter * count for letter in "abcdefgh" for count in (1, 2, 3)]
    model = models.Unigram([("<unk>", 0.0), *((p, -rng.uniform(5, 9)) for p in pieces)], 0)
    words = ["".join(rng.choices([*pieces, "x"], k=i % 40)) for i in range(400)]
    assert_agrees(Tokenizer(model).to_str(), words)


def test_an_older_llama_with_added_tokens():
    reference = reference_of("llama")
    reference.pre_tokenizer = None
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    reference.normalizer = normalizers.Sequence(steps)
    reference.add_special_tokens([AddedToken("<mask>", normalized=True)])
    reference.add_tokens(["cat", AddedToken("[MASK]", lstrip=True, rstrip=True, normalized=False)])
    reference, pipeline, ids = assert_agrees(reference.to_str(), random_texts())
    assert decoded(pipeline, ids.to_list()) == reference.decode_batch(ids.to_list())


def test_an_older_t5():
    reference = reference_of("t5")
    steps = [normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁")]
    reference.normalizer = normalizers.Sequence([reference.normalizer, *steps])
    file = json.loads(reference.to_str())
    del file["model"]["type"]
    file["pre_tokenizer"] = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
    assert_agrees(json.dumps(file), random_texts())


@pytest.mark.parametrize(
    ("part", "change", "named"),
    [
        ("normalizer", {"type": "NFKC"}, "normalizer NFKC"),
        ("normalizer", {"type": "Replace", "pattern": {"Regex": r"\w"}}, "Replace with"),
        ("pre_tokenizer", {"type": "Whitespace"}, "pre-tokenizer Whitespace"),
        ("pre_tokenizer", {"type": "Split", "behavior": "Removed"}, "Removed"),
        ("model", {"type": "WordLevel"}, "model WordLevel"),
        ("model", {"dropout": 0.1}, "BPE with dropout"),
        ("model", {"byte_fallback": True}, "byte_fallback"),
        ("decoder", {"type": "CTC"}, "decoder CTC"),
        ("post_processor", {"type": "Other"}, "post-processor Other"),
        ("model", {"merges": [["no", "such"]]}, "damaged"),
        ("model", {"vocab": 3}, "damaged"),
    ],
)
def test_what_is_not_reproduced_is_refused(part, change, named):
    file = json.loads(content_of("roberta"))
    file[part] = (file[part] or {}) | change
    with pytest.raises(UsageError, match=f"^mine .*{named}"):
        Pipeline(json.dumps(file).encode(), "mine")


@pytest.mark.parametrize("content", [b"", b"\xff", b"[]", b"{}", b'{"model": {"vo'])
def test_damaged_json_is_refused(content):
    with pytest.raises(UsageError, match="mine is damaged"):
        Pipeline(content, "mine")


LOADING = """
import json, sys
import tensorflow as tf
ids, texts = tf.saved_model.load(sys.argv[1]).run(tf.constant(json.loads(sys.argv[2])))
assert not {"tfengine", "tensorflow_text"} & set(sys.modules)
print(json.dumps([[i.to_list() for i in ids], [[t.decode() for t in x.numpy()] for x in texts]]))
"""


@pytest.mark.slow
def test_a_saved_model_needs_only_tensorflow(tmp_path):
    kinds, module = ["bert", "t5", "roberta"], tf.Module()
    module.pipelines = [pipeline_of(kind) for kind in kinds]

    def run(texts):
        ids = [pipeline.encode(texts) for pipeline in module.pipelines]
        return ids, [p.decode(each) for p, each in zip(module.pipelines, ids, strict=True)]

    module.run = tf.function(run, [tf.TensorSpec([None], tf.string)], autograph=False)
    tf.saved_model.save(module, str(tmp_path))
    command = [sys.executable, "-c", LOADING, str(tmp_path), json.dumps(TEXTS)]
    output = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout
    for kind, ids, texts in zip(kinds, *json.loads(output), strict=True):
        assert ids == ids_of(reference_of(kind), TEXTS)
        assert texts == reference_of(kind).decode_batch(ids)
