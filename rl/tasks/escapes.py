"""LaTeX that lost a backslash. In JSON, "\\tan" with one backslash is a tab and then "an"."""

import re

# These occur in no text that was meant.
EATEN_BACKSLASH = re.compile(r"[\x08\x0c][a-z]|\t(?:imes|ext|heta|frac)|\r(?:ight|angle)")
# These could occur in a worked solution, so they count only within a final answer.
_COMMAND = re.compile(
    r"""[\x08\x0c](?=[A-Za-z]) | \t(?=imes|ext|heta|frac|riangle) | \r(?=[a-z])
    | \t(?=(?:anh?|au|o|op|ilde|binom|herefore)(?![A-Za-z]))
    | \n(?=(?:eq|eg|ot|otin|abla|mid|[lg]eq|less|gtr|subseteq|exists|parallel)(?![A-Za-z]))""",
    re.VERBOSE,
)
# \ne, \ni and \nu, but not the second line of "x = 1", "u = 2".
_SHORT_COMMAND = re.compile(r"(?:(?<![^ ({$=])\n|\n(?!.\s*[=).:]))(?=[eiu](?![A-Za-z]))")
LOST = "\ue000"  # a private-use character, which stands for a lost backslash
WRITE_TWICE = r"was read as an escape; write it twice: \\frac"


def with_losses_marked(text: str) -> str:
    text = _COMMAND.sub(LOST, text)
    marked = _SHORT_COMMAND.sub(LOST, text)
    return text if "\n" in marked.strip() else marked  # text of several lines may start one with e
