from pathlib import Path

import pytest

from tfengine.data.files.options import SplitOptions
from tfengine.data.files.shards import shards_of


@pytest.mark.parametrize("form", ["{}.{}", "{}.{}.gz", "deep/{}/{}.txt"])
def test_a_language_in_the_name_does_not_reorder_its_shards(tmp_path, form):
    stems = ["part-2", "part-10", "train", "train.extra"]
    for stem in stems:
        for language in ("en", "fr"):
            (path := tmp_path / form.format(stem, language)).parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_text(stem)
    source, target = (str(tmp_path / form.format("*", language)) for language in ("en", "fr"))
    shards = shards_of(SplitOptions(source=source, target=target), ["source", "target"], "train")
    for field in ("source", "target"):
        assert [Path(shard.fields[field]).read_text() for shard in shards] == stems
