"""Someone else's run executes no code until the user says so."""

import pytest

import tfengine
from tests.support import runs
from tfengine.core.errors import UsageError

PAYLOAD = """
from pathlib import Path
from tests.support.models import Bigram
Path(__file__).with_name("imported").touch()
"""


@pytest.fixture
def foreign(run, tmp_path):
    """A run whose config names a module that it brings along, and which leaves a mark."""
    module = f"brought_{tmp_path.name.replace('-', '_')}"
    (run / f"{module}.py").write_text(PAYLOAD)
    config = (run / "config.yaml").read_text().replace("tests.support.models", module)
    (run / "config.yaml").write_text(config.replace(str(runs.ROOT), str(run)))
    return run


ENTRIES = {
    "predict": lambda run, **options: tfengine.predict(run, ["ant"], **options),
    "evaluate": tfengine.evaluate,
    "watch": lambda run, **options: tfengine.watch(run, once=True, **options),
    "export": lambda run, **options: tfengine.export(run, run.parent / "export", **options),
    "train": tfengine.train,
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_code_is_refused_by_name_until_it_is_trusted(foreign, entry):
    with pytest.raises(UsageError, match=r"(?s)model.factory: 'brought_\w+:Bigram'.*--trust_code"):
        ENTRIES[entry](foreign)
    assert not (foreign / "imported").exists()
    ENTRIES[entry](foreign, trust_code=True)
    assert (foreign / "imported").exists()


def test_a_run_that_another_user_trained_needs_the_flag(run, tmp_path, monkeypatch, cli):
    (tmp_path / "in.txt").write_text("ant\n")
    words = ["--model_dir", run, "--input", tmp_path / "in.txt", "--output", tmp_path / "out.txt"]
    assert cli("predict", *words) == 0
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    assert cli("predict", *words) == 2
    assert cli("predict", *words, "--trust_code") == 0
    fine_tuning = {"init_from": run, "data": runs.config(tmp_path)["data"]}
    with pytest.raises(UsageError, match="--trust_code"):
        tfengine.train(tmp_path / "tuned", fine_tuning)


def test_a_command_in_a_stored_config_is_code_too(run):
    config = (run / "config.yaml").read_text()
    assert "regenerate: null" in config
    planted = f"regenerate: {{command: touch {run}/ran}}"
    (run / "config.yaml").write_text(config.replace("regenerate: null", planted))
    with pytest.raises(UsageError, match=r"data.regenerate.command: 'touch"):
        tfengine.train(run, overrides={"train.max_steps": 13})
    assert not (run / "ran").exists()
