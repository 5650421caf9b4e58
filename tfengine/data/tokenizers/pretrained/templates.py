"""The special tokens that a post-processor puts around texts."""

from tfengine.core.spec import Template
from tfengine.data.tokenizers.pretrained.components import Component, Unsupported, flattened


def template(processor: Component | None) -> Template:
    # ByteLevel changes only offsets.
    steps = [step for step in flattened(processor, "processors") if step["type"] != "ByteLevel"]
    match steps:
        case []:
            return Template(pair_type=1)
        case [{"type": "BertProcessing", "cls": [_, cls], "sep": [_, sep]}]:
            return Template((cls,), (sep,), (), (sep,), 1)
        case [{"type": "RobertaProcessing", "cls": [_, cls], "sep": [_, sep]}]:
            return Template((cls,), (sep,), (sep,), (sep,), 0)
        case [{"type": "TemplateProcessing"} as step]:
            return _from_pieces(step)
    raise Unsupported(f"the post-processor {' + '.join(step['type'] for step in steps)}")


def _from_pieces(step: Component) -> Template:
    (single, single_types), (pair, types) = _pieces(step, "single"), _pieces(step, "pair")
    second, second_types = pair[len(single) :], set(types[len(single) :])
    if (
        pair[: len(single)] != single
        or [[item for item in part if isinstance(item, str)] for part in (single, second)]
        != [["A"], ["B"]]
        or any(single_types + types[: len(single)])
        or len(second_types) != 1
    ):
        raise Unsupported("a template whose pair is not its single text and then one more part")
    a, b = single.index("A"), second.index("B")
    return Template(single[:a], single[a + 1 :], second[:b], second[b + 1 :], second_types.pop())


def _pieces(step: Component, key: str) -> tuple[tuple, list[int]]:
    """Gives the ids of a template, with "A" and "B" for the texts, and their token types."""
    items: list[int | str] = []
    types: list[int] = []
    for piece in step[key]:
        ((kind, fields),) = piece.items()
        ids = [fields["id"]] if kind == "Sequence" else step["special_tokens"][fields["id"]]["ids"]
        items += ids
        types += [fields["type_id"]] * len(ids)
    return tuple(items), types
