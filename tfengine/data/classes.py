"""Checks that the labels or tags in a file are classes, and that each is spelt in one way."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

import numpy as np

from tfengine.core.arrays import Arrays, packed, unpacked
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.examples import Examples
from tfengine.data.readers.label_sets import LABELS, label_set, names_in
from tfengine.data.readers.names import excerpt
from tfengine.data.readers.options import SplitOptions, or_as_written, or_set
from tfengine.data.readers.tagged import items_of
from tfengine.data.readers.values import is_missing, number_or_none

# A smaller set may well have one example of each class.
_EXAMPLES_TO_TELL_AN_ID = 100
# 1.1 and 1.10 may be versions, and 01 and 1 codes, so only whole numbers are respelt.
_WHOLE_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})(\.0+|(\.[0-9]+)?[eE][+-]?[0-9]{1,2})?")
_NARROW = {0x2212: ord("-")} | {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_MARK = re.compile(r"[ ,;|/+&:]")  # that may separate labels
_NUMBERS_FOR_NO_LABEL = ("-1", "-100")
# Outside these shares of the examples, -1 beside 0 and 1 is as likely to mean "no label".
_SHARES_OF_A_CLASS = (0.1, 0.7)
_WORDS_FOR_NO_LABEL = ("nan", "NaN", "NULL", "#N/A", "<NA>", "\\N")


def plain_spelling(name: str) -> str:
    """Gives the form in which `1` and `1.0`, or `a b` and `a  b `, are one class."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    digits = name.translate(_NARROW)
    if _WHOLE_NUMBER.fullmatch(digits) and (number := Decimal(digits)) == int(number):
        return str(int(number))
    return name.lower() if name.lower() in ("true", "false") else name


def to_train_on(
    examples: Examples,
    field: str,
    split: SplitOptions | None,
    key: str,
    skipped: Sequence[str] | None,
) -> Examples:
    """Gives each class one spelling, and refuses what may be no class at all.

    `skipped` is `data.skip_labels`. If it is empty, the user has said that every label is a class.
    A table in memory has no `split`.
    """
    counts = _counts(examples, field)
    if field == "label":
        _refuse_lists(examples, counts, key)
    if field == LABELS and counts:
        _check_split(examples, counts, key)
    if field != "tags":
        _refuse_ids(examples, field, counts, split, key)
    spellings = defaultdict(list)
    for name, _ in counts.most_common():
        spellings[plain_spelling(name)].append(name)
    all_are_classes = skipped is not None and not skipped
    markers = [] if all_are_classes else _markers_among(spellings)
    for marker in markers:
        # Some tasks skip `-` by default, which says nothing about -1.
        if marker == "-1" and len(spellings) > 1 and set(skipped or ()) - {"-"}:
            continue
        if marker == "-1" and field == "label" and _is_polarity(spellings, counts):
            log.info(
                f"{key}: reading -1, 0 and 1 as three classes. If -1 means no label, set "
                f"{_skip_option(key)} to ['-1']."
            )
            continue
        raise _unlabelled(examples, field, spellings[marker], len(spellings) == 1, key, True)
    by_letters: dict[str, str] = {}
    for plain, (name, *_) in spellings.items():
        if (usual := by_letters.setdefault(plain.casefold(), name)) != name:
            raise UsageError(
                f"{_first_place(examples, field, [name])}: {excerpt(name)} differs only in letter "
                f"case from {excerpt(usual)}, at {_first_place(examples, field, [usual])}; spell "
                f"them alike{or_as_written(key, 'if they are two classes')}"
            )
    shortest = {name: min(names, key=len) for names in spellings.values() for name in names}
    return _respelt(examples, field, shortest)


