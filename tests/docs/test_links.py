import re

import pytest

from tests.docs.pages import PAGES, ROOT, prose


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def relative_links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if not re.match(r"\w+:", target)]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in relative_links(page) if not resolves(page, link)] == []


def test_a_missing_file_or_anchor_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# One `key`\n[a](#one-key) [b](a.md#two) [c](b.md)\n```sh\n# Two\n```\n")
    assert [resolves(page, link) for link in relative_links(page)] == [True, False, False]


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in relative_links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) <= linked
