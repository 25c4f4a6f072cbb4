"""Read a sum of powers of single variables exactly, which needs no worker."""

import re
from collections import defaultdict
from fractions import Fraction

# Not in e, which is a constant and an exponent's mark. A number such as 2 + 3i is of degree 1 in i.
_TERM = re.compile(
    r" ?([-+]|^) ?(\d{1,99}(?:\.\d{1,99})?)?"
    r"(?:(?(2) ?\*? ?)([a-df-z])(?:(?:\^|\*\*)(?:(\d{1,3})|\{(\d{1,3})\}))?)?",
    re.ASCII,
)


def coefficients(text: str) -> dict[tuple[str, int], Fraction] | None:
    """By variable and exponent, without those that are 0. None if `text` is anything else."""
    found: dict[tuple[str, int], Fraction] = defaultdict(Fraction)
    text, at = text[1:-1].strip() if text[:1] + text[-1:] == "()" else text, 0
    while at < len(text):
        term = _TERM.match(text, at)
        if not term or not (term[2] or term[3]):
            return None
        variable, exponent = term[3] or "", int(term[4] or term[5] or 1)
        if not exponent or (variable == "i" and exponent > 1):
            return None
        found[variable, exponent] += Fraction(term[1] + (term[2] or "1"))
        at = term.end()
    return {key: value for key, value in found.items() if value} if text else None
