"""Respell one expression, LaTeX or plain text, in the few commands that the parser may see.

Nothing passes through as written: the output holds only digits, brackets, operators, commands
from the lists below and encoded variable names. So no text reaches anything that could run it.
"""

import re
from collections import deque
from functools import lru_cache

from rl.rewards.words import wordset

_MAX_TOKENS = 400
_MAX_DEPTH = 12

_FUNCTIONS = wordset(
    "sin cos tan cot sec csc sinh cosh tanh arcsin arccos arctan arccot arcsec arccsc ln log exp"
)
_GREEK = wordset(
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi rho sigma tau phi "
    "chi psi omega Gamma Delta Theta Lambda Sigma Phi Psi Omega hbar ell"
)
_COMMANDS = wordset("infty lfloor rfloor lceil rceil sum prod")
_FENCES = {"abs": ("|", "|"), "floor": (r"\lfloor", r"\rfloor"), "ceil": (r"\lceil", r"\rceil")}
_SYNONYMS = {"times": "*", "cdot": "*", "div": "/", "**": "^", "√": "sqrt", "oo": "infty"}
_SYNONYMS |= {"vert": "|", "lvert": "|", "rvert": "|", "inf": "infty", "infinity": "infty"}
_SYNONYMS |= {"asin": "arcsin", "acos": "arccos", "atan": "arctan"}
_SYNONYMS |= {f"var{letter}": letter for letter in ("phi", "theta", "epsilon")}
_NAMES = _FUNCTIONS | _GREEK | {*_FENCES, *_SYNONYMS, "pi", "sqrt", "infty"}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}

_REWRITES = [
    (re.compile(pattern, re.ASCII), replacement)
    for pattern, replacement in [
        (r"\b(?:np|numpy|math)\.(?=[a-z])", ""),
        (r"\^ ?\{ ?\\prime ?\}", "'"),
        (r"\{([^{}]*)\\choose([^{}]*)\}", r"\\binom{\1}{\2}"),
        (r"(?<=\d),(?=\d{3}(?!\d))", ""),
        (r"(?<![\d.^_])(\d+\.?\d*)[eE]([-+]?\d+)(?![\d.a-zA-Z^])", r"(\1*10^{\2})"),
    ]
]
_MIXED = re.compile(r"(?<![\d.^_])(\d++) ?\\frac ?\{(\d++)\} ?\{(\d++)\}", re.ASCII)
_TOKEN = re.compile(r"\d++(?:\.\d++)?|\.\d++|\\?[a-zA-Z]++|\*\*|\S", re.ASCII)
_NUMBER = re.compile(r"\d*\.?\d+", re.ASCII)


@lru_cache(maxsize=4096)
def respell(text: str) -> str | None:
    """None if the cleaned `text` is not an expression, or is too long or too deep."""
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _MIXED.sub(_unmix, text)
    try:
        tokens = deque(piece for token in _TOKEN.findall(text) for piece in _pieces(token))
        return _until(deque([*tokens, ""]), "", 0) if len(tokens) <= _MAX_TOKENS else None
    except (ValueError, IndexError):
        return None


def is_constant(respelled: str) -> bool:
    for name in ("pi", "e", "i"):
        respelled = respelled.replace(_variable(name), "")
    return r"\variable" not in respelled


def _unmix(mixed: re.Match[str]) -> str:
    whole, above, below = mixed.groups()
    return rf"({whole}+\frac{{{above}}}{{{below}}})" if int(above) < int(below) else mixed[0]


def _pieces(token: str) -> list[str]:
    name = token.removeprefix("\\")
    if name in _NAMES or name != token or not name.isalpha():
        return [_SYNONYMS.get(name, name or token)]
    if len(name) > 4 or name in ("or", "and", "not", "if", "for", "is", "to", "mod"):
        raise ValueError("a word, not a product")
    return [name[:3], name[3]] if name[:3] in _FUNCTIONS else list(name)


def _until(tokens: deque[str], closer: str, depth: int) -> str:
    parts: list[str] = []
    while tokens[0] != closer:
        if parts and _NUMBER.fullmatch(parts[-1]) and _NUMBER.fullmatch(tokens[0]):
            raise ValueError("two numbers in a row")
        if tokens[0] == "^" and parts and parts[-1][0] == "^":
            raise ValueError("a double exponent")
        if tokens[0] == "!" and parts[-1:] == ["!"]:
            raise ValueError("the parser would read a factorial of a factorial")
        parts.append(_term(tokens, depth))
    tokens.popleft()
    if not parts:
        raise ValueError("empty")
    return " ".join(parts)


