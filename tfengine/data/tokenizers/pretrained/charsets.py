"""Sets of characters as `tokenizers` sees them, most as the inside of an RE2 class.

Its parts each follow another version of Unicode, so each set starts from what Python or RE2 knows
and is corrected by ranges of code points.
"""

import functools
import string
import unicodedata
from collections.abc import Iterable

_KNOWN = (*range(0x20000), *range(0x2F800, 0x2FA20), *range(0xE0000, 0xE0200))  # Others are plain.


def points(ranges: str) -> set[int]:
    """Reads hexadecimal ranges, as in "41-5A 5F"."""
    ends = [[int(end, 16) for end in each.split("-")] for each in ranges.split()]
    return {point for each in ends for point in range(each[0], each[-1] + 1)}


def members(chosen: str | Iterable[int]) -> str:
    """Writes code points, or ranges of them, as the inside of a class."""
    chosen = points(chosen) if isinstance(chosen, str) else set(chosen)
    firsts = sorted(point for point in chosen if point - 1 not in chosen)
    lasts = sorted(point for point in chosen if point + 1 not in chosen)
    return "".join(rf"\x{{{a:X}}}-\x{{{b:X}}}" for a, b in zip(firsts, lasts, strict=True))


def category(*prefixes: str) -> set[int]:
    return {point for point in _KNOWN if unicodedata.category(chr(point)).startswith(prefixes)}


SPACE_IN_LINE = members("9 B-C 20 85 A0 1680 2000-200A 2028-2029 202F 205F 3000")
SPACE = SPACE_IN_LINE + r"\r\n"
# The gap at 2B820 is the library's.
CHINESE = members("3400-4DBF 4E00-9FFF F900-FAFF 20000-2A6DF 2A700-2B81F 2B920-2CEAF 2F800-2FA1F")

# RE2 has Unicode 15.1, the library's patterns 16, and its digits and lower case 17.
LETTER = r"\p{L}" + members(
    "1C89-1C8A A7CB-A7CD A7DA-A7DC 105C0-105F3 10D4A-10D65 10D6F-10D85 10EC2-10EC4 11380-11389 "
    "1138B 1138E 11390-113B5 113B7 113D1 113D3 11BC0-11BE0 13460-143FA 16100-1611D 16D40-16D6C "
    "18CFF 1E5D0-1E5ED 1E5F0"
)
NUMBER = r"\p{N}" + members(
    "10D40-10D49 116D0-116E3 11BF0-11BF9 16130-16139 16D70-16D79 1CCF0-1CCF9 1E5F1-1E5FA"
)
NUMERIC = NUMBER + members("11DE0-11DE9 16FF4-16FF6")
_NEW_CAPITALS = {  # with the distance to their lower case
    "1C89 A7CC A7CE A7D2 A7D4 A7DA": 1,
    "A7CB": -0xA567,
    "A7DC": -0xA641,
    "10D50-10D65": 0x20,
    "16EA0-16EB8": 0x1B,
}

# BERT's categories are those of Unicode 8, and its NFD is that of 9. These cover what came later.
_NEW_FORMATS = "890-891 8E2 110CD 13430-1343F"
_NEW_MARKS = (
    "5C8-5C9 7FD 897-8E1 9FE AFA-AFF B53-B55 C04-C3C D00 D3B-D3C D81 EBA ECE 180F-1886 1ABF-1AF0 "
    "1DF6-1DFB A82C A8C5 A8FF A9BD 10D24-10F85 11070-11074 110C2 111C9 111CF 1123E-11241 1133B "
    "113BB-1145E 1182F-1612F 16F4F 16FE4 1CF00-1D128 1D25B-1D25C 1E000-1E6F5 1E944-1E94A"
)
_NEW_PUNCTUATION = (
    "61D 9FD-A76 C77-C84 1B4E-1B4F 1B7D-1B7F 2E43-2E63 10D6E-10F89 113D4-1145D 11660-116B9 "
    "1183B-11FFF 12FF1-12FF2 16D6D-16FE2 1E5FF-1E95F"
)
_NEW_IN_NFD = (
    "5C8-5C9 7FD 897-8D3 9FE C3C D3B-D3C EBA 1715 1ABF-1AF0 1DF6-1DFA A82C 105C9-105E4 "
    "10D24-10F85 11070 1133B 11383-113D0 1145E 11839-11A99 11D42-1612F 16D68-16FF1 1D127-1D128 "
    "1D250-1D281 1E08F-1E6F5"
)


@functools.cache
def unprintable() -> str:
    controls = category("Cc", "Cf") - points(f"9 A D {_NEW_FORMATS}")
    return members(controls) + r"\p{Co}\x{FFFD}"


@functools.cache
def nonspacing_marks() -> str:
    return members(category("Mn") - points(_NEW_MARKS) | points("1734 1171E"))


@functools.cache
def punctuation() -> str:
    others = points("166D 111C9") | set(map(ord, string.punctuation))
    return members(category("P") - points(_NEW_PUNCTUATION) | others)


@functools.cache
def decompositions() -> dict[str, str]:
    parts = ((c, unicodedata.normalize("NFD", c)) for c in _known_to_nfd())
    return {character: nfd for character, nfd in parts if nfd != character}


@functools.cache
def combining_classes() -> dict[str, int]:
    return {c: unicodedata.combining(c) for c in _known_to_nfd() if unicodedata.combining(c)}


@functools.cache
def lower_case() -> dict[str, str]:
    new = {chr(p): chr(p + by) for ranges, by in _NEW_CAPITALS.items() for p in points(ranges)}
    return {c: c.lower() for c in map(chr, _KNOWN) if c.lower() != c} | new


def _known_to_nfd() -> Iterable[str]:
    return map(chr, set(_KNOWN) - points(_NEW_IN_NFD))
