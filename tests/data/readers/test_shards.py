from pathlib import Path

import pytest

from tfengine.core.errors import UsageError
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.shards import shards_of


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


def touched(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return [str(folder / name) for name in names]


def test_each_wildcard_sorts_on_its_own(tmp_path):
    paths = touched(tmp_path, "2019/part-2", "2019/part-12", "2020/part-1")
    shards = shards_of(SplitOptions(file=f"{tmp_path}/*/part-*", text=0), ["text"], "train")
    assert [shard.file for shard in shards] == paths


def test_globs_that_each_lack_another_shard_are_refused(tmp_path):
    touched(tmp_path, "aa.en", "ab.en", "ad.en", "aa.de", "ac.de", "ad.de")
    split = SplitOptions(source=f"{tmp_path}/*.en", target=f"{tmp_path}/*.de")
    with pytest.raises(UsageError, match=r"would pair .*ab\.en with .*ac\.de"):
        shards_of(split, ["source", "target"], "train")


def test_shards_with_no_name_in_common_are_paired_in_order(tmp_path):
    sources, targets = touched(tmp_path, "s/en1", "s/en2"), touched(tmp_path, "t/de1", "t/de2")
    split = SplitOptions(source=f"{tmp_path}/s/*", target=f"{tmp_path}/t/*")
    shards = shards_of(split, ["source", "target"], "train")
    assert [tuple(each.fields.values()) for each in shards] == list(
        zip(sources, targets, strict=True)
    )
