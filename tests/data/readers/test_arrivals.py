import itertools
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfengine.data.readers import arrivals
from tfengine.data.readers.arrivals import Arrivals


@settings(max_examples=15)
@given(count=st.integers(0, 200), most=st.integers(1, 50))
def test_bursts_hold_every_item_in_order(count, most):
    bursts = list(iter(Arrivals(range(count), most).burst, []))
    assert list(itertools.chain(*bursts)) == list(range(count))
    assert all(len(burst) <= most for burst in bursts)


def test_a_writer_that_never_pauses_fills_every_burst(monkeypatch):
    monkeypatch.setattr(arrivals, "PAUSE_SECONDS", 60)
    loader = Arrivals(range(250), 100)
    assert [len(loader.burst(patience=60)) for _ in range(4)] == [100, 100, 50, 0]


def test_a_trickle_is_not_held_back_for_ever(monkeypatch):
    monkeypatch.setattr(arrivals, "PAUSE_SECONDS", 60)
    done = threading.Event()
    trickle = iter(lambda: time.sleep(0.005) or done.is_set(), True)
    assert len(Arrivals(trickle, 2000).burst(patience=0.02)) < 2000
    done.set()


def test_a_fault_comes_after_the_items_before_it():
    loader, heard = Arrivals((1 / n for n in (1, 2, 0, 4)), 10), []
    with pytest.raises(ZeroDivisionError):
        heard.extend(loader)
    assert heard == [1, 0.5]
