"""Take an answer out of what a reply wraps it in: JSON, a code fence, a list of one string."""

import re

from rl.rewards.words import wordset

_NOISE = re.compile(r"<\|[a-zA-Z_]{1,30}\|>|</s>")
_ANSWER_TAG = re.compile(r"</?final[_ ]answer>|\[/?ANSWER\]|<\|(?:begin|end)_of_box\|>")
_CALCULATOR = re.compile(r"<<[^<>\n]{1,200}>>")  # GSM8K's annotations
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_OBJECT = re.compile(r"""\{\s*+(?:"[\w ]{1,40}"|'[\w ]{1,40}')\s*+:""")
_JSON_TOKEN = re.compile(rf"{_STRING}|[{{}}]", re.DOTALL)
_VALUE = re.compile(
    rf"\s*+:\s*+({_STRING}|\[(?:{_STRING}|[^\[\]])*+\]|[^\s,{{}}\"'][^,{{}}\n]*+)", re.DOTALL
)
# The names of a field that holds the answer. An earlier one outranks a later.
_FIELDS = ("finalanswer", "answer", "finalresult", "result", "ans", "solution", "output", "value")
_ONLY_FIELD = re.compile(rf"\{{\s*+(?:{_STRING}){_VALUE.pattern}\s*+\}}", re.DOTALL)
_MAX_OBJECTS = 16
# A program keeps its fence, as its numbers are no answer.
_FENCE = re.compile(r"```(?:([a-zA-Z]*+)[^\S\n]*+\n)?(.*?)(```|\Z)", re.DOTALL)
_NO_PROGRAM = wordset("text txt plaintext plain output answer json yaml latex tex math markdown")
_LISTED = re.compile(rf"\[ ?(?:(?:{_STRING})(?:, ?)?)++ ?\]")
_LONE_NUMBER = re.compile(r"\[ ?(-?[\d.]+) ?\]")


def unwrapped(text: str) -> str:
    """A reply as plain text, where a JSON object has become the line "Answer: ..."."""
    text = _ANSWER_TAG.sub(_as_our_tag, text).replace("\n~~~", "\n```")
    if "<" in text:
        text = _CALCULATOR.sub("", _NOISE.sub("\n", text))
    if '":' in text or "':" in text or '" :' in text:
        text = _without_objects(text)
    return _FENCE.sub(_unfenced, text) if "```" in text else text


def _as_our_tag(tag: re.Match[str]) -> str:
    return "</answer>" if "/" in tag[0] or "end" in tag[0] else "<answer>"


def _unfenced(fence: re.Match[str]) -> str:
    language, body = (fence[1] or "").lower(), fence[2]
    is_value = not re.search(r"[a-zA-Z_]{2}|\n", body.strip())
    if language and language not in _NO_PROGRAM and not is_value:
        return fence[0]
    return f"\n{'Answer: ' * (language == 'answer')}{body}" + "\n" * bool(fence[3])


def _without_objects(text: str) -> str:
    """By pattern, as `json` refuses a cut-off object and reads \\frac as an escape."""
    at = 0
    for _ in range(_MAX_OBJECTS):
        if not (opening := _OBJECT.search(text, at)):
            break
        end, values = _fields(text, opening.start())
        at = end
        if not values and (only := _ONLY_FIELD.fullmatch(text, opening.start(), end)):
            values = {"answer": [f"{_unquoted(only[1]).strip()}\n"]}
        if name := next((name for name in _FIELDS if name in values), None):
            lines = "".join(f"\nAnswer: {value}" for value in values[name])
            text, at = text[: opening.start()] + lines + text[end:], opening.start() + len(lines)
    return text


def _fields(text: str, start: int) -> tuple[int, dict[str, list[str]]]:
    """Where the object at `start` ends, and the values under each name."""
    depth = 0
    values: dict[str, list[str]] = {}
    for token in _JSON_TOKEN.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return token.end(), values
        name = re.sub(r"[\W_]", "", token[0][:42]).lower()
        if name in _FIELDS and (field := _VALUE.match(text, token.end())):
            value = _unquoted(field[1]).strip()
            is_finished = field.end() < len(text) or field[1][-1] in "\"']"
            value = r"\boxed{}" if value in ("", "null", "None") else value
            values.setdefault(name, []).append(value + "\n" * is_finished)
    return len(text), values


def _unquoted(value: str) -> str:
    if value[0] not in "\"'":
        return value
    body = re.sub(r"(?<!\\)\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), value[1:-1])
    body = re.sub(r"(?<!\\)\\n(?![a-z])", "\n", body)
    # Backslashes that all come in pairs were escaped. Others are LaTeX, written as it is.
    return body if "\\" in body.replace("\\\\", "") else body.replace("\\\\", "\\")


def unlisted(answer: str) -> str:
    """What a printed list such as `['64']` holds. Several strings are all parts of the answer."""
    if "[" not in answer[:3]:
        return answer
    if number := _LONE_NUMBER.fullmatch(answer.strip()):
        return number[1]
    if _LISTED.fullmatch(answer.strip()):
        return ", ".join(map(_unquoted, re.findall(_STRING, answer)))
    return answer
