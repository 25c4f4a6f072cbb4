"""Take an answer apart into lists, tuples, sets, matrices and relations, down to single values."""

import re
from dataclasses import dataclass
from functools import lru_cache

from rl.rewards.markup import clean
from rl.rewards.quantity import parse_quantity

_MAX_DEPTH = 8
_MAX_ITEMS = 64


@dataclass(frozen=True)
class Compound:
    # "list", "set", "union", "minus", "ratio", "matrix", "both", or a pair of brackets like "(]"
    kind: str
    items: tuple["Node", ...]


@dataclass(frozen=True)
class Relation:
    sides: tuple["Node", ...]
    signs: tuple[str, ...]  # between the sides: =, <, >, \le, \ge, \ne, \in, or : after a label


Node = str | Compound | Relation

_END = r"(?![a-zA-Z])"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<=|\\leq?" + _END, r"\\le "),
        (r">=|\\geq?" + _END, r"\\ge "),
        (r" !=|\\not ?=", r"\\ne "),
        (r"\\lt" + _END, "<"),
        (r"\\gt" + _END, ">"),
        (r"∈", r"\\in "),
        (r"\N{UNION}|\\cupdot|\\bigcup|(?<=[)\]]) ?U ?(?=[(\[])", r"\\cup "),
        (r"±|\+/-", r"\\pm "),
        (r"\\langle" + _END, "("),
        (r"\\rangle" + _END, ")"),
        (r"\\lbrace", r"\\{"),
        (r"\\rbrace", r"\\}"),
        (r"\\(?:emptyset|varnothing)|∅", r"\\{\\}"),
        (r"\N{DOUBLE-STRUCK CAPITAL R}|^(?i:all )?real numbers$", r"\\mathbb{R}"),
        (r"\\mathbb ?\{R\}", r"(-\\infty,\\infty)"),
        (r"\\begin\{array\} ?\{[lcr| ]*\}", r"\\begin{matrix}"),
        (r"\\end\{array\}", r"\\end{matrix}"),
        (r"\\approx ?-?[\d.]+(?=$|,)", ""),  # the exact value stands for its approximation
    ]
]
_FOR_ALL = re.compile(
    r",? ?(?:for (?:all|every|any)|\\forall) (?:real |integers? )?[a-z](?![a-zA-Z])"
    r"(?: ?\\in ?\\mathbb ?\{[A-Z]\}(?:\^\{?\+\}?)?)?"
)
_BRACKET = r"(?P<open>\\begin\{\w+\}|\\\{|[({\[])|(?P<close>\\end\{\w+\}|\\\}|[)}\]])"
_MATRIX = re.compile(r"[(\[]? ?\\begin\{([pbB]?matrix)\}((?:(?!\\begin).)*)\\end\{\1\} ?[)\]]?")
_SIGNS = rf"[=<>]|\\(?:le|ge|ne|in){_END}"
_LABEL = re.compile(r"([A-Z][a-z]{2,}) ?: ?(.+)")
_PLUS_MINUS = re.compile(rf"\\(pm|mp){_END}")


