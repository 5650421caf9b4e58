"""Bracketed trees, such as `(3 (2 a) (4 b))` or `( ( a b ) c )`, as graphs of two operations."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from tfengine.graphs.calls import Operation, Type, Value
from tfengine.graphs.language import GraphLanguage

# A no-break space inside a word, as in the fraction `2 1/2`, is part of it and is read as this.
JOINER = "_"

_INNER_NO_BREAK_SPACE = re.compile(r"(?<=[^\s()])\xa0(?=[^\s()])")
_TOKEN = re.compile(r"[()]|[^\s()]+")
_LABEL = re.compile(r"\(\s*([^\s()]+)")
_ONE_A_LINE = "Put one whole tree on each line, and write brackets in the text as -LRB- and -RRB-."


class TreeError(ValueError):
    def __init__(self, column: int, cause: str) -> None:
        super().__init__(cause)
        self.column = column  # from 1


def labels_in(tree: str) -> list[str]:
    """Lists the labels in the order that their brackets open, so the root's comes first."""
    return _LABEL.findall(_joined(tree))


def words_in(tree: str, labelled: bool) -> list[str]:
    text = _LABEL.sub(" ", _joined(tree)) if labelled else _joined(tree)
    return text.replace("(", " ").replace(")", " ").split()


class Tree(NamedTuple):
    text: str
    labelled: bool
    next_id: Callable[[], int]  # gives the id of each word in turn


@dataclass
class _Bracket:
    column: int
    output: int | None = None  # its place among the outputs, if it has a label
    value: tuple[Value, Value] | None = None  # of its children so far
    children: int = 0


class BinaryTrees(GraphLanguage):
    """Outputs the state of each labelled bracket, or of an unlabelled tree's root.

    A wider node is binarised from the left, and a node with one child has that child's state.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        self.output = state = Type([width], name="state")
        memory = Type([width], name="memory")
        self.leaf = Operation([Type([], tf.int32)], [state, memory])
        self.branch = Operation([state, memory, state, memory], [state, memory])

    def describe(self, example: Tree) -> list[Value]:
        """Keeps a stack of its own, so that no tree is too deep."""
        stack, outputs, labels, follows_opening = [_Bracket(0)], {}, 0, False
        for match in _TOKEN.finditer(_joined(example.text)):
            token, column, top = match[0], match.start() + 1, stack[-1]
            if len(stack) == 1 and token == ")":
                raise TreeError(column, f"this bracket closes nothing. {_ONE_A_LINE}")
            if len(stack) == 1 and top.children and example.labelled:
                raise TreeError(column, f"text follows the end of the tree. {_ONE_A_LINE}")
            if token == "(":
                stack.append(_Bracket(column))
            elif token == ")":
                _check_closing(stack, example.labelled)
                assert top.value is not None
                if stack.pop().output is not None:
                    outputs[top.output] = top.value[0]
                self._add_child(stack[-1], top.value)
            elif follows_opening and example.labelled:
                top.output, labels = labels, labels + 1
            else:
                self._add_child(top, self.leaf(example.next_id()))
            follows_opening = token == "("
        if len(stack) > 1:
            raise TreeError(stack[-1].column, f"this bracket is never closed. {_ONE_A_LINE}")
        assert stack[0].value is not None
        return [outputs[place] for place in range(labels)] or [stack[0].value[0]]

    def _add_child(self, parent: _Bracket, child: tuple[Value, Value]) -> None:
        parent.value = child if parent.value is None else self.branch(*parent.value, *child)
        parent.children += 1


def _check_closing(stack: list[_Bracket], labelled: bool) -> None:
    top = stack[-1]
    if not top.children:
        fix = "A leaf is (LABEL word). For trees without labels, set data.node_labels to false."
        raise TreeError(
            top.column, f"this bracket holds no word. {fix if labelled else _ONE_A_LINE}"
        )
    # The Penn Treebank wraps each tree in one bare pair.
    if labelled and top.output is None and (len(stack) > 2 or top.children > 1):
        raise TreeError(
            top.column,
            "this bracket has no label. For trees without labels, set data.node_labels to false.",
        )


def _joined(tree: str) -> str:
    return _INNER_NO_BREAK_SPACE.sub(JOINER, tree)
