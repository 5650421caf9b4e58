import pytest
from pydantic import TypeAdapter

from tfengine.training.schedules import ScheduleOptions


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({"type": "constant"}, {1: 2, 999: 2}),
        ({"type": "plateau"}, {1: 2, 999: 2}),
        ({"type": "constant", "warmup_steps": 4}, {1: 0.5, 4: 2, 9: 2}),
        ({"warmup_steps": 10, "decay_steps": 110}, {5: 1, 10: 2, 60: 1, 110: 0, 500: 0}),
        ({"warmup_steps": 0, "decay_steps": 10, "min_learning_rate": 1}, {5: 1.5, 10: 1, 20: 1}),
        ({"warmup_steps": 400, "decay_steps": 10}, {10: 0.05}),
        ({"type": "cosine", "warmup_steps": 0, "decay_steps": 30}, {10: 1.5, 15: 1, 30: 0}),
        ({"type": "inverse_sqrt", "warmup_steps": 100}, {50: 1, 100: 2, 400: 1}),
        ({"type": "exponential", "warmup_steps": 0, "every": 10}, {5: 2**0.5, 20: 0.5}),
        ({"type": "exponential", "warmup_steps": 0, "every": 10, "staircase": True}, {9: 2, 19: 1}),
    ],
)
def test_rates_from_a_peak_of_two(options, rates):
    schedule = TypeAdapter(ScheduleOptions).validate_python(options)
    assert {step: schedule.rate(2.0, step) for step in rates} == pytest.approx(rates)
