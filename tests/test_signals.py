"""Audio and arrays in files, from training to serving."""

import json
import shutil

import keras
import numpy as np
import pytest

import tfengine
from tests.support import runs, sounds
from tests.support.serving import serving
from tests.support.steps import prepared
from tests.test_families import serve
from tfengine import RunError, UsageError
from tfengine.api.reports import startup
from tfengine.builders.model_checks import padding_leak
from tfengine.data.batching.loader import DataLoader
from tfengine.data.signals import files
from tfengine.serving.sources import open_source

TEXTS = ["a", "bc", "cab", "abba", "cc", "bacab", "ca", "acb"]
SIZES = {"layers": 1, "width": 16, "feed_forward": 16, "heads": 2, "dropout": 0.02}


def config(table, kind="ctc", **sections):
    target = {"label": "first"} if kind == "classifier" else {"target": "text"}
    return {
        "model": {"type": kind, **SIZES} | ({"convolutions": 1} if kind == "ctc" else {}),
        "data": {"train": {"file": table, "features": "audio", **target}},
        "optimizer": {"type": "adam", "learning_rate": 0.02},
        "train": {"max_steps": 80, "save_every": 70, "lanes": 1},
    } | sections


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """A folder with a table of mixed sample rates, a run and its export."""
    folder = tmp_path_factory.mktemp("speech")
    with runs.graph_optimiser(False):
        table = sounds.write_table(folder / "data", TEXTS, (16000, 44100, 8000))
        tfengine.train(folder / "run", config(table))
        tfengine.export(folder / "run", folder / "export")
    return folder


@pytest.fixture(scope="module")
def model(speech):
    return tfengine.load(speech / "run")


def clips(folder):
    return [folder / f"data/clips/{number}.wav" for number in range(len(TEXTS))]


def test_a_run_and_its_export_transcribe_files_and_samples_alike(speech, model):
    inputs = [*clips(speech), sounds.tones("cab"), []]
    expected = model.predict(inputs)
    assert [each["text"] for each in expected] == [*TEXTS, "cab", ""]
    found = tfengine.load(speech / "export").predict(inputs)
    assert found == [pytest.approx(each, abs=1e-4) for each in expected]


def test_the_export_takes_samples_and_ignores_their_padding(speech, model):
    samples, real = np.ones([2, 7001], np.float32), np.zeros([2, 7001], bool)
    for row, text in enumerate(["cab", "a"]):
        sound = sounds.tones(text)[:-33]
        samples[row, : len(sound)], real[row, : len(sound)] = sound, True
    cuts = [np.s_[:], np.s_[:0], np.s_[:, :0]]
    requests = [{"features": samples[cut], "features_mask": real[cut]} for cut in cuts]
    served, no_rows, no_samples = serve(speech / "export", requests)
    for row in range(2):
        (alone,) = model.predict([samples[row, real[row]]])
        assert served["text"][row].decode() == alone["text"]
        assert served["score"][row] == pytest.approx(alone["score"], abs=1e-4)
    assert no_rows["text"].tolist() == [] and no_samples["text"].tolist() == [b"", b""]


def test_the_command_finds_files_from_its_tables_folder(speech, tmp_path, cli):
    flags = ["--input", speech / "data/table.csv", "--output", tmp_path / "out.txt"]
    assert cli("predict", "--model_dir", speech / "run", *flags) == 0
    assert (tmp_path / "out.txt").read_text().split() == TEXTS


def test_a_missing_file_costs_no_other_input_its_answer(speech, model):
    missing, found = model.predict([speech / "none.wav", clips(speech)[1]])
    assert "inputs:1: could not read" in missing["error"] and found["text"] == "bc"


def test_a_target_that_cannot_fit_has_no_score(speech, model):
    pairs = [{"features": clips(speech)[0], "target": each} for each in ("a", "aa", "aab")]
    right, wrong, impossible = model.score(pairs)
    assert 0 > right["log_probability"] > -1 > wrong["log_probability"]
    assert "needs 4 positions, and its input gives 3" in impossible["error"]


