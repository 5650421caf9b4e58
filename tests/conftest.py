import importlib
import logging
import shutil

import pytest
from hypothesis import settings

import tfengine
from tfengine.runtime.devices import start_tensorflow

start_tensorflow()  # Before any test module imports it.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(autouse=True, scope="session")
def private_folders(tmp_path_factory):
    """No test, nor any command that it starts, may touch the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def graph_optimiser(request):
    """It takes a third of a tiny run's time, so only commands and `optimised` tests get it."""
    import tensorflow as tf

    wanted = request.node.get_closest_marker("optimised") is not None
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not wanted})


@pytest.fixture
def trusted_model(monkeypatch):
    """For tests that start the same sound model many times, and need no trial of it each time."""
    monkeypatch.setattr("tfengine.builders.trainer.check_users_code", lambda *_: None)


@pytest.fixture
def messages():
    """What tfengine tells the user."""
    heard = []
    handler = logging.Handler()
    handler.emit = lambda record: heard.append(record.getMessage())
    logging.getLogger("tfengine").addHandler(handler)
    yield heard
    logging.getLogger("tfengine").removeHandler(handler)


@pytest.fixture
def cli():
    """Runs a command in this process, and returns its exit status."""

    def status(name, *arguments):
        module = importlib.import_module(f"tfengine.cli.{name}")
        return module.command.status(module.main, list(map(str, arguments)))

    return status


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """Twelve steps, with checkpoints and scores at 4, 8 and 12. Read it, or change a copy."""
    from tests.support import runs

    folder = tmp_path_factory.mktemp("finished")
    tfengine.train(folder / "run", runs.config_file(folder))
    return folder / "run"


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")
