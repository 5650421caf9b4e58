import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import runs
from tfengine import UsageError
from tfengine.config.errors import keys_under
from tfengine.config.loading import RawConfig, shipped_configs
from tfengine.config.schema import Config
from tfengine.config.yaml_text import dump_yaml
from tfengine.training.optimizers import Adam, Muon

LEAST = "model: {type: transformer}\ndata:\n  train: {source: a.en, target: a.de}\n"
KEYS = sorted({".".join(keys) for keys, _ in keys_under(Config)})


@pytest.fixture
def load(tmp_path):
    def config(text="", *overrides):
        (tmp_path / "c.yaml").write_text(LEAST + text)
        return RawConfig(tmp_path / "c.yaml", overrides).config()

    return config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "optimizer:\n  learning_rte: 1",
            "c.yaml:5: optimizer.learning_rte: unknown key; did you mean learning_rate?",
        ),
        ("train: {learning_rate: 1}", "it belongs at optimizer.learning_rate"),
        ("train: {lerning_rate: 1}", "did you mean optimizer.learning_rate?"),
        ("max_steps: 5", "it belongs at train.max_steps"),
        ("trian: {}", "did you mean train?"),
        ("optimizer: {rho: 0.9}", "when the type is adadelta or rmsprop"),
        ("optimizer: adm", "unknown type 'adm'; did you mean adam?"),
        ("optimizer: {learning_rate: fast}", "optimizer.learning_rate: expected a number"),
        ("train: {max_steps: true}", "train.max_steps: expected a number"),
        ("train: {max_steps: 1.5}", "train.max_steps: expected a whole number"),
        ("train: {keep: 0}", "train.keep: must be greater than 0"),
        ("batching: {size: 8, average_size: 9}", "set only one of size and average_size"),
        ("batching: {size: 8, max_tokens: 9, exact: true}", "remove max_tokens"),
        ("  dev: {sorce: a, target: b}", "data.dev.sorce: unknown key; did you mean source?"),
        ("  dev: {source: a}", "data.dev.target is missing"),
        ("  dev: {fraction: 2}", "data.dev.fraction: must be less than 1"),
        ("  tokenizer: word", "did you mean words?"),
        (
            "  tokenizer: {type: words, sise: 5}",
            "data.tokenizer.sise: unknown key; did you mean size?",
        ),
        ("schedule: plateau", "schedule.patience acts on dev scores. Set data.dev"),
        ("objective: squared_error", "cannot learn the field target"),
    ],
)
def test_a_mistake_is_named_with_its_fix(load, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load(text)


@pytest.mark.parametrize("name", ["train", "eval", "predict", "export"])
def test_every_command_refuses_a_misspelt_key_before_any_work(
    run, finished_run, cli, messages, name
):
    extra = ["--output", run / "export"] if name == "export" else []
    assert cli(name, "--model_dir", run, "--set", "optimizer.learning_rte=1", *extra) == 2
    assert messages == ["--set: optimizer.learning_rte: unknown key; did you mean learning_rate?"]
    assert runs.contents(run) == runs.contents(finished_run)


def test_numbers_may_have_exponents(load):
    assert load("optimizer: {learning_rate: 1e-3}").optimizer.learning_rate == 0.001
    assert load("", "optimizer.learning_rate=1e-3").optimizer.learning_rate == 0.001
    assert load("", "train.max_steps=1e3").train.max_steps == 1000


def test_a_mapping_replaces_and_a_key_joins(load):
    text = "train: {max_steps: 7, keep: 2}"
    assert load(text, "train={keep: 3}").train.max_steps == 4000
    assert load(text, "train.keep=3").train.max_steps == 7
    assert load("optimizer: sgd", "optimizer.momentum=0.5").optimizer.momentum == 0.5
    assert load("batching: {max_tokens: 9}", "batching.size=2").batching.max_tokens is None


def test_a_transformer_takes_muon_unless_another_type_is_written(load):
    assert load().optimizer == Muon()
    assert load("optimizer: {clip_norm: 5}", "optimizer.momentum=0.5").optimizer == Muon(
        clip_norm=5, momentum=0.5
    )
    assert load("optimizer: adam").optimizer == load("", "model=recurrent").optimizer == Adam()


def test_one_limit_removes_the_default_of_the_other(load):
    assert load("train: {max_epochs: 2}").train.max_steps is None
    assert load("train: {max_epochs: 2, max_steps: 9}").train.max_steps == 9


def test_paths_start_from_where_they_were_written(load, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    data = load("  tokenizer: {vocabulary: v.model}", "data.train.target=b.de").data
    assert data.train.fields == {"source": f"{tmp_path}/a.en", "target": f"{tmp_path}/here/b.de"}
    assert data.tokenizer.vocabulary == tmp_path / "v.model"
    shipped = RawConfig("multi30k_transformer").config().data.train
    assert shipped.origin("source").startswith(f"{tmp_path}/here/")


@pytest.mark.parametrize("name", shipped_configs())
def test_a_shipped_config_reads_back_the_same_once_stored(name, tmp_path):
    overrides = {"init_from": None, "model.type": "transformer"} if "policy" in name else {}
    config = RawConfig(name, overrides).config()
    (tmp_path / "stored.yaml").write_text(dump_yaml(config.as_data()))
    assert RawConfig(tmp_path / "stored.yaml").config() == config


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "file", "source", "data", "size"]), inner)
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3))
def test_any_values_give_a_config_or_a_clear_error(overrides):
    least = {"model": "transformer", "data": {"train": {"source": "a", "target": "b"}}}
    try:
        assert RawConfig(least, overrides).config().data
    except UsageError as error:
        assert str(error)


@given(content=st.binary(max_size=60), kept=st.integers(0, len(LEAST)))
def test_any_bytes_give_a_config_or_a_clear_error(tmp_path_factory, content, kept):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_bytes(LEAST.encode()[:kept] + content)
    try:
        assert RawConfig(path).config().data
    except UsageError as error:
        assert "any.yaml" in str(error) or "data." in str(error)
