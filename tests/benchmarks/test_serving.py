import json

from benchmarks.serving.clients import Reply
from benchmarks.serving.comparison import differing


def test_another_text_or_score_is_a_difference_and_rounding_is_not():
    answers = {"rounded": ("a", -1.00001), "text": ("b", -1.0), "score": ("a", -1.01)}
    replies = [
        Reply(name, 200, json.dumps({"predictions": [{"text": text, "score": score}]}), 0)
        for name, (text, score) in answers.items()
    ]
    expected = {name: {"text": "a", "score": -1.0} for name in answers}
    assert differing(replies, expected) == {"text", "score"}
