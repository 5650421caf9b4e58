"""Exports for CTranslate2, against tfengine's own tokenizers and predictions."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tfengine
from benchmarks import ctranslate2_export
from tests.docs.pages import ROOT, code_blocks
from tests.support import runs
from tfengine import UsageError
from tfengine.data.tokenizers.cleaning import Cleaning
from tfengine.data.tokenizers.pieces import SentencePieceTokenizer
from tfengine.data.tokenizers.tokens import CharacterTokenizer, WordTokenizer
from tfengine.inference.ctranslate2 import folder, translate
from tfengine.inference.ctranslate2.translate import Model
from tfengine.storage.run_directory import RunDirectory

SIZES = {"type": "transformer", "layers": 2, "width": 16, "feed_forward": 24, "heads": 2}
PAIRS = [*runs.pairs(40), ("café </s> <s>", "CAFÉ </s> <s>")]
TEXTS = [text for text, _ in runs.pairs(24, seed=3, longest=9)]
TEXTS += ["", " \t", "</s>", "ant </s> <unk> yak", "  cafe\u0301  Ant, bee!", "猫 ▁ dog"]
GREEDY = {"beam_size": 1, "length_penalty": 0.7, "max_length": 20, "max_length_ratio": 1.3}


def disturbed_run(home, **sections):
    """Biases of 0 and gains of 1 would hide a mix-up. The markers often have the best logit."""
    data = {"train": runs.write_pairs(home, "train", PAIRS)} | sections.pop("data", {})
    config = {"model": SIZES, "decode": GREEDY, "train": {"max_steps": 0}}
    tfengine.train(
        home / "run", config | ({} if "tasks" in sections else {"data": data}) | sections
    )
    checkpoints, draw = RunDirectory(home / "run").checkpoints, np.random.default_rng(0)
    with checkpoints.reading(0) as start:
        values = start.read()
        for name in filter(lambda name: name.startswith("model/"), start.read()):
            values[name] += draw.normal(0, 0.3, values[name].shape).astype(np.float32)
            if name.endswith("embeddings"):
                values[name][:4] *= 1.5
        if "model/decoder/norm/bias" in values:  # Let some outputs end before their limit.
            values["model/decoder/embedding/embeddings"][3] += 3 * values["model/decoder/norm/bias"]
        checkpoints.commit(1, values, start.state.model_dump(), start.lineage)
    return home / "run"


def assert_predicts_alike(run, export, overrides=(), **options):
    ours, theirs = tfengine.predict(run, TEXTS, overrides, **options), Model(export).predict(TEXTS)
    assert [each["text"] for each in theirs] == [each["text"] for each in ours]
    scores = [each["score"] for each in ours]
    assert [each["score"] for each in theirs] == pytest.approx(scores, rel=1e-4, abs=1e-4)
    assert len(set(scores)) > len(TEXTS) / 2
    return ours


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """CTranslate2's threads spin while they wait, which is slow beside other tests."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    home = tmp_path_factory.mktemp("words")
    run = disturbed_run(home, data={"tokenizer": "words"})
    return run, tfengine.export(run, home / "export", format="ctranslate2")


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    home = tmp_path_factory.mktemp("pieces")
    run = disturbed_run(home, data={"tokenizer": {"size": 60}})
    return run, tfengine.export(run, home / "ende_ct2", format="ctranslate2")


def test_greedy_outputs_and_scores_are_ours(words):
    ours = assert_predicts_alike(*words)
    limits = [min(20, int(1.3 * len(text.split())) + 10) for text in TEXTS[:24]]
    reach = {len(each["text"].split()) == most for each, most in zip(ours, limits, strict=False)}
    assert reach == {True, False}
    assert Model(words[1]).translate(TEXTS) == [each["text"] for each in ours]
    unbanned = Model(words[1]).translate(TEXTS, suppress_sequences=None)
    assert any("marker>" in text for text in unbanned)


@pytest.mark.slow
def test_pieces_give_our_outputs(pieces):
    assert_predicts_alike(*pieces)


def test_the_manuals_lines_give_our_text(pieces, monkeypatch, capsys):
    _, export = pieces
    monkeypatch.chdir(export.parent)
    monkeypatch.syspath_prepend(export.parent)
    blocks = code_blocks(ROOT / "docs/export.md")
    with_script, without = (text for kind, text in blocks if kind == "python" and "_ct2" in text)
    scope, direct = {}, {}
    exec(with_script, scope)
    capsys.readouterr()
    exec(without, direct)
    assert [capsys.readouterr().out[:-1]] == scope["model"].translate(["A dog runs."])


