"""A report's text: users' strings made fit to show, and figures and settings in words."""

import json
from collections.abc import Mapping, Sequence

from rl.core.console import printable
from rl.core.store.files import Json
from rl.core.store.layout import OWN_PROMPT
from rl.verdict.readers.types import Evaluation, Side
from rl.verdict.statistics.band import Band
from rl.verdict.statistics.band import level as band_level
from rl.verdict.statistics.gap import ahead

MODELS: dict[Side, str] = {"base": "the base", "trained": "the trained model"}
MOST_NAMED = 5


def encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def one_line(text: str) -> str:
    return printable(encodable(" ".join(text.split())))


def shorten(text: str, length: int) -> str:
    """Cuts the middle out: names differ at their ends, and a sample's answer comes last."""
    if len(text) <= length:
        return text
    tail = max(length - 1, 0) // 2
    return f"{text[: length // 2]}…{text[len(text) - tail :]}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def quoted(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:28]}...{text[-28:]}"


def shown_ks(k: int) -> list[int]:
    return sorted({2**power for power in range(k.bit_length())} | {k})


def span(band: Band, k: int) -> str:
    return f"{band.low[k - 1]:+.3f} to {band.high[k - 1]:+.3f}"


def level(comparisons: int) -> str:
    """Such as "98.33%"."""
    return f"{round(100 * band_level(comparisons), 2 if comparisons <= 100 else 4):g}%"


def allowance(comparisons: int) -> str:
    if comparisons == 1:
        return ""
    return (
        f"Each band is at {level(comparisons)}, to allow for {comparisons} comparisons "
        "(Bonferroni)."
    )


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def some_of(items: Sequence[str]) -> str:
    """Name the first few, and count the others."""
    others = len(items) - MOST_NAMED
    return listed([*items[:MOST_NAMED], f"{others:,} more"] if others > 0 else items)


def leads(band: Band, names: Mapping[Side, str] = MODELS) -> str:
    """Say where each model is clearly ahead, as in "the base is ahead from k = 61"."""
    largest = len(band.mean)

    def stretch(first: int, last: int) -> str:
        if first == last:
            return f"at k = {first}"
        if first == 1:
            return f"at every k up to {last}" if last == largest else f"up to k = {last}"
        return f"from k = {first}" if last == largest else f"from k = {first} to {last}"

    claims = []
    for side in reversed(MODELS):
        if stretches := [stretch(*each) for each in ahead(band)[side]]:
            claims.append(f"{names[side]} is ahead {listed(stretches)}")
    return ", and ".join(claims) or f"neither model is clearly ahead at any k up to {largest}"


def before_and_after(base: float, trained: float) -> str:
    """Not "from 0.1 to 0.8", which is how a band is written."""
    return f"{base:.3f} for the base and {trained:.3f} after training"


def conditions(evaluations: Mapping[Side, Evaluation]) -> str:
    """The prompt and the sampling settings of each model, said once if they are the same."""
    each = {side: condition(evaluation) for side, evaluation in evaluations.items()}
    return each_side(each)


def each_side(texts: Mapping[Side, str]) -> str:
    if len(set(texts.values())) == 1:
        return texts["base"]
    return "; ".join(f"{text} ({side})" for side, text in texts.items())


def chosen(choice: Json) -> str:
    """The settings that a search chose."""
    name = choice["prompt"]
    prompt = f"{name} prompt" if name == OWN_PROMPT else f"the prompt {quoted(name)}"
    return f"{prompt} at temperature {choice['temperature']:g}"


def template(choice: Json, whole: bool = False) -> str:
    """Empty for a prompt that has none."""
    if not choice.get("template"):
        return ""
    text = str(choice["template"])
    text = json.dumps(text if whole else shorten(text, 200), ensure_ascii=False)
    stops = " or ".join(map(quoted, choice.get("stop") or ()))
    return f"{text}, which stops at {stops}" if stops else text


def condition(evaluation: Evaluation) -> str:
    prompt, sampling = evaluation.settings("prompt"), evaluation.settings("sampling")
    parts = []
    if prompt.get("template"):
        parts.append(f"the prompt {quoted(prompt['template'])}")
    elif prompt.get("style"):
        parts.append(f"the {prompt['style']} prompt")
    parts += [
        f"{key} {sampling[key]}"
        for key in ("temperature", "top_p", "top_k", "max_tokens")
        if sampling.get(key) is not None and (sampling[key] or key != "top_k")
    ]
    return ", ".join(parts) or "a prompt and sampling settings that were not recorded"
