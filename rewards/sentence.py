"""Which of the values in one sentence it asserts: the 4 in "Four vans can move in 90 minutes"."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum

from rl.rewards.prose import Found, completed, formulas
from rl.rewards.quantity import parse_quantity
from rl.rewards.units import conflict


class Role(IntEnum):
    GIVEN = 0  # "step 2", "the six trees", "rather than 180"
    MENTIONED = 1  # "in 3 days", "because it has 4 sides"
    STATED = 2  # "she has 57 pens"
    RESULT = 3  # "the sum is 57", "23 + 34 = 57"


@dataclass(frozen=True)
class Claim:
    found: Found
    role: Role
    is_bold: bool = False
    is_clear: bool = True  # it is asserted, and no other value of the sentence has as good a claim


def _ending(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern})(?:[\s*_`$(\"]|\\[(\[])*+$", re.IGNORECASE)


_REACH = 48  # characters before a value that can say what it is
_ADVERBS = (
    r"(?:,? (?:about|around|approximately|roughly|nearly|exactly|just|only|simply|still|now|then"
    r"|also|indeed|actually|therefore|thus|always|us|you|me|a total of|equal to)\b,?)*+"
)
_YIELDS = (
    r"equals?|(?<!to )(?:gives?|makes?)|giving|making|yields?|yielding|leaves?|leaving|gets?|got"
    r"|obtain|totals?|total+ing|becomes?|results? in|(?:comes?|came|works?)(?: out)? (?:to|at|as)"
    r"|(?:amounts?|simplifies|reduces|evaluates|rounds|adds? up|sums?|equivalent) to"
    r"|(?:total|remainder) of|remainder"
)
_LINK = _ending(rf"(?:\b(?:is|are|was|were|be|costs?|weighs?|{_YIELDS})|t['\u2019]s){_ADVERBS}:?|:")
_PREPOSITION = _ending(
    r"\b(?:in|on|at|for|of|with|without|from|by|per|every|each|after|before|during|over|under|into"
    r"|within|below|above|across|among|between|than|using|given|including|until|when|if"
    rf"|to|to (?!be\b|have\b|pay\b)[a-z]+){_ADVERBS}"
)
_OBLIGATION = _ending(rf"\b(?:needs?|ha[sd]|have|able|going|ought) to [a-z]+{_ADVERBS}")
_GIVEN = _ending(
    r"\b(?:the|these|those|all|both|its|his|her|their|other|first|last|usual|original|remaining"
    r"|step|case|part|figure|fig\.|table|page|problem|question|equation|method|example|base"
    r"|not|rather than|instead of|as opposed to|versus|vs\.?|unlike|compared (?:to|with))"
)
_COUNTS_ONE = _ending(r"\b(?:only|just|exactly|needs?|requires?|takes?)")
_COMPARISON = re.compile(r"\**(?: [a-z]+){0,2} (?:more|less|(?!rather|other)[a-z]+er) than\b")
_THAT_IS = _ending(rf"\b(?:that|this|which)(?: is| was|['\u2019]s){_ADVERBS}")
_IDENTIFIES = re.compile(r"\** is the\b")
_AND = re.compile(r"(?: [a-z]+){0,2},? (?:and|or) ")
_CONCLUDES = re.compile(
    r"\b(?:so(?! that)|therefore|thus|hence|meaning|means|giving|making|leaving|total|altogether"
    r"|their (?:sum|product)|actually|I mean)\b|[→⇒⟹∴]|\\(?:Rightarrow|implies|therefore)",
    re.IGNORECASE,
)
_REASON = re.compile(
    r"\b(?:because|since|whereas|while|although|though|unless|assuming|given that|provided"
    r"|check(?:ing)?|e\.g|as(?= (?:there|it|we|each|the|[\d$]))|(?:if|when)(?! [a-z]+ed\b)"
    rf"|where|which(?! (?:{_YIELDS}|means)\b))\b|(?<= )\((?=[a-zA-Z]{{2}})|—",
    re.IGNORECASE,
)
_CONVERSION = re.compile(r"\W*(?:which is|that is|i\.e\.)\W*(?:about |equal to )?\W*")
_BOLD = re.compile(
    r"(?<![\w)])\*\*(?=\S)([^*\n]{1,120})(?<![:\s])\*\*(?!:)|\\(?:text|math)bf\{.*?\}"
)
_EQUALS = re.compile(r"[=≡≈]|\\(?:equiv|approx)")
_WORKED = re.compile(r"[\d)] ?(?:[-+*/x\u00d7÷\u2212]|\\times|\\cdot|\\div)[^=]*+=")
_NEGATION = re.compile(r"(?:\bnot|n['\u2019]t|\bcannot|\b(?:is|are) no)\b", re.IGNORECASE)
_CLAUSE_BREAK = re.compile(r"[,;:]|\b(?:and|but|until)\b", re.IGNORECASE)
_RELATIVE = re.compile(r"\b(?:who|that)\b")
_ADJECTIVE = re.compile(r"\d+(?:-[a-z]{2,})+|[a-z]+-(?:digit|sided|step|day|year)s?")


def claim_in(text: str, start: int, end: int) -> Claim | None:
    """The value that `text[start:end]` puts forward, if it has any."""
    runs = [_placed(run, start) for run in formulas(text[start:end])]
    bold = [each.span() for each in _BOLD.finditer(text, start, end)] if runs else []
    claims: list[Claim] = []
    reason: re.Match[str] | None = None  # what opened the subordinate clause that we are in
    previous = start
    for run in runs:
        gap = previous, run.end - len(run.text)
        if _CONCLUDES.search(text, *gap):
            claims, reason = [Claim(c.found, min(c.role, Role.MENTIONED)) for c in claims], None
        if reason and _closes(reason, text[previous : run.start], claims):
            reason = None
        role = _role(text, start, run)
        if role == Role.STATED and claims and _AND.fullmatch(text, previous, run.start):
            role = min(role, claims[-1].role)  # "with 3 red and 4 blue"
        if opened := _REASON.search(text, *gap):
            reason = opened if _subordinates(text, opened, claims, run) else None
        if reason:
            role = min(role, Role.MENTIONED)
        is_bold = any(low < run.end and run.start < high for low, high in bold)
        claims.append(Claim(run, role, is_bold))
        previous = run.end
    if not claims:
        return None
    best = _best(text, claims)
    if best.role < Role.RESULT and _is_under_negation(text[start : best.found.start]):
        return replace(best, is_clear=False)
    return best


def _is_under_negation(before: str) -> bool:
    """Whether the value that follows `before` lies inside what a main clause denies.

    "It does not state the ages of two boys" asserts no number. A value that goes directly with the
    verb, as in "She did not sell 12", is still a count.
    """
    clause = _CLAUSE_BREAK.split(before)[-1]
    negation = _NEGATION.search(clause)
    if not negation:
        return False
    subject, scope = clause[: negation.start()], clause[negation.end() :]
    is_subordinate = _RELATIVE.search(subject) or _REASON.search(subject)
    has_ended = _CONCLUDES.search(scope) or re.search(r"\b(?:because|since)\b", scope)
    return not is_subordinate and not has_ended and len(re.findall(r"\w+", scope)) > 2


def _placed(run: Found, offset: int) -> Found:
    """In the whole text, and short of the next clause's subject: "Since 2x is 10, x is 5"."""
    body = re.sub(r"(?<=\d), \$?[a-zA-Z]\$?$", "", run.text)
    return Found(body, offset + run.start, offset + run.end - len(run.text) + len(body))