def test_the_script_needs_neither_tfengine_nor_tensorflow(words):
    script = (
        "import runpy, sys; sys.modules.update(tfengine=None, tensorflow=None, torch=None); "
        "runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    command = [sys.executable, "-c", script, words[1] / "translate.py"]
    shown = subprocess.check_output(command, input="\r\n".join(TEXTS).encode())
    assert shown.decode().split("\n")[:-1] == Model(words[1]).translate(TEXTS)


@pytest.mark.slow
def test_a_beam_finds_and_ranks_outputs_of_one_token_as_we_do(words, tmp_path):
    """In a single step, the two kinds of beam search cannot differ."""
    decode = {"decode": {"beam_size": 5, "n_best": 5, "max_length": 1, "length_penalty": 0.6}}
    export = tfengine.export(words[0], tmp_path, decode, format="ctranslate2")
    ours = tfengine.predict(words[0], TEXTS[:5], decode)
    for mine, theirs in zip(ours, Model(export).predict(TEXTS[:5]), strict=True):
        assert theirs["texts"] == mine["texts"]
        assert theirs["scores"] == pytest.approx(mine["scores"], abs=1e-4)


@pytest.mark.slow
def test_separate_vocabularies_with_vectors_an_odd_width_and_truncation(tmp_path):
    (tmp_path / "vectors").write_text("ant " + " ".join("1" * 15) + "\n")
    source = {"lowercase": True, "split_punctuation": True, "vectors": str(tmp_path / "vectors")}
    data = {"tokenizers": {"source": source, "target": "characters"}}
    data |= {"max_length": 4, "too_long": "truncate"}
    run = disturbed_run(tmp_path, data=data, model=SIZES | {"width": 15, "heads": 3})
    assert_predicts_alike(run, tfengine.export(run, tmp_path / "export", format="ctranslate2"))


@pytest.mark.slow
def test_a_head_with_sizes_of_its_own_on_a_classifiers_encoder(tmp_path):
    labelled = [{"text": text, "label": len(text) % 2} for text, _ in PAIRS]
    head = {"type": "transformer", "layers": 3, "width": 12, "heads": 3}
    tokenizers = {"source": "words", "target": "characters"}
    pairs = runs.write_pairs(tmp_path, "pairs", PAIRS)
    tasks = {
        "topic": {"data": {"train": labelled, "tokenizers": {"text": "words"}}},
        "write": {"head": head, "data": {"train": pairs, "tokenizers": tokenizers}},
    }
    run = disturbed_run(tmp_path, model=SIZES | {"type": "classifier"}, tasks=tasks)
    export = tfengine.export(run, tmp_path / "export", format="ctranslate2", task="write")
    assert_predicts_alike(run, export, task="write")


def test_int8_is_smaller_and_scores_nearly_alike(pieces, tmp_path, cli):
    run, export = pieces
    flags = ["--format", "ctranslate2", "--quantize", "int8"]
    assert cli("export", "--model_dir", run, "--output", tmp_path, *flags) == 0
    sizes = [(each / "model.bin").stat().st_size for each in (tmp_path, export)]
    exact, rounded = Model(export), Model(tmp_path)
    assert sizes[0] < sizes[1] and rounded.translator.compute_type.startswith("int8")
    tokens = [exact.source.encode(text) for text in TEXTS[:24]]
    first, second = (
        [sum(each.log_probs) for each in model.translator.score_batch(tokens, tokens)]
        for model in (exact, rounded)
    )
    # A mean, since how single scores round depends on the processor's int8 instructions.
    assert 0 < np.mean(np.abs(np.divide(second, first) - 1)) < 0.05


def test_sampling_from_the_top_token_is_greedy_and_from_all_is_not(words, tmp_path):
    changes = {"decode.method": "sampling", "decode.n_best": 2}
    model = Model(tfengine.export(words[0], tmp_path, changes, format="ctranslate2"))
    assert model.translate(TEXTS, sampling_topk=1, num_hypotheses=1) == Model(words[1]).translate(
        TEXTS
    )
    assert any(len(set(each["texts"])) == 2 for each in model.predict(TEXTS))


def test_the_longest_input_is_read_whole_and_a_longer_one_is_refused(words):
    model = Model(words[1])
    first, second = model.predict(["ant " * 2047 + last for last in ("bee", "cat")])
    assert first["score"] != second["score"]
    with pytest.raises(ValueError, match="2,049 tokens, which is over the limit of 2,048"):
        model.translate(["ant " * 2049])


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"quantize": "int4"}, "--quantize int4 is not offered"),
        ({}, {"quantize": "int8", "format": "savedmodel"}, "--quantize is for --format ctrans"),
        ({}, {"format": "ctranslate"}, "ctranslate is not offered.*ctranslate2"),
        ({"data.max_length": 10**6}, {}, "data.max_length allows 1,000,000 tokens"),
        ({"decode.max_length": 10**6, "decode.max_length_ratio": 99}, {}, "decode.max_length"),
    ],
)
def test_a_refusal_writes_nothing(words, tmp_path, changes, options, message):
    with pytest.raises(UsageError, match=message):
        tfengine.export(words[0], tmp_path / "a/b", changes, **{"format": "ctranslate2"} | options)
    assert not list(tmp_path.iterdir())


def test_another_model_and_a_missing_extra_are_named(words, finished_run, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match=r"model\.type is custom"):
        tfengine.export(finished_run, tmp_path, format="ctranslate2")
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(UsageError, match=r"pip install ctranslate2.*extra `ctranslate2`"):
        tfengine.export(words[0], tmp_path, format="ctranslate2")


