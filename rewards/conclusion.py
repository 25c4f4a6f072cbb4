"""Which sentence of unmarked prose gives the answer, if any does."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from rl.rewards.markup import MAX_ANSWER
from rl.rewards.prose import is_wordy
from rl.rewards.quantity import parse_quantity
from rl.rewards.sentence import Claim, Role, claim_in, is_equation, is_worked, value_of

_OPENING = 400  # characters at the start of a long reply that may hold its answer
_LOOK_BACK = 6  # sentences with a number, before the end or the first check
_MAX_OPERANDS = 8


def _pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_PROGRAM = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_LINE = re.compile(r"[^\S\n]*+((?:[-*•]|\d{1,2}[.)]) ++(?=\S))?([^\n]++)")
_SENTENCE_END = re.compile(
    r"(?=[.?!。])"  # which spares the other characters the look-behinds
    r"(?:(?:(?<!\b[a-z]\.[a-z])(?<!\b(?:Mr|Ms|Dr|vs))(?<!Mrs)(?<!\.)\.|\?|(?<=[a-z])!)[*)\"]*+\s++|。)"
)
_ENVIRONMENT = re.compile(r"(?:\W*\\(?:begin|end)\{[a-z*]+\})+\W*")
_CONCLUDES = _pattern(
    r"\b(?:so(?! that| far)|therefore|thus|hence|consequently|finally|overall|altogether|answer"
    r"|result|in (?:all|total|conclusion|summary)|total|wait|actually|sorry|oops|correction)\b"
    r"|∴|所以|因此"
)
_CHECK = _pattern(
    r"\W*(?:step \d+\W*)?(?:(?:now|final|as an?|just|to|let(?:['\u2019]s| us| me)|a|quick(?:ly)?"
    r"|(?:we|you|I|one)(?: can| will| should|['\u2019]ll)?|also|sanity|double|cross)\b[-, ]*+)*+"
    r"(?:check(?:ing)?|verif\w+|confirm\w*|proof|test(?:ing)?"
    r"|(?:substitut|plug|put)\w+(?: \S+){0,4} back)\b"
)
_EXPLANATION = _pattern(
    r"\W*(?:(?:step.by.step|key|brief) )?(?:explanation|reason(?:ing)?|why|details|working|steps"
    r"|breakdown|examples?|notes?|here(?:['\u2019]s| is) (?:how|why))\b"
)
_ASIDE = _pattern(
    r"^\W*(?:note\b|n\.b|p\.s|for (?:example|instance)|e\.g|by the way|incidentally|fun fact"
    r"|(?:this|that)(?: is|['\u2019]s) because|let me know|feel free|hope\b|as an aside)"
    r"|\b(?:by|in|for) (?:comparison|contrast|reference|context)\b"
    r"|^\W*(?:if|had|otherwise|without|with)\b.*\b(?:would|you(?:['\u2019]d| mean| want| need))"
)
_CONFIRMS = _pattern(
    r"[✓✔✅]|\\checkmark|\bchecks out|\b(?:which|this|that) (?:matches|confirms|agrees|works)"
    r"|\bas (?:required|expected|given|stated)|^\W*indeed\b"
)
# These mark a remark only in a sentence that has no result of its own.
_REMARK = _pattern(
    r"^\W*(?:this|that|these|an?|each|every|however|but|also|remember|recall|because|of these)\b"
    r"|^\(.*\)\W*$"
)
_CONTRAST = _pattern(
    r"\b(?:normal|usual|typical|ordinar[yi]|regular|standard|common|previous|original)(?:ly)?\b"
    r"|\b(?:other|non-\w+|last (?:year|month|week)|yesterday|used to|unlike|compared)\b|^\(.*\)\W*$"
)
_GIVES_UP = _pattern(
    r"\b(?:cannot|can['\u2019]t|could ?n[o'\u2019]t|unable to|impossible to|not possible to)"
    r"(?: be)?(?: \w+ly)? (?:determin|solv|answer|tell|say|find|finish|decide|work)"
    r"|\b(?:not (?:sure|certain)|unsure|no idea|stuck|give up)\b"
    r"|(?:\bnot|n['\u2019]t)(?: \w+){0,3} enough information"
    r"|\bdo ?n[o'\u2019]t know|\b(?:need|provide) (?:more|additional|further) (?:info|detail)"
    r"|\b(?:that|this|which|it)(?: is| was|['\u2019]s) (?:wrong|incorrect|not (?:right|correct))"
    r"|\bdoes ?n[o'\u2019]t (?:work|match|check)"
)
_PLAN = _pattern(
    r"\W*(?:(?:so|now|next|then|first|ok(?:ay)?|hmm)\b\W*)*+(?:let['\u2019]s|let us|let me(?! know)"
    r"|(?:we|I) (?:still |now |also )?(?:need|have|want) to|suppose|assume|consider|try)\b"
)
# A sentence that only says where the value before it is found: "It occurs at x = 2."
_LOCATES = re.compile(r"(?:It|This|That)(?: [a-z]+){1,3} (?:at|on|in) [a-z *$=]{0,20}-?[\d.*$]+")
_TABLE_RULE = re.compile(r"\n(?=.*--)[-|: ]++\r?\n")  # the line under a Markdown table's header
_NUMBER = re.compile(r"\d{1,15}(?:,\d{3})*(?:\.\d{1,15})?")
_OPERATOR = r"(?:[-+*/\u00d7÷·\u2212]|\\times|\\cdot|\\div)"


@dataclass(frozen=True)
class _Sentence:
    whole: str  # the text that it is part of
    start: int
    end: int
    text: str
    is_item: bool  # of a list
    starts_paragraph: bool
    is_in_table: bool

    @cached_property
    def claim(self) -> Claim | None:
        return claim_in(self.whole, self.start, self.end)

    @property
    def is_wordy(self) -> bool:
        return is_wordy(self.text)


@dataclass(frozen=True)
class _Statement:
    """A sentence that puts a value forward."""

    text: str
    start: int
    claim: Claim
    is_item: bool

    @property
    def concludes(self) -> bool:
        return bool(_CONCLUDES.search(self.text))

    @property
    def is_calculation(self) -> bool:
        return is_equation(self.claim.found)

    @property
    def is_bare(self) -> bool:
        return not self.is_item and bool(parse_quantity(self.text))


def conclusion(text: str) -> Claim | None:
    """The claim that `text` comes to, marked as unclear if there is none. None with no values."""
    text = _PROGRAM.sub(lambda program: " " * len(program[0]), text)
    sentences = [*_sentences(text)]
    statements = _without_asides(_worth_reading(sentences))
    if not statements:
        given = [each.claim for each in sentences if each.claim]
        return _unclear(given[-1]) if given else None
    chosen = _choose(statements)
    if chosen is None:
        return _unclear(statements[-1].claim)
    after = [each.text for each in sentences if each.start > chosen.start]
    is_open = chosen.text.rstrip("* ").endswith("?") or (
        _PLAN.match(chosen.text) and (chosen.claim.role < Role.RESULT or _is_premise(chosen))
    )
    goes_on = after and _PLAN.match(after[-1]) and not _CHECK.match(after[-1])
    if is_open or goes_on or any(map(_GIVES_UP.search, (chosen.text, *after))):
        return _unclear(chosen.claim)
    return chosen.claim


def _unclear(claim: Claim) -> Claim:
    return Claim(claim.found, claim.role, is_clear=False)


def _is_premise(statement: _Statement) -> bool:
    return bool(re.search(r"(?i)\b(?:suppose|assume|consider|try)\b[^,:]*$", statement.text))


def _sentences(text: str) -> Iterator[_Sentence]:
    """Of a long text, the first and those near the end."""
    tail = max(len(text) - MAX_ANSWER, 0)
    is_one_line = "\n" not in text
    previous, is_in_table = 0, False
    for line in _LINE.finditer(text):
        is_in_table = "|" in line[2] and (is_in_table or bool(_TABLE_RULE.match(text, line.end())))
        # "47. That is all" starts with its answer, and "- 5" alone is a number.
        is_item = bool(line[1]) and not is_one_line and (line.start() > 0 or line[1][0] in "1-*•")
        start = line.start(2) if is_item or not line[1] else line.start(1)
        starts_paragraph = text.count("\n", previous, start) > 1
        previous = line.end()
        if start > _OPENING and line.end() <= tail:
            continue
        ends = [end.end() for end in _SENTENCE_END.finditer(text, start, line.end())]
        for end in (*ends, line.end()):
            sentence = text[start:end].strip()
            is_read = start >= tail or end <= _OPENING
            if sentence and is_read and not _ENVIRONMENT.fullmatch(sentence):
                yield _Sentence(text, start, end, sentence, is_item, starts_paragraph, is_in_table)
            start, starts_paragraph = end, False


def _worth_reading(sentences: Sequence[_Sentence]) -> Sequence[_Sentence]:
    """Most of a long working has no say in the choice, and reading it would be most of the cost."""
    end = len(sentences)
    for index, sentence in enumerate(sentences):
        if _CHECK.match(sentence.text) or _EXPLANATION.match(sentence.text):
            end = index
            break
    else:
        last = sentences[-1:]
        if last and _is_closing(last[0]):
            return last
    numbered = [
        index
        for index, sentence in enumerate(sentences[:end])
        if _NUMBER.search(sentence.text) and not sentence.is_in_table
    ]
    if len(numbered) <= _LOOK_BACK + 1:
        return sentences
    return [sentences[numbered[0]], *sentences[numbered[-_LOOK_BACK] :]]


def _is_closing(sentence: _Sentence) -> bool:
    concludes = _CONCLUDES.search(sentence.text) and not _ASIDE.search(sentence.text)
    return bool(concludes and sentence.claim and sentence.claim.role)


def _without_asides(sentences: Sequence[_Sentence]) -> list[_Statement]:
    """Checks, explanations and remarks are asides once there is a statement for them to follow."""
    kept: list[_Statement] = []
    is_in_aside, heading = False, ""
    for sentence in sentences:
        text, claim = sentence.text, sentence.claim
        explains = len(kept) == 1 and not kept[0].is_calculation and _EXPLANATION.match(text)
        if opens := kept and (explains or _CHECK.match(text)):
            is_in_aside = True
        elif is_in_aside and _ends_aside(sentence, heading):
            is_in_aside = False
        is_heading = text.rstrip("* ").endswith(":") or (opens and not (claim and claim.role))
        heading = text if is_heading or (heading and not claim and not sentence.is_wordy) else ""
        if kept and _is_supporting_row(sentence, kept[-1]):
            continue
        if claim and claim.role and not is_in_aside:
            statement = _Statement(text, sentence.start, claim, sentence.is_item)
            if not kept or not _is_remark(statement, kept):
                kept.append(statement)
    return kept


def _is_supporting_row(sentence: _Sentence, previous: _Statement) -> bool:
    """A table after an answer shows the data behind it, unless a row concludes, as a total does."""
    if not sentence.is_in_table or _CONCLUDES.search(sentence.text):
        return False
    return previous.concludes or (previous.claim.is_bold and "|" not in previous.text)


def _ends_aside(sentence: _Sentence, heading: str) -> bool:
    if re.match(r"#+ |\W*Step \d", sentence.text) and not _EXPLANATION.match(heading):
        return True
    if sentence.is_item:  # the next numbered step of a solution
        return sentence.starts_paragraph and not heading and sentence.text.startswith("**")
    if not sentence.is_wordy:
        return False
    if re.search(r"(?i)\b(?:wait|actually|oops|mistake|wrong|instead|should be)\b", sentence.text):
        return True
    is_calculation = sentence.claim and is_worked(sentence.claim.found.text)
    if _CONCLUDES.match(sentence.text.lstrip("*# ")) and not is_calculation:
        return True
    return sentence.starts_paragraph and not heading


def _is_remark(statement: _Statement, earlier: Sequence[_Statement]) -> bool:
    text, claim = statement.text, statement.claim
    if _ASIDE.search(text):
        return not re.search(r"(?i)\b(?:so|therefore|thus|hence|means)\b", text)
    if statement.concludes:
        return False
    previous = earlier[-1].claim
    if previous.is_bold and previous.role == Role.RESULT and _LOCATES.fullmatch(text):
        return claim.role < Role.RESULT
    if _CONFIRMS.search(text):  # a check puts the answer back in; "x = 5 ✓" is the answer
        return _is_used(earlier[-1], [statement], anywhere=True) and not re.match(r"\w+ =", text)
    if statement.is_calculation:
        return text.startswith("(") and text.rstrip(".").endswith(")")
    is_spelled = not re.search(r"\d", claim.found.text)
    if is_spelled and text.startswith("There"):  # "There are two ways to see this."
        return any(each.is_calculation or each.claim.role == Role.RESULT for each in earlier)
    is_result = claim.role == Role.RESULT
    is_minor = not is_result and (is_spelled or _REMARK.search(text))
    if _CONTRAST.search(text) or re.match(r"An? ", text):
        return not _is_repeat(statement, earlier) and not (
            is_result and _follows(statement, earlier)
        )
    return bool(is_minor) and not _follows(statement, earlier)


def _choose(statements: Sequence[_Statement]) -> _Statement | None:
    *earlier, last = statements
    if not earlier or last.concludes or last.is_bare or (last.claim.is_bold and not last.is_item):
        return last
    if stressed := _stressed(statements):
        return stressed
    if last.claim.role == Role.RESULT or not is_wordy(last.text):
        return last
    if _follows(last, earlier) or last.claim.is_bold:
        return last
    # What is said in passing after a conclusion does not replace it.
    if last.claim.role == Role.MENTIONED and len(earlier) == 1 and not earlier[0].is_calculation:
        return (
            earlier[0] if re.search(r"(?i)\b(?:every|because|since|which)\b", last.text) else None
        )
    return earlier[-1] if earlier[-1].concludes and not re.search(r"\bnow\b", last.text) else None


def _stressed(statements: Sequence[_Statement]) -> _Statement | None:
    """A value in bold, or one that opens the reply by itself, unless the work goes on from it."""
    for index in reversed(range(1, len(statements) - 1)):
        statement, later = statements[index], statements[index + 1 :]
        if statement.claim.is_bold and not statement.is_item:
            return None if any(each.is_calculation for each in later) else statement
    opening, *later = statements
    is_alone = opening.is_bare and not opening.start and is_wordy(later[0].text)
    is_stressed = is_alone or (opening.claim.is_bold and not opening.is_item)
    is_given = _is_used(opening, later) or sum(each.is_calculation for each in later) > 2
    return opening if is_stressed and not is_given else None


def _is_used(statement: _Statement, later: Sequence[_Statement], anywhere: bool = False) -> bool:
    """Whether its value is an operand in what follows."""
    if not (number := _NUMBER.search(value_of(statement.claim.found))):
        return False
    value = rf"(?<![\d.]){re.escape(number[0])}(?!\.?\d)"
    operand = value if anywhere else rf"{value}[ a-z/]{{0,12}} ?{_OPERATOR} |{_OPERATOR} \$?{value}"
    return any(re.search(operand, each.text.replace("**", "")) for each in later)


def _is_repeat(statement: _Statement, earlier: Sequence[_Statement]) -> bool:
    values = (_NUMBER.findall(value_of(each.claim.found)) for each in earlier)
    number = _NUMBER.findall(statement.claim.found.text)
    return bool(number) and number in values


def _follows(statement: _Statement, earlier: Sequence[_Statement]) -> bool:
    """Whether its value was stated before, or is one step of arithmetic from those that were."""
    if _is_repeat(statement, earlier):
        return True
    if not (quantity := parse_quantity(value_of(statement.claim.found))):
        return False
    written = [number for each in earlier for number in _NUMBER.findall(each.text)]
    numbers = [each.value for each in map(parse_quantity, written[-_MAX_OPERANDS:]) if each]
    value = quantity.value
    return value == sum(numbers) or any(
        value in (a + b, a - b, a * b, a * b / 100) or (b and value == a / b)
        for a, b in product(numbers, repeat=2)
        if a is not b or value == a * a
    )