def _has_main(claims: list[Claim]) -> bool:
    return any(claim.role >= Role.STATED for claim in claims)


def _closes(reason: re.Match[str], gap: str, claims: list[Claim]) -> bool:
    """As the comma does in "Since 2x is 10, x is 5"."""
    if reason[0] == "(":
        return ")" in gap
    return bool(re.search("[,;]", gap)) and not _has_main(claims)


def _subordinates(text: str, opened: re.Match[str], claims: list[Claim], run: Found) -> bool:
    """Whether the clause that `opened` starts holds `run`, and only comments on the rest."""
    word = opened[0].lower()
    if word == "(" and ")" in text[opened.end() : run.start]:
        return False
    if word == "which" and is_worked(run.text):
        return False
    if not _has_main(claims):
        is_closed = re.search("[,;)]", text[opened.end() : run.start])
        # In "the remainder when 7 is divided by 5 is 2", the clause ends with no comma.
        return not is_closed and word not in ("when", "if", "where", "as")
    if word != "which":
        return True
    last = completed(claims[-1].found, text)
    if not _CONVERSION.fullmatch(text, last.end, run.start):
        return True
    one, other = (parse_quantity(value_of(each)) for each in (last, completed(run, text)))
    # "40 + 25, which is 65" and "2 hours, which is 120 minutes" go on to the result.
    goes_on = not one or one.form == "division" or (other and conflict(one.unit, other.unit))
    return not goes_on


