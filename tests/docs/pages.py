"""Reads the project's Markdown files."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

_CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def code_blocks(page):
    """Each block's language and text, in order."""
    return _CODE_BLOCK.findall(page.read_text(encoding="utf-8"))


def prose(page):
    return _CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))