@pytest.mark.parametrize("source", ["export", pytest.param("run", marks=pytest.mark.slow)])
def test_the_server_takes_samples_and_never_opens_a_path(speech, source, monkeypatch):
    touched, path = [], str(clips(speech)[0])
    monkeypatch.setattr(files.SignalFile, "checked", lambda *given: touched.append(given))
    with serving(open_source(speech / source), max_length=40) as client:
        status, content = client.ask({"instances": [sounds.tones("cab").tolist()]})
        assert status == 200 and content["predictions"][0]["text"] == "cab"
        status, content = client.ask({"instances": [sounds.tones("abba").tolist()]})
        assert status == 400 and "48 frames, and the limit is 40" in content["error"]
        for value in (path, [path], [[path]], {"b64": "YS53YXY="}, {"features": path}):
            for body in ({"instances": [value]}, {"inputs": {"features": [value]}}):
                status, content = client.ask(body)
                assert status == 400 and "samples at 16,000 Hz" in content["error"]
    assert not touched


@pytest.mark.slow
def test_the_server_takes_30_seconds_of_audio_unless_told_otherwise(speech):
    samples = np.random.default_rng(0).normal(0, 0.01, 30 * sounds.RATE).astype(np.float32)
    body, source = json.dumps({"instances": [samples.tolist()]}), open_source(speech / "export")
    with serving(source) as client:
        assert client.ask(body)[0] == 200
    with serving(source, max_body_bytes=1_000_000) as client:
        assert client.ask(body)[0] == 413


@pytest.mark.slow
def test_a_resume_is_exact_and_notices_changed_audio(speech, tmp_path):
    table = shutil.copytree(speech / "data", tmp_path / "data") / "table.csv"
    run = shutil.copytree(speech / "run", tmp_path / "run")
    tfengine.train(run, config(table), resume_from=70)
    runs.assert_close(runs.last_variables(run), runs.last_variables(speech / "run"))
    clips(tmp_path)[0].write_bytes(sounds.wav(sounds.tones("b")))
    with pytest.raises(UsageError, match=r"data\.train .* has changed since"):
        tfengine.train(run, config(table), resume_from=70)


FRAMES = [{"features": np.ones([288, 2]), "label": each} for each in "ab"]


class FirstFrame(keras.Model):
    def __init__(self, spec):
        super().__init__()
        self.readout = keras.layers.Dense(spec.output_size)

    def call(self, inputs):
        return self.readout(inputs["features"][:, 0])


def own_config(folder):
    table = sounds.write_table(folder / "data", ["abc" * 8, "b"])
    return config(table, "classifier", model={"factory": FirstFrame})


@pytest.mark.parametrize(
    ("overrides", "wanted"),
    [
        ({}, (288, 8192, 16)),
        ({"data.max_length": 50, "batching.size": 2}, (50, None, 16)),
        ({"data.max_length": {"features": 60}, "batching.pad_to_multiple": 1}, (60, 8192, 1)),
        (
            {"data.train": FRAMES},
            (256, 2048, 1),
        ),
    ],
)
def test_an_own_model_of_audio_gets_the_limits_for_frames(tmp_path, overrides, wanted):
    run = prepared(tmp_path, own_config(tmp_path), overrides)
    longest = run.datasets["main"].train.columns["features"].lengths.max()
    assert (longest, run.config.batching.max_tokens, run.config.batching.pad_to_multiple) == wanted


def test_an_own_model_of_audio_keeps_its_limits_on_resume(tmp_path, messages):
    options = own_config(tmp_path)
    for steps in (1, 2):
        tfengine.train(tmp_path / "run", options, {"train.max_steps": steps})
    told = "\n".join(messages)
    assert "Resuming from step 1." in told and "truncated" not in told and "new epoch" not in told
    path = tmp_path / "long.wav"
    path.write_bytes(sounds.wav(sounds.tones("a" * 251)))
    tfengine.load(tmp_path / "run", trust_code=True).predict([path])
    assert "the first 3,000 of its 3,012 frames" in messages[-1]


