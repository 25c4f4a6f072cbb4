"""The reward of a graded rollout: correctness and the shaping terms, each under its own name."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from rl.core.plugins import LARGEST_NUMBER, call_plugin, is_number, load_plugin, on_response
from rl.core.types import Problem, Span, UserError, stable_hash
from rl.rewards import shaping
from rl.rewards.thinking import CLOSING, OPENING, has_closed_thinking
from rl.sampling.harness import Graded
from rl.training.grpo.algorithms import Group
from rl.training.grpo.settings import GrpoSettings

IN_RANGE = f"at most {LARGEST_NUMBER:g} in size"


@dataclass(frozen=True)
class Term:
    weight: float
    value: Callable[[Graded], float]


@dataclass(frozen=True)
class AddedTerm:
    """A term that a method adds. Its weight is a key that the method adds to `reward`."""

    value: Callable[[Graded], float]
    check: Callable[[GrpoSettings], None]  # refuses a run that weighs the term and cannot use it


ADDED_TERMS: dict[str, AddedTerm] = {}  # by the key of its weight


def _asks_for_thinking(prompt: Span) -> bool:
    """Return whether the prompt names a think tag, other than in the assistant's earlier turns."""
    text = prompt.text
    for message in prompt.chat[:-1]:
        if message["role"] == "assistant":
            text = text.replace(message["content"], "", 1)
    return bool(OPENING.search(text))


def _well_formed(graded: Graded) -> float:
    """Score the form that the prompt asks for: with a think block, with none, or either way."""
    rollout, prompt = graded.rollout, graded.rollout.prompt
    has_answered = rollout.finish == "stop" and graded.verdict.answer is not None
    if has_closed_thinking(prompt.text, prompt.opening):
        thinks = OPENING.search(rollout.text) or CLOSING.search(rollout.text)
        return float(has_answered and not thinks)
    if _asks_for_thinking(prompt):
        return float(shaping.thinks_then_answers(graded.response))
    return float(has_answered)


def _coin(graded: Graded) -> float:
    """From the sample's stream and not its text, which the model could learn to repeat."""
    return float(stable_hash("coin", graded.seed) % 2)


def _custom_reward(name: str, function: Callable[[str, Problem], object], graded: Graded) -> float:
    on = on_response(graded.problem, graded.response)
    value = call_plugin(name, function, graded.response, graded.problem, on=on)
    if not is_number(value):
        raise UserError(
            f"The reward {name} returned {value!r} for {on}. Return a finite number, {IN_RANGE}."
        )
    return float(value)


def custom_advantages(name: str, group: Group) -> list[float]:
    """Centred here, where TRL would do it in silence."""
    given = list(group.rewards), list(group.correct)
    values = call_plugin(name, load_plugin(name), *given, on=f"the rewards {given[0]}")
    listed = list(values) if isinstance(values, Iterable) else []
    if len(listed) != len(group.rewards) or not all(map(is_number, listed)):
        raise UserError(
            f"{name} returned {values!r}. Return one finite number for each reward, {IN_RANGE}."
        )
    mean = fmean(map(float, listed))
    return [float(value) - mean for value in listed]


def reward_terms(settings: GrpoSettings) -> dict[str, Term]:
    weights, method, limit = settings.reward, settings.train.method, settings.sampling.max_tokens
    buffer = weights.overlong_buffer * limit
    built_in: dict[str, Callable[[Graded], float]] = {
        "correct": lambda graded: graded.verdict.score,
        "format": _well_formed,
        "length": lambda graded: -graded.rollout.generated_tokens / limit,
        **{name: term.value for name, term in ADDED_TERMS.items()},
        "overlong": lambda g: shaping.overlong_penalty(g.rollout.generated_tokens, limit, buffer),
        "repetition": lambda graded: shaping.repetition_penalty(graded.rollout.text),
        "language": lambda g: shaping.language_consistency(g.rollout.text, g.problem.question),
    }
    if control := method.spurious_reward:
        return {control: Term(1.0, {"random": _coin, "format": _well_formed}[control])}
    chosen = {"overlong": method.overlong} | weights.model_dump(exclude_none=True)
    terms = {name: Term(chosen[name], value) for name, value in built_in.items() if chosen[name]}
    for name, weight in weights.custom.items():
        terms[name] = Term(weight, partial(_custom_reward, name, load_plugin(name)))
    return terms


@dataclass(frozen=True)
class Rewarded:
    graded: Graded
    reward: float  # the weighted sum of the terms
    shaping: float  # the part of it that is not for correctness
    values: Mapping[str, float]  # of each term, before its weight


def reward(graded: Graded, terms: Mapping[str, Term]) -> Rewarded:
    values = {name: term.value(graded) for name, term in terms.items()}
    weighted = {name: terms[name].weight * value for name, value in values.items()}
    shaped = sum(value for name, value in weighted.items() if name != "correct")
    return Rewarded(graded, sum(weighted.values()), shaped, values)