def value_of(found: Found) -> str:
    """The last side of an equation."""
    return _EQUALS.split(found.text)[-1].strip(" *$")


def is_equation(found: Found) -> bool:
    return bool(_EQUALS.search(found.text))


def is_worked(formula: str) -> bool:
    return bool(_WORKED.search(formula))


def builds_on(earlier: str, formula: str) -> bool:
    """Whether `formula` is the next step of a calculation, as in "b = 4 and a + b = 7"."""
    names = [set(re.findall(r"\w+", each.partition("=")[0])) for each in (earlier, formula)]
    return "=" in formula and ", " not in formula and (names[0] < names[1] or is_worked(formula))


def _role(text: str, start: int, run: Found) -> Role:
    before = text[max(start, run.start - _REACH) : run.start]
    is_comment = _COMPARISON.match(text, run.end) and _THAT_IS.search(before)
    if (is_comment and not is_equation(run)) or _ADJECTIVE.fullmatch(run.text):
        return Role.GIVEN
    if is_equation(run):
        is_condition = re.search(r"(?i)\b(?:when|if|for|at|with|let) \W*$", before)
        return Role.MENTIONED if is_condition and not is_worked(run.text) else Role.RESULT
    if _LINK.search(before):
        is_article = run.text.lower() == "one" and re.match(r" \w", text[run.end : run.end + 2])
        return Role.GIVEN if is_article else Role.RESULT
    is_symbol = not re.search(r"[\d½⅓⅔¼¾π]|\\pi", run.text) and not parse_quantity(run.text)
    is_pronoun = run.text.lower() == "one" and not _COUNTS_ONE.search(before)
    if is_symbol or is_pronoun or _GIVEN.search(before):
        return Role.GIVEN
    is_adjunct = _PREPOSITION.search(before) and not _OBLIGATION.search(before)
    if is_adjunct:
        return Role.MENTIONED
    return Role.RESULT if _IDENTIFIES.match(text, run.end) else Role.STATED


def _best(text: str, claims: list[Claim]) -> Claim:
    claims = [claim for claim in claims if claim.is_bold and claim.role] or claims
    role = max(claim.role for claim in claims)
    *others, last = (claim for claim in claims if claim.role == role)
    rivals = [each for each in others if value_of(each.found) != value_of(last.found)]
    if role == Role.RESULT and rivals:
        # Results in a row are steps of one calculation, unless they are set side by side.
        gap = text[rivals[-1].found.end : last.found.start]
        is_beside = re.search(r"\b(?:and|or|but)\b(?! then)|[,;] (?:the|an?)\b", gap)
        if not is_beside or builds_on(rivals[-1].found.text, last.found.text):
            rivals = []
    return Claim(last.found, role, last.is_bold, not rivals)