def _argument(tokens: deque[str], depth: int) -> str:
    if tokens[0] in _CLOSERS:
        return _until(tokens, _CLOSERS[tokens.popleft()], depth + 1)
    sign = tokens.popleft() if tokens[0] == "-" else ""
    return sign + _term(tokens, depth + 1)


def _term(tokens: deque[str], depth: int) -> str:
    if depth > _MAX_DEPTH:
        raise ValueError("too deep")
    if tokens[0] in _CLOSERS:
        return f"({_argument(tokens, depth)})"
    token = tokens.popleft()
    if _NUMBER.fullmatch(token):
        return f"0{token}" if token[0] == "." else token
    if token in ("+", "-", "*", "/", "!", "|", "="):
        return token
    if token == "°":
        return rf"(\frac{{{_variable('pi')}}}{{180}})"
    if token == "^":
        return f"^{{{_argument(tokens, depth)}}}"
    if token in ("frac", "binom"):
        return rf"\{token}{{{_argument(tokens, depth)}}}{{{_argument(tokens, depth)}}}"
    if token == "sqrt":
        root = f"[{_argument(tokens, depth)}]" if tokens[0] == "[" else ""
        return rf"\sqrt{root}{{{_argument(tokens, depth)}}}"
    if token in _FENCES:
        return f"({_FENCES[token][0]} {_argument(tokens, depth)} {_FENCES[token][1]})"
    if token in _FUNCTIONS:
        return _call(token, tokens, depth + 1)
    if token in _COMMANDS:
        if token in ("sum", "prod") and tokens[0] == "_":
            return rf"\{token}{tokens.popleft()}{{{_argument(tokens, depth)}}}"
        return rf"\{token}"
    if token in ("dot", "ddot", "bar", "hat", "vec", "tilde"):
        return _variable(f"{token} {_raw(tokens)}{_decoration(tokens)}")
    if token == "pi":
        return _variable(token)
    if token in _GREEK or (len(token) == 1 and token.isalpha()):
        return _variable(token + _decoration(tokens, callable_=token not in ("e", "i")))
    raise ValueError("unknown")


def _call(function: str, tokens: deque[str], depth: int) -> str:
    """With its argument in brackets, or the parser would read on past a times sign."""
    scripts = ""
    while tokens[0] == "^" or (tokens[0] == "_" and function == "log"):
        scripts += f"{tokens.popleft()}{{{_argument(tokens, depth)}}}"
    if tokens[0] == "|":
        tokens.popleft()
        return rf"(\{function}{scripts}(| {_until(tokens, '|', depth + 1)} |))"
    bare = tokens[0] not in _CLOSERS
    parts = [_argument(tokens, depth)]
    while bare and _continues(parts[-1], tokens):
        parts.append(_term(tokens, depth))
    return rf"(\{function}{scripts}({' '.join(parts)}))"


def _continues(last: str, tokens: deque[str]) -> bool:
    """Whether a bare argument goes on, as after the 2 in sin 2x and the pi in sin pi/6."""
    token, after_number = tokens[0], _NUMBER.fullmatch(last)
    if token == "/":
        return last == _variable("pi") and bool(_NUMBER.fullmatch(tokens[1]))
    if last == "/" or token in ("^", "!", "°", "pi") or token in _GREEK:
        return True
    if token in ("(", "sqrt"):
        return bool(after_number)
    return len(token) == 1 and token.isalpha() and token != "e"


def _decoration(tokens: deque[str], callable_: bool = True) -> str:
    """What belongs to a name: subscripts, primes, and a lone argument, since I(0) is not 0."""
    name = ""
    while tokens[0] in ("_", "'"):
        name += f"_{_raw(tokens)};" if tokens.popleft() == "_" else "'"
    if callable_ and tokens[0] == "(" and tokens[2] == ")":
        name += "".join(tokens.popleft() for _ in range(3))
    return name


def _raw(tokens: deque[str]) -> str:
    text = tokens.popleft()
    while text.count("{") > text.count("}"):
        text += tokens.popleft()
    return text[1:-1] if text.startswith("{") else text


def _variable(name: str) -> str:
    """Opaque to the parser, which has its own ideas about d, E, I and n(n+1)."""
    return rf"\variable{{v{name.encode(errors='replace').hex()}}}"
