"""Strip the LaTeX, Markdown and Unicode that change how an answer looks but not what it says."""

import re
import unicodedata
from functools import lru_cache

# Longer text is never parsed, which bounds the work on any one answer.
MAX_ANSWER = 2000

_SYMBOLS = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{MULTIPLICATION SIGN}": r"\times ",
        "\N{MIDDLE DOT}": r"\cdot ",
        "\N{DOT OPERATOR}": r"\cdot ",
        "\N{FRACTION SLASH}": "/",
        "\N{FULLWIDTH COMMA}": ", ",
        "\N{IDEOGRAPHIC FULL STOP}": ".",
        "÷": r"\div ",
        "π": r"\pi ",
        "∞": r"\infty ",
        "≈": r"\approx ",
        "≤": r"\le ",
        "≥": r"\ge ",
        "≠": r"\ne ",
        "≡": r"\equiv ",
        "\N{DIVISION SLASH}": "/",
        "\N{ASTERISK OPERATOR}": "*",
        "\N{ZERO WIDTH SPACE}": "",
        "½": r"\frac{1}{2}",
        "⅓": r"\frac{1}{3}",
        "⅔": r"\frac{2}{3}",
        "¼": r"\frac{1}{4}",
        "¾": r"\frac{3}{4}",
        "~": " ",
    }
    | {chr(0xFF10 + digit): str(digit) for digit in range(10)}
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
_LOWERED = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_SUBSCRIPT = re.compile("[₀-₉]+")
_GREEK = re.compile("[\u00b5\u0386-\u03f5\u2126]+")
_MAX_GREEK = 3  # more letters in a row are a word
_AREA = re.compile(r"(?<=\d)(?=m[²³]$)")  # in plain text, 5m² is an area
_LONE_UNIT = re.compile(r"(?<!_)(?<!_\{)\\(?:text|mathrm)\{[ ~]*([msg])\}")
_UNIT_NAMES = {"m": " meter", "s": " second", "g": " gram"}
_STYLE = re.compile(
    r"\\(?:text(?:bf|it|rm|normal|sf|tt)?|math(?:rm|bf|it|sf)|mbox|operatorname|boldsymbol|bm"
    r"|boxed|fbox|emph|underline) ?\{((?:[^{}]|\{[^{}]*+\})*+)\}"
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\\\", r"\\\\ "),  # so that a row break is not read as the start of a command
        (r",\\! ?", ","),
        (r"(?<=\d)\\[,;] ?(?=\d{3}(?!\d))", ","),
        (r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|textstyle|rm|bf)(?![a-zA-Z])|\\!", ""),
        (r"(?<!\\)\\(?:[,;: ()\[\]]|q?quad)", " "),
        (r"\\[dtc](frac|binom)", r"\\\1"),
        (r"\\(le|ge|ne)q(?:slant)?", r"\\\1"),
        (r"\^ ?\{ ?\\circ ?\}|\^ ?\\circ|\\degree", "°"),
        (r"\\%", "%"),
        (r"\\frac ?(\d|\{[^{}]*+\}) ?(\d)", r"\\frac\1{\2}"),
        (r"\\(frac|sqrt) ?(\d)", r"\\\1{\2}"),
    ]
]
_SPACED_COMMA = re.compile(r" ?\{ ?, ?\} ?")
_MATH_DOLLAR = re.compile(r"(?<!\\)\$")


@lru_cache(maxsize=4096)
def clean(text: str) -> str:
    """`text` in one spelling, still valid LaTeX. A `$` that is left means money."""
    text = text.translate(_SYMBOLS)
    if not text.isascii():
        text = _GREEK.sub(_greek_commands, _AREA.sub(" ", text))
        text = _SUBSCRIPT.sub(lambda lowered: f"_{{{lowered[0].translate(_LOWERED)}}}", text)
    text = _SUPERSCRIPT.sub(lambda raised: f"^{{{raised[0].translate(_RAISED)}}}", text)
    text = " ".join(text.split())
    text = _SPACED_COMMA.sub(",", text)
    if "$" in text:
        money = len(_MATH_DOLLAR.findall(text)) == 1 and re.search(r"\$ ?-?[\d.]", text)
        text = (text if money else _MATH_DOLLAR.sub("", text)).replace(r"\$", "$")
    if "\\" in text:
        # Without its style, the unit m could not be told from the variable.
        text = _LONE_UNIT.sub(lambda unit: _UNIT_NAMES[unit[1]], text)
        for _ in range(3):  # styles nest, but not deeply
            text = _STYLE.sub(r" \1 ", text)
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
    text = " ".join(text.split()).rstrip(" ,;")
    if not text.endswith(".."):  # 0.333... is not 0.333
        text = text.removesuffix(".")
    return text.strip(' *`"').removesuffix("\\").strip()


def _greek_commands(letters: re.Match[str]) -> str:
    if len(letters[0]) > _MAX_GREEK:
        return letters[0]
    commands = ""
    for letter in unicodedata.normalize("NFKC", letters[0]):
        name = unicodedata.name(letter, "?").split()[-1].lower().replace("lamda", "lambda")
        commands += f"\\{name.title() if letter.isupper() else name} "
    return commands


def closing_brace(text: str, start: int) -> int | None:
    """Where the group opened just before `start` closes, if it does within an answer's length."""
    depth = 1
    for token in re.finditer(r"\\.|[{}]", text[start : start + MAX_ANSWER]):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return start + token.start()
    return None