@pytest.mark.slow
def test_a_published_model_takes_the_route_that_its_refusal_names(tmp_path):
    import ctranslate2

    from tests.support import published

    _, tokenizer = published.publish(tmp_path / "t5", "t5", "transformer")
    (tmp_path / "t5/tokenizer_config.json").write_text('{"extra_ids": 0}')  # A real T5 has 100.
    config = {
        "model": {"type": "transformer", "pretrained": str(tmp_path / "t5")},
        "data": {"train": [{"source": text, "target": "a bee"} for text in published.TEXTS]},
        "train": {"max_steps": 3},
        "decode": {"beam_size": 1, "max_length": 6},
    }
    run, export = tmp_path / "run", tmp_path / "export"
    tfengine.train(run, config)
    with pytest.raises(UsageError, match=r"--format huggingface.*ct2-transformers-converter"):
        tfengine.export(run, export, format="ctranslate2")
    tfengine.export(run, export, format="huggingface")
    converter = ctranslate2.converters.TransformersConverter(str(export))
    results = ctranslate2.Translator(converter.convert(str(tmp_path / "ct2"))).translate_batch(
        [tokenizer.encode(text).tokens for text in published.TEXTS],
        beam_size=1,
        max_decoding_length=6,
        suppress_sequences=[["<pad>"]],
    )
    texts = [tokenizer.decode([*map(tokenizer.token_to_id, x.hypotheses[0])]) for x in results]
    assert texts == [each["text"] for each in tfengine.predict(run, published.TEXTS)] and any(texts)


@pytest.mark.slow
def test_the_benchmark_counts_equal_outputs(words, tmp_path, capsys):
    sources = TEXTS[:24]
    split = runs.write_pairs(
        tmp_path, "test", zip(sources, Model(words[1]).translate(sources), strict=True)
    )
    files = ["--source", split["source"], "--references", split["target"]]
    ctranslate2_export.main(["--model_dir", str(words[0]), *files, "--beam_sizes", "1"])
    shown = capsys.readouterr().out
    assert "| greedy | CTranslate2, float32 | 100.0% (24) | 100.00 | +0.00 |" in shown
    assert "CTranslate2, int8" in shown


def supplied_pieces():
    """It has other reserved ids than ours, folds spellings, and has a control symbol."""
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text for pair in PAIRS for text in pair),
        model_writer=written,
        vocab_size=60,
        hard_vocab_limit=False,
        unk_piece="[UNK]",
        control_symbols=["<2DE>"],
        minloglevel=2,
    )
    return written.getvalue()


_PARTS = [*"aAbB .,-'’_1!<>\t\n\0\x1c\x85\xa0▁\ufdd0\u0301\u0323éÉßΣςİǅ猫ᄀ\u1161"]  # noqa: RUF001
_PARTS += ["ant", "Bee", "<unk>", "</s>", "<2DE>", "E\u0301", "<end marker>"]
_LISTED = [*dict.fromkeys(part for part in _PARTS if part.split() == [part] and part != "<unk>")]
TOKENIZERS = {
    "words as written": lambda: WordTokenizer(_LISTED),
    "words": lambda: WordTokenizer(_LISTED[::-2], Cleaning(True, True, True)),
    "words of format 1": lambda: WordTokenizer(_LISTED, Cleaning(True, True, False)),
    "characters": lambda: CharacterTokenizer(
        [part for part in _PARTS if len(part) == 1], Cleaning(lowercase=True, normalize=True)
    ),
    "learnt pieces": lambda: SentencePieceTokenizer.learn(
        [text for text, _ in PAIRS], 50, "unigram", "", Cleaning(normalize=True)
    ),
    "supplied pieces": lambda: SentencePieceTokenizer(
        supplied_pieces(), "", Cleaning(lowercase=True, normalize=True)
    ),
}


@pytest.mark.parametrize("name", TOKENIZERS)
def test_the_scripts_tokenizer_is_ours(name, tmp_path):
    ours = TOKENIZERS[name]()
    stored = json.loads(json.dumps(folder._write_tokenizer(tmp_path, "source", ours)))
    theirs, tokens = translate.Tokenizer(stored, tmp_path / "source.model"), folder._tokens(ours)
    id_of = {token: id_ for id_, token in enumerate(tokens)}
    assert len(id_of) == ours.size
    texts = st.lists(st.sampled_from(_PARTS), max_size=8).map("".join)
    outputs = st.lists(st.just(1) | st.integers(4, ours.size - 1), max_size=5)

    @settings(max_examples=12)
    @given(st.lists(texts, min_size=20, max_size=20), st.lists(outputs, min_size=9, max_size=9))
    @example([*_PARTS, "a-b a- 1.1 a.b a’b ΑΣ  ant"], [[id_, 5] for id_ in range(4, ours.size)])  # noqa: RUF001
    def check(texts, rows):
        found = [[id_of.get(token, 1) for token in theirs.encode(text)] for text in texts]
        assert found == ours.encode(tf.constant(texts)).to_list()
        written = ours.decode(tf.ragged.constant(rows, tf.int32, ragged_rank=1)).numpy()
        assert [theirs.decode([tokens[i] for i in row]).encode() for row in rows] == list(written)

    check()
