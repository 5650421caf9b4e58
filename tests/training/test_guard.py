import json
import math

from tfengine.training.guard import Guard
from tfengine.training.optimizers import Sgd


def verdicts(guard, norms, first_step=1):
    return [guard.judge(step, 1.0, norm) for step, norm in enumerate(norms, start=first_step)]


def test_adaptive_clipping_watches_fifty_steps_and_then_allows_twice_the_largest():
    guard = Guard(Sgd(clip_norm="adaptive"), 5)
    assert set(verdicts(guard, [*[1.0] * 49, 3.0])) == {"plain"}
    assert verdicts(guard, [6.0, 12.0, 12.0], 51) == ["plain", "clipped", "clipped"]
    assert guard.bounds()[-1] == 6.0


def test_a_noisy_norm_is_skipped_only_once_the_window_is_full():
    guard, usual = Guard(Sgd(clip_norm=None, skip_noisy=True), 5), [1.0, 1.2] * 50
    assert all(verdict.applies for verdict in verdicts(guard, [1.0, 1e3, *usual]))
    kinds = verdicts(guard, [1.3, 2.0, 1.1, 0.5])
    assert kinds == ["plain", "noisy", "plain", "noisy"]


def test_a_lasting_change_stops_counting_as_noise():
    guard = Guard(Sgd(clip_norm=None, skip_noisy=True), 5)
    assert verdicts(guard, [1.0, 1.2] * 50 + [50.0] * 20)[-1].applies


def test_more_than_five_nonfinite_steps_in_ten_are_too_many():
    guard = Guard(Sgd(), 5)
    verdicts(guard, [math.nan, 1.0] * 20 + [math.inf])
    assert not guard.has_seen_too_many
    assert guard.judge(42, math.nan, 1.0) == "nonfinite" and guard.has_seen_too_many


def test_the_windows_survive_a_checkpoint():
    rule, norms = Sgd(clip_norm="adaptive", skip_noisy=True), [1.0, 1.2] * 50 + [math.nan]
    first, second = Guard(rule, 5), Guard(rule, 5)
    verdicts(first, norms)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert verdicts(second, [9.0, 2.0], 102) == verdicts(first, [9.0, 2.0], 102)
    assert second.nonfinite_steps == [101]
