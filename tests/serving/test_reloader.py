import weakref

import pytest

from tests.support.serving import FakeSource
from tfengine.serving.metrics import Metrics
from tfengine.serving.reloader import Reloader
from tfengine.serving.servable import Candidate


@pytest.fixture
def source():
    return FakeSource()


@pytest.fixture
def reloader(source):
    return Reloader(source, Metrics())


def test_a_broken_version_is_tried_again_only_when_its_files_change(source, reloader, messages):
    source.candidate, source.is_broken = Candidate(2, "half"), True
    reloader.poll()
    reloader.poll()
    assert (reloader.current.version, source.loads) == (1, 2)
    assert messages == ["Could not load version 2. Still serving version 1. OSError: cut short"]
    source.candidate, source.is_broken = Candidate(2, "whole"), False
    reloader.poll()
    assert reloader.current.version == 2


def test_deleting_a_broken_version_loads_nothing(source, reloader):
    served = source.candidate
    source.candidate, source.is_broken = Candidate(2, "half"), True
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
        source.candidate = Candidate(version, "a")
        reloader.poll()
    assert reloader.current.version == 2
    del in_use
    reloader.poll()
    assert reloader.current.version == 3 and model() is None
