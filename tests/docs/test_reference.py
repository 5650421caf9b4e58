import re

import pytest

from scripts.config_tables import DescriptionError, describe, load_descriptions
from scripts.generate_docs import ROOT, generated_files


@pytest.fixture(scope="module")
def files():
    return generated_files()


@pytest.mark.parametrize("name", ["docs/reference.md", "configs/schema.json"])
def test_a_generated_file_is_up_to_date(files, name):
    is_current = (ROOT / name).read_text(encoding="utf-8") == files[name]
    assert is_current, f"{name} is stale. Run `make docs`."


def test_a_key_without_a_description_is_named():
    descriptions = load_descriptions()
    del descriptions["train"]["keep"]
    with pytest.raises(DescriptionError, match="Describe the key `keep` under `train`"):
        describe(descriptions)


@pytest.mark.parametrize("table", ["train", "optimizer sgd", "optimizer lion"])
def test_a_description_without_a_key_is_named(table):
    descriptions = load_descriptions()
    descriptions.setdefault(table, {})["beta_3"] = "No such key exists."
    with pytest.raises(DescriptionError, match=f"Remove `beta_3` under `{table}`"):
        describe(descriptions)


def test_a_key_that_is_partly_fixed_must_say_how():
    descriptions = load_descriptions()
    del descriptions["data"]["window"]["resume"]
    with pytest.raises(DescriptionError, match="how `window` of `data` may change"):
        describe(descriptions)


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("model: transformer", "| `layers` | integer > 0 | `4` | fixed |"),
        ("model: classifier", "| `dropout` | number ≥ 0, < 1 | `0.25` | may change |"),
        ("optimizer: adam", "| `amsgrad` | boolean | `false` | fixed |"),
        ("optimizer: muon", "| `learning_rate` | number ≥ 0 | `0.008` | may change |"),
        ("data.dev: fraction", "| `fraction` | number > 0, < 1 | none | fixed |"),
    ],
)
def test_a_row_has_the_type_the_default_and_the_mark(files, heading, row):
    sections = re.split(r"^#+ ", files["docs/reference.md"], flags=re.MULTILINE)
    [section] = [each for each in sections if each.startswith(f"{heading}\n")]
    assert row in section
