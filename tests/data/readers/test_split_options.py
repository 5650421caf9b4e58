import pytest
from pydantic import ValidationError

from tfengine.data.readers.options import SplitOptions


@pytest.mark.parametrize(
    "written",
    [
        {"source": "a.en", "target": "a.de", "encoding": "cp1252"},
        {"file": "a.csv", "text": "Text", "label": 0, "separator": ";", "quoted": False},
    ],
)
def test_options_round_trip(written):
    assert SplitOptions(**written).model_dump(mode="json", exclude_none=True) == written


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"file": "a.tsv"}, "names no field"),
        ({"source": 0}, "must be a path"),
        ({"flie": "a.tsv", "source": 0}, "did you mean `file`"),
        ({"file": "a.tsv", "text": 0, "heder": True}, "did you mean `header`"),
        ({"file": "a.tsv", "text": -1}, "position from 0"),
        ({"file": "a.tsv", "text": "body", "header": False}, "`header` is false"),
        ({"file": "a.jsonl", "text": "body", "header": True}, "JSON Lines"),
        ({"file": "a.tsv", "text": 0, "separator": ""}, "between two cells"),
        ({"file": "a.tsv", "text": 0, "separator": "||", "quoted": True}, "one character"),
        ({"file": "a.csv", "text": 0, "sheet": "One"}, "`sheet` does not apply to CSV"),
        ({"file": "a.xlsx", "text": 0, "separator": ";"}, "does not apply to a workbook"),
        ({"file": "a.parquet", "text": 0, "encoding": "cp1252"}, "does not apply to Parquet"),
        ({"file": "a.tfrecord", "text": 0}, "give a name"),
        ({"file": "a.conllu", "text": "FORM", "label": "UPOS"}, "tags and no label"),
        ({"text": "a.txt", "header": True}, "is for a table"),
        ({"text": "a.txt", "encoding": "ansi-ish"}, "unknown encoding"),
    ],
)
def test_bad_options_are_explained(written, message):
    with pytest.raises(ValidationError, match=message):
        SplitOptions(**written)
