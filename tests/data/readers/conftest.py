import logging
from collections.abc import Iterator

import pytest

from tfengine.core.console import log
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.split import read_rows


@pytest.fixture
def notices(caplog: pytest.LogCaptureFixture) -> Iterator[pytest.LogCaptureFixture]:
    """What the engine tells the user. Its logger does not pass records up to pytest's."""
    log.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, log.name):
        yield caplog
    log.removeHandler(caplog.handler)


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode())
        split = SplitOptions(file=tmp_path / name, **options)
        return [row.texts for row in read_rows(split, list(split.fields), "data.train")]

    return read
