import math

from hypothesis import given
from hypothesis import strategies as st

from tfengine.evaluation.metrics import Criterion, Score
from tfengine.storage.train_state import ControllerState, Point
from tfengine.training.plateau import Decision, Rules, decide
from tfengine.training.schedules import Plateau

LOSS = Criterion("loss", higher_is_better=False)
IMPROVED, WAIT, DECAY, STOP = Decision


def follow(rules, values, lag=0):
    """The decision, best step and rate after each score, up to a stop."""
    state, rows = ControllerState(), []
    for step, value in enumerate(values, start=1):
        state, decision = decide(rules, state, Point(step, step), Score(value), step + lag)
        rows.append((decision, state.best_step, state.rate_scale))
        if decision is STOP:
            break
    return rows


def decisions(rules, values, lag=0):
    return [decision for decision, _, _ in follow(rules, values, lag)]


def test_the_table_of_xnmt():
    plateau = Plateau(factor=0.5, max_decays=2, patience=1, first_patience=2, reload_best=True)
    assert follow(Rules(LOSS, plateau), [5.0, 5.2, 4.8, 4.8, 4.9, 4.5, 4.6, 4.7]) == [
        (IMPROVED, 1, 1),
        (WAIT, 1, 1),
        (IMPROVED, 3, 1),
        (WAIT, 3, 1),
        (DECAY, 3, 0.5),
        (IMPROVED, 6, 0.5),
        (DECAY, 6, 0.25),
        (STOP, 6, 0.25),
    ]


def test_a_factor_of_one_neither_decays_nor_stops():
    rules = Rules(LOSS, Plateau(factor=1, patience=1, max_decays=0))
    assert decisions(rules, [1, 2, 3, 4]) == [IMPROVED, WAIT, WAIT, WAIT]


def test_the_sentence_pair_rule_halves_at_each_worse_error():
    rules = Rules(Criterion("error", False, ties_win=True), Plateau(patience=1, max_decays=7))
    rows = follow(rules, [0.30, 0.32, 0.29, 0.29, 0.31])
    assert [(best, rate) for _, best, rate in rows] == [
        (1, 1),
        (1, 0.5),
        (3, 0.5),
        (4, 0.5),
        (4, 0.25),
    ]


def test_dl4mt_with_a_patience_of_one_stops_at_the_third_cost():
    assert decisions(Rules(LOSS, stop_after_misses=2), [3, 4, 5, 6]) == [IMPROVED, WAIT, STOP]


@given(st.lists(st.integers(0, 999), unique=True, max_size=25), st.integers(1, 4))
def test_grace_gives_the_rule_of_dl4mt(costs, patience):
    counter, expected = 0, None
    for count, cost in enumerate(costs, start=1):
        history = costs[:count]
        if cost <= min(history):
            counter = 0
        if count > patience and cost >= min(history[:-patience]):
            counter += 1
        if counter > patience:
            expected = count
            break
    made = decisions(Rules(LOSS, stop_after_misses=patience + 1, grace=patience - 1), costs)
    assert (len(made) if STOP in made else None) == expected


def test_a_gain_below_the_threshold_is_the_best_and_still_a_miss():
    rules = Rules(LOSS, Plateau(patience=2), threshold=0.9)
    assert follow(rules, [10, 9.5, 9.1, 8.9]) == [
        (IMPROVED, 1, 1),
        (WAIT, 2, 1),
        (DECAY, 3, 0.5),
        (IMPROVED, 4, 0.5),
    ]


def test_a_threshold_follows_the_direction_of_a_reward():
    rules = Rules(Criterion("reward", True), threshold=0.9)
    assert decisions(rules, [-10, -9.5, -8.9, 10, 10.5]) == [
        IMPROVED,
        WAIT,
        IMPROVED,
        IMPROVED,
        WAIT,
    ]


def test_a_decay_that_reaches_the_floor_stops():
    rules = Rules(LOSS, Plateau(patience=1, min_learning_rate=0.25), peak_rate=1.0)
    assert decisions(rules, [1, 2, 2, 2]) == [IMPROVED, DECAY, STOP]


def test_scores_do_not_decay_before_the_first_epoch_or_beside_a_fixed_decay():
    rules = Rules(LOSS, Plateau(patience=1, first_epoch=3, every_epochs=4))
    assert decisions(rules, [1, 2, 2, 2, 2]) == [IMPROVED, WAIT, DECAY, WAIT, DECAY]


def test_neither_a_tie_nor_nan_is_an_improvement():
    rows = follow(Rules(LOSS), [math.nan, 2, 2, None, math.nan, -math.inf, 1])
    assert [best for _, best, _ in rows] == [None, 2, 2, 2, 2, 2, 7]


def test_a_score_pending_across_a_decay_may_be_best_but_never_counts_against_patience():
    rules = Rules(LOSS, Plateau(patience=1))
    assert decisions(rules, [1, 2, 3, 4], lag=1) == [IMPROVED, DECAY, WAIT, DECAY]
    assert follow(rules, [1, 2, 0], lag=1)[-1] == (IMPROVED, 3, 0.5)
