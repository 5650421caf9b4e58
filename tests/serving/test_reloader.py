import weakref

import keras
import pytest

from tests.support.serving import Capitals, FakeSource
from tfengine.serving.metrics import Metrics
from tfengine.serving.reloader import Reloader
from tfengine.serving.servable import Candidate


@pytest.fixture
def source():
    return FakeSource()


@pytest.fixture
def reloader(source):
    return Reloader(source, Metrics(), lambda: [{"source": "real"}])


def test_a_broken_version_is_tried_again_only_when_its_files_change(source, reloader, messages):
    source.candidate, source.is_broken = Candidate(2, None, "half"), True
    reloader.poll()
    reloader.poll()
    assert (reloader.current.version, source.loads) == (1, 2)
    assert messages == ["Could not load version 2. Still serving version 1. OSError: cut short"]
    source.candidate, source.is_broken = Candidate(2, None, "whole"), False
    reloader.poll()
    assert reloader.current.version == 2


def test_a_new_version_is_warmed_on_real_examples_too(source, reloader):
    source.candidate = Candidate(2, None, "a")
    reloader.poll()
    assert reloader.current.model.warmed == ["a", "real"]


@pytest.mark.parametrize(("answered_before", "version"), [(True, 1), (False, 2)])
def test_a_version_that_cannot_answer_what_the_former_could_is_broken(
    source, monkeypatch, answered_before, version
):
    def predict(model, inputs):
        return [{"text": "A"} if answered_before and model.version == 1 else {"error": "NaN"}]

    monkeypatch.setattr(Capitals, "predict", predict)
    reloader = Reloader(source, Metrics(), list)
    source.candidate = Candidate(2, None, "a")
    reloader.poll()
    assert reloader.current.version == version


def test_each_version_gets_the_same_layer_names(source, reloader, monkeypatch):
    """TensorFlow never frees what it keeps for each name."""
    names, load = [], source.load
    monkeypatch.setattr(
        source, "load", lambda found: names.append(keras.layers.Dense(1).name) or load(found)
    )
    for version in (2, 3):
        source.candidate = Candidate(version, None, "a")
        reloader.poll()
    assert names == ["dense", "dense"]


def test_deleting_a_broken_version_loads_nothing(source, reloader):
    served = source.candidate
    source.candidate, source.is_broken = Candidate(2, None, "half"), True
    reloader.poll()
    source.candidate = served
    reloader.poll()
    assert source.loads == 2


def test_a_folder_that_is_gone_is_told_of_once(source, reloader, messages):
    source.candidate = None
    reloader.poll()
    reloader.poll()
    assert len(messages) == 1 and "The folder is gone." in messages[0]
    assert reloader.current.version == 1


def test_the_former_model_is_freed_before_a_third_is_loaded(source, reloader):
    in_use, model = reloader.current, weakref.ref(reloader.current.model)
    for version in (2, 3):
        source.candidate = Candidate(version, None, "a")
        reloader.poll()
    assert reloader.current.version == 2
    del in_use
    reloader.poll()
    assert reloader.current.version == 3 and model() is None
