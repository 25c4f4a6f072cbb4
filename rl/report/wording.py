"""A report's text: users' strings made fit to show, and the findings in plain words."""

import json
from collections.abc import Mapping

from rl.analysis.band import Band
from rl.analysis.band import level as band_level
from rl.analysis.passk import Floats
from rl.analysis.verdict import Comparison
from rl.console import plural, printable
from rl.results.types import Evaluation, Side
from rl.runs.files import Json
from rl.runs.layout import OWN_PROMPT

NO_GRADIENT = "This run never had a gradient, so training taught the model nothing."
NO_SEARCH = "There was no prompt search (eval.fair), and another prompt may suit the base better."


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


def interval(comparison: Comparison, k: int) -> str:
    return span(comparison.band, k)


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


def headline(verdict: str, band: Band) -> str:
    return "reweighted, and narrowed" if verdict == "narrowed" and band.low[0] > 0 else verdict


def sentence(comparison: Comparison, curves: Mapping[Side, Floats], advise: bool = True) -> str:
    """Without `advise`, it does not say what would settle an inconclusive verdict."""
    found = meaning(comparison.verdict, comparison.band, comparison.margin) or settled(comparison)
    if advise and comparison.verdict == "inconclusive":
        found += f" {unsettled(comparison)}"
    return f"{found} Overall, {before_and_after(curves)}."


def before_and_after(curves: Mapping[Side, Floats]) -> str:
    """Not "from 0.1 to 0.8", which is how a band is written."""
    base, trained = curves["base"], curves["trained"]
    first = f"pass@1 is {base[0]:.3f} for the base and {trained[0]:.3f} after training"
    if len(base) == 1:
        return first
    return f"{first}, and pass@{len(base)} is {base[-1]:.3f} before and {trained[-1]:.3f} after"


def meaning(verdict: str, band: Band, allowed: float) -> str:
    """Empty for an inconclusive verdict."""
    tries = "one try" if len(band.mean) == 1 else f"{len(band.mean)} tries"
    margin = f"{allowed:g}"
    match verdict:
        case "expanded":
            return (
                f"The trained model solves problems that the base does not reach in {tries}. "
                "The base might still reach them with more."
            )
        case "narrowed" if band.low[0] > 0:
            return (
                f"The trained model is better on one try, but the base is ahead at {tries}: "
                "training reweighted the model at the cost of coverage."
            )
        case "narrowed":
            return f"Given {tries}, the base solves more problems than the trained model."
        case "reweighted":
            return (
                f"The trained model is better on one try, but given {tries} it gains no more "
                f"than {margin} on the base: it is more reliable at what the base could solve."
            )
        case "unchanged":
            return f"The two models are within {margin} of each other at every k up to {tries}."
    return ""


def settled(comparison: Comparison) -> str:
    band = comparison.band
    claims = leads(comparison)
    if band.high[-1] <= comparison.margin:
        claims.append(f"any gain at k = {comparison.k} is at most {comparison.margin:g}")
    return (
        f"Settled: {'; '.join(claims)}." if claims else "Neither model is clearly ahead at any k."
    )


def unsettled(comparison: Comparison) -> str:
    band, margin = comparison.band, comparison.margin
    # With a gain at K ruled out, what is open is wherever the band leaves the margin furthest.
    k = comparison.k
    if band.high[-1] <= margin:
        k = int((abs(band.mean) + (band.high - band.low) / 2).argmax()) + 1
    question = (
        f"Still open: the difference at k = {k} may be anywhere from {interval(comparison, k)}."
    )
    if comparison.problems_needed is None:
        return f"{question} More problems like these are unlikely to settle it with this margin."
    return (
        f"{question} About {comparison.problems_needed:,} test problems in all would settle it, "
        "if they are like these."
    )


def leads(comparison: Comparison) -> list[str]:
    """Such as "the base is ahead at k = 1 to 10, 14"."""
    return [
        f"the {'base' if role == 'base' else 'trained model'} is ahead at k = "
        + ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in stretches)
        for role, stretches in comparison.ahead.items()
        if stretches
    ]


def lone_sentence(curve: Floats) -> str:
    values = " and ".join(f"pass@{k} is {curve[k - 1]:.3f}" for k in sorted({1, len(curve)}))
    return f"This model's {values}. A verdict needs both a base and a trained model."


def scope(problems: int, k: int, evaluations: Mapping[Side, Evaluation]) -> str:
    conditions = {role: condition(evaluation) for role, evaluation in evaluations.items()}
    if len(set(conditions.values())) == 1:
        under = conditions["base"]
    else:
        under = "; ".join(f"{text} ({role})" for role, text in conditions.items())
    return f"This holds for k up to {k}, on {plural(problems, 'problem')}, with {under}."


def prompt_name(choice: Json) -> str:
    name = choice["prompt"]
    return f"{name} prompt" if name == OWN_PROMPT else f"the prompt {quoted(name)}"


def fair_scope(problems: int, k: int, chosen: Mapping[Side, Json], split: str) -> str:
    under = "; ".join(
        f"{prompt_name(choice)} at temperature {choice['temperature']:g} ({role})"
        for role, choice in chosen.items()
    )
    return (
        f"This holds for k up to {k}, on {plural(problems, 'problem')}, with the settings that "
        f"were best on the {split} split: {under}."
    )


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
