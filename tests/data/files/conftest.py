import logging
from collections.abc import Iterator

import pytest

from tfengine.core.console import log


@pytest.fixture
def notices(caplog: pytest.LogCaptureFixture) -> Iterator[pytest.LogCaptureFixture]:
    """What the engine tells the user. Its logger does not pass records up to pytest's."""
    log.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, log.name):
        yield caplog
    log.removeHandler(caplog.handler)
