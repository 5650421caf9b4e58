from tests.docs.pages import ROOT, prose
from tfengine.tasks.families import FAMILIES


def test_every_family_is_named():
    page = prose(ROOT / "docs/models.md")
    assert [name for name in FAMILIES if f"`{name}`" not in page] == []