@lru_cache(maxsize=4096)
def parse(text: str) -> Node | None:
    """None if the brackets do not pair up, or there is too much of it."""
    text = clean(text)
    if re.match(r"[fgh]\(\w\) ?=", text):
        text = _FOR_ALL.sub("", text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    try:
        return _list(" ".join(text.split()), 0)
    except ValueError:
        return None


def _split(text: str, separator: str) -> tuple[list[str], list[str]]:
    """The parts between the separators that stand outside all brackets, and those separators."""
    parts, found, depth, start = [], [], 0, 0
    for token in re.finditer(rf"{_BRACKET}|(?P<cut>{separator})|\\\\", text):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if depth < 0:
            break
        if token.lastgroup == "cut" and not depth:
            parts.append(text[start : token.start()].strip())
            found.append(token[0])
            start = token.end()
    if depth or len(parts) >= _MAX_ITEMS:
        raise ValueError("unbalanced, or too many parts")
    return [*parts, text[start:].strip()], found


def _items(text: str) -> list[str]:
    """A comma groups thousands if a space sets the items apart, or a zero follows it."""
    spaced = ", " in text and not re.search(r"\d,(?! |\d{3}(?!\d))", text)
    comma = r",(?!\d{3}(?!\d))" if spaced else r",(?!0\d\d(?!\d))"
    return _split(text, rf"(?:, ?)?\b(?:and|or)\b|;|(?<!\d),|{comma}")[0]


def _list(text: str, depth: int) -> Node:
    if parse_quantity(text):
        return text
    # Whole solutions, as in "x = 1, y = 2 or x = 2, y = 1", stay together.
    cases = _split(text, r";|(?:, ?)?\bor\b")[0]
    if len(cases) > 1 and all(len(_items(case)) > 1 for case in cases):
        return Compound("list", tuple(_list(case, depth + 1) for case in cases))
    items = _members(text, depth)
    if len(items) == 1:
        return items[0]
    if " and " in text and " or " not in text and re.search(r"[<>]|\\[lgn]e\b", text):
        return Compound("both", items)
    return Compound("list", items)


def _members(text: str, depth: int) -> tuple[Node, ...]:
    members = [_item(variant, depth + 1) for item in _items(text) for variant in _variants(item)]
    return tuple(members)


def _variants(item: str) -> list[str]:
    """Both readings of a plus-minus sign. Two of them could mean two values or four."""
    signs = _PLUS_MINUS.findall(item)
    if sorted(signs) not in (["pm"], ["mp"], ["mp", "pm"]) or r"\{" in item:
        return [item]
    return [
        re.sub(r"(^|[(,={]) ?\+ ?", r"\1", item.replace(r"\pm", one).replace(r"\mp", other))
        for one, other in ("+-", "-+")
    ]


def _item(text: str, depth: int) -> Node:
    if depth > _MAX_DEPTH or not text:
        raise ValueError("too deep, or empty")
    if label := _LABEL.fullmatch(text):
        return Relation((label[1], _item(label[2], depth + 1)), (":",))
    sides, signs = _split(text, _SIGNS)
    if signs:
        return Relation(tuple(_item(side, depth + 1) for side in sides), tuple(signs))
    for kind, separator in (
        ("minus", r"\\setminus|\\backslash|-(?= ?\\\{)"),
        ("union", rf"\\cup{_END}"),
        ("ratio", ":"),
    ):
        parts, found = _split(text, separator)
        if found and not parse_quantity(text):
            return Compound(kind, tuple(_item(part, depth + 1) for part in parts))
    if matrix := _MATRIX.fullmatch(text):
        rows = [_split(row, "&")[0] for row in _split(matrix[2], r"\\\\")[0] if row]
        return Compound("matrix", tuple(_group("()", row, depth) for row in rows))
    return _bracketed(text, depth)


def _group(kind: str, items: list[str], depth: int) -> Compound:
    return Compound(kind, tuple(_item(item, depth + 1) for item in items))


def _bracketed(text: str, depth: int) -> Node:
    found = re.fullmatch(r"(\\\{|[({\[])(.*?)(\\\}|[)}\]])", text)
    if not found:
        return text
    opener, body, closer = found[1], found[2].strip(), found[3]
    try:
        items = _items(body)
    except ValueError:
        return text  # as in (a+1)(b+1)
    if opener + closer == r"\{\}":
        if builder := re.fullmatch(r"([a-z]) ?(?:\||:|\\mid) ?(.*\b\1\b.*)", body):
            return Compound("union", (_list(builder[2], depth),))
        return Compound("set", _members(body, depth) if body else ())
    if len(items) == 1:
        return text
    if opener + closer == "{}":
        return Compound("set", _members(body, depth))
    return _group(opener + closer, items, depth)