def to_score(examples: Examples, field: str, classes: Sequence[str], key: str) -> Examples:
    """Spells each class as the model does, and refuses examples that have no label to score."""
    counts = _counts(examples, field)
    spellings = _spellings(counts, classes)
    unseen = [name for name in counts if name not in spellings]
    markers = [name for name in unseen if _is_marker(plain_spelling(name), among_numbers=False)]
    if markers or not counts:
        raise _unlabelled(examples, field, markers, len(markers) == len(counts), key, False)
    if len(unseen) == len(counts):
        raise UsageError(
            f"{_first_place(examples, field, unseen)}: {key} has no labels that the model knows: "
            f"it has {_listed(unseen)}, and the model has {_listed(classes)}; check {key}.{field}, "
            "or write the labels as in training"
        )
    examples = _respelt(examples, field, spellings)
    labelled = np.flatnonzero(~examples.only([field]).blank)
    if field != "label" or len(labelled) == len(examples):
        return examples
    log.info(f"{key}: skipped {len(examples) - len(labelled):,} examples that have no label.")
    return examples.select(labelled)


def spelt_as(examples: Examples, field: str, classes: Sequence[str]) -> Examples:
    """Spells each class as the model does, and leaves those that it lacks as they are."""
    return _respelt(examples, field, _spellings(_counts(examples, field), classes))


def _spellings(names: Collection[str], classes: Sequence[str]) -> dict[str, str]:
    """Finds the class that each name stands for, if there is just one."""
    alike = defaultdict(list)
    for name in classes:
        alike[plain_spelling(name).casefold()].append(name)
    matches = {name: alike[plain_spelling(name).casefold()] for name in names}
    spellings = {name: found[0] for name, found in matches.items() if len(found) == 1}
    return spellings | {name: name for name in classes if name in matches}


def _markers_among(names: Collection[str]) -> list[str]:
    """Finds the labels that may stand for "no label"."""
    numbers = [number for number in map(number_or_none, names) if number is not None]
    words = [name for name in names if number_or_none(name) is None]
    among_numbers = len(numbers) > 1 and all(_is_marker(word, True) for word in words)
    # -1 is a class as one of a pair, or on a scale that goes further down.
    is_pair = len(names) == len(numbers) == 2
    is_scale = any(number < 0 and number not in (-1, -100) for number in numbers)
    markers = [name for name in names if _is_marker(name, among_numbers)]
    return [name for name in markers if name in words or not (is_pair or is_scale)]


def _is_polarity(spellings: Mapping[str, Sequence[str]], counts: Counter[str]) -> bool:
    """Says whether the classes are -1, 0 and 1, with as many of -1 as a class would have."""
    names = {name for name in spellings if name == "-1" or not _is_marker(name, True)}
    least, most = _SHARES_OF_A_CLASS
    share = sum(counts[name] for name in spellings["-1"]) / counts.total()
    return names == {"-1", "0", "1"} and least <= share <= most


def _is_marker(name: str, among_numbers: bool) -> bool:
    """Among words, `None` and `NA` are too often classes to be doubted."""
    if name in _NUMBERS_FOR_NO_LABEL or name in _WORDS_FOR_NO_LABEL:
        return True
    return among_numbers and (is_missing(name) or name == "?")


def _unlabelled(
    examples: Examples, field: str, names: Sequence[str], is_all: bool, key: str, in_training: bool
) -> UsageError:
    place = _first_place(examples, field, names) if names else examples.place(0, field)
    if is_all:
        return UsageError(
            f"{place}: the file has no labels, as every one is "
            f"{_listed(names) if names else 'empty'}; name a labelled file as {key}, and give "
            "this one to tfengine_predict"
        )
    cause = f'{place}: {excerpt(names[0])} may stand for "no label"'
    cause += "" if in_training else ", and is no class of the model's"
    if field == LABELS:
        return UsageError(f"{cause}; remove it{or_as_written(key, 'if it is a class')}")
    if field != "label":
        return UsageError(f"{cause}; give every word a tag{or_as_written(key, 'if it is one')}")
    fixes = [f"['{names[0]}'] to leave such examples out"]
    if in_training:
        # -1 is often a class, and leaving a class out would go unnoticed.
        fixes.insert(0 if plain_spelling(names[0]) == "-1" else 1, "[] if it is a class")
    return UsageError(f"{cause}; set {_skip_option(key)} to {', or to '.join(fixes)}")