def test_a_damaged_file_is_named_before_anything_is_written(tmp_path):
    table = sounds.write_table(tmp_path / "data", TEXTS)
    clips(tmp_path)[2].write_bytes(clips(tmp_path)[2].read_bytes()[:999])
    with pytest.raises(UsageError, match=r"table\.csv:4: .*clips/2\.wav is cut off"):
        tfengine.train(tmp_path / "run", config(table))
    assert not (tmp_path / "run/config.yaml").exists()


def test_a_file_that_goes_during_training_is_named(tmp_path):
    data = prepared(tmp_path, config(sounds.write_table(tmp_path / "data", TEXTS))).datasets["main"]
    clips(tmp_path)[2].unlink()
    with pytest.raises(RunError, match=r"changed while it was in use.*2\.wav"):
        next(DataLoader(data.train, data.sampler))


def test_targets_that_cannot_fit_are_dropped_openly(tmp_path, messages):
    rows = [{"features": np.ones([9, 2]), "target": each} for each in ("aba", "aab", "aa", "abab")]
    run = prepared(tmp_path, {"model": "ctc", "data": {"train": rows, "dev": rows[:2]}})
    assert list(run.datasets["main"].train.examples.texts["target"]) == ["aba", "aa"]
    told = "\n".join(messages)
    assert "2 of 4 examples in data.train cannot be learnt" in told and "1 of 2 examples" in told
    assert not list(startup.warnings(run))  # Neither blanks nor max_length are to blame.
    assert "data.train:2: its target needs 4 positions, and its input gives 3" in told
    with pytest.raises(UsageError, match="Nothing is left"):
        prepared(tmp_path, {"model": "ctc", "data": {"train": rows[1::2]}})


@pytest.mark.parametrize(
    "kind", ["classifier", pytest.param("transformer", marks=pytest.mark.slow)]
)
def test_no_padding_leaks_through_the_front_end(tmp_path, kind):
    draw, rows = np.random.default_rng(0), ["audio,text,first"]
    for length in (5, 6, 7, 8, 9, 30):
        np.save(tmp_path / f"{length}.npy", draw.normal(size=[length, 3]))
        rows.append(f"{length}.npy,ab,{length}")
    (tmp_path / "table.csv").write_text("\n".join(rows))
    options = config(tmp_path / "table.csv", kind)
    if kind == "transformer":
        options["data"]["tokenizer"] = "characters"
    run = prepared(tmp_path, options | {"batching": {"pad_to_multiple": 1}})
    assert run.config.batching.pad_to_multiple == 1
    assert (run.config.data.max_length, run.config.batching.max_tokens) == (3000, 8192)
    network = run.builder.network()
    for weight in network.weights().values():  # Biases of 0 would hide a leak.
        weight.assign_add(draw.normal(0, 0.1, weight.shape).astype(np.float32))
    scorer, corpus = run.builder.scorer(network, "main"), run.datasets["main"].train
    assert padding_leak(scorer, corpus, "/CPU:0") is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classifier", "transformer"])
def test_the_text_families_learn_from_audio(tmp_path, kind):
    options = config(sounds.write_table(tmp_path / "data", TEXTS), kind)
    options["model"] |= {"width": 32, "dropout": 0}
    options["optimizer"]["learning_rate"] = 0.005
    options["train"] = {"max_steps": 200, "lanes": 1}
    options["eval"] = {"every": 200}
    if kind == "transformer":
        options["data"]["tokenizer"] = "characters"
        options["eval"]["metrics"] = ["cer", "wer"]
    options["data"]["dev"] = options["data"]["train"]
    tfengine.train(run := tmp_path / "run", options)
    key, wanted = ("text", TEXTS) if kind == "transformer" else ("label", [t[0] for t in TEXTS])
    for source in (run, tfengine.export(run, tmp_path / "export")):
        assert [each[key] for each in tfengine.predict(source, clips(tmp_path))] == wanted
    assert tfengine.load(run).embed(clips(tmp_path)).shape == (len(TEXTS), 32)
    assert json.loads((run / "vocabulary/features.json").read_text()) == "audio"
