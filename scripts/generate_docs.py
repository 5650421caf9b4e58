"""Writes the reference of config keys and their JSON Schema. `make docs` runs it."""

import json
import sys
from pathlib import Path

from scripts.config_reference import reference_page
from scripts.config_schema import json_schema
from scripts.config_tables import DescriptionError, describe, load_descriptions

ROOT = Path(__file__).parents[1]


def generated_files() -> dict[str, str]:
    """The text of each, by its path in the repository."""
    manual = describe(load_descriptions())
    return {
        "docs/reference.md": reference_page(manual),
        "configs/schema.json": json.dumps(json_schema(manual), indent=2, sort_keys=True) + "\n",
    }


def main() -> None:
    try:
        files = generated_files()
    except DescriptionError as error:
        sys.exit(str(error))
    for name, text in files.items():
        (ROOT / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