def _skip_option(key: str) -> str:
    return re.sub(r"data\.(train|dev)(\..+)?$", "data.skip_labels", key)


def _refuse_lists(examples: Examples, counts: Collection[str], key: str) -> None:
    """One list among other labels is more likely a range, such as `[0,10]`."""
    if not all(items_of(name) is not None for name in counts):
        return
    for name in counts:
        if len(items_of(name) or ()) > 1:
            raise UsageError(
                f"{_first_place(examples, 'label', [name])}: the label {excerpt(name)} is a list, "
                f"and an example has one label; for several, name the field `{LABELS}`"
                f"{or_as_written(key, 'if each list is a class')}"
            )


def _check_split(examples: Examples, counts: Counter[str], key: str) -> None:
    """If no example has several labels, the separator or the field is likely to be wrong."""
    if any(len(names_in(cell)) > 1 for cell in examples.texts[LABELS]):
        return
    for name in counts:
        for mark in dict.fromkeys(_MARK.findall(name)):
            if all(part.strip() in counts for part in name.split(mark)):
                how = f"to {mark!r}"
                raise UsageError(
                    f"{_first_place(examples, LABELS, [name])}: {excerpt(name)} seems to be "
                    f"several labels; write them as a list{or_set(key, 'label_separator', how)}"
                    f"{or_as_written(key, 'if it is one class')}"
                )
    if counts.total() == len(examples):
        log.warning(
            f"Every example of {key} has just one label. If an example cannot have several, name "
            f"the field `label`. Otherwise check {key}.label_separator."
        )


def _refuse_ids(
    examples: Examples, field: str, counts: Counter[str], split: SplitOptions | None, key: str
) -> None:
    alone = [name for name, count in counts.items() if count == 1]
    if counts.total() < _EXAMPLES_TO_TELL_AN_ID or 2 * len(alone) <= counts.total():
        return
    column = "this file" if split else "this table"
    if split and split.file:
        column = f"the column {split.fields[field]!r}"
    raise UsageError(
        f"{_first_place(examples, field, alone[:1])}: {column} has {len(counts):,} different "
        f"labels in {len(examples):,} examples, such as {_listed(alone[:3])}, so it seems to "
        f"hold ids, texts or measurements; set {key}.{field} to the classes"
        f"{or_as_written(key, 'if these are the classes')}"
    )


def _counts(examples: Examples, field: str) -> Counter[str]:
    def build() -> Iterator[Arrays]:
        counts = Counter(name for cell in examples.texts[field] for name in _names(cell, field))
        yield {"counts": packed(counts)}

    return Counter(unpacked(examples.remembered("classes", field, build)["counts"]))


def _respelt(examples: Examples, field: str, spellings: Mapping[str, str]) -> Examples:
    changes = {name: other for name, other in spellings.items() if name != other}
    if not changes:
        return examples
    name, other = next(iter(changes.items()))
    more = f", and {len(changes) - 1} more likewise" if len(changes) > 1 else ""
    log.info(
        f"{_first_place(examples, field, [name])}: reading {excerpt(name)} as the class "
        f"{excerpt(other)}{more}"
    )
    joined = label_set if field == LABELS else " ".join
    cells = [
        joined(changes.get(name, name) for name in _names(cell, field))
        for cell in examples.texts[field]
    ]
    return examples.with_field(field, cells, beside=field)


def _first_place(examples: Examples, field: str, names: Iterable[str]) -> str:
    wanted = set(names)
    cells = enumerate(examples.texts[field])
    return examples.place(next(i for i, c in cells if wanted.intersection(_names(c, field))), field)


def _names(cell: str, field: str) -> list[str]:
    if field == LABELS:
        return names_in(cell)
    return cell.split() if field == "tags" or not cell.strip() else [cell.strip()]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(excerpt, names[:5])) + (", ..." if len(names) > 5 else "")
