"""The reward of a graded rollout: correctness and the shaping terms, each under its own name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from statistics import fmean
from typing import Any

from rl.core.plugins import LARGEST_NUMBER, call_plugin, is_number, load_plugin
from rl.core.types import Response, Span, UserError, stable_hash
from rl.rewards import shaping
from rl.rewards.thinking import CLOSING, OPENING, has_closed_thinking
from rl.sampling.harness import Graded
from rl.tasks.scorers import Score, Scorer, score_all
from rl.training.grpo.algorithms import Group
from rl.training.grpo.settings import GrpoSettings

IN_RANGE = f"at most {LARGEST_NUMBER:g} in size"


@dataclass(frozen=True)
class Term:
    weight: float
    value: Callable[[Graded], float] | Scorer  # ours, or a user's function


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
        terms[name] = Term(weight, Scorer.of(name, settings.task.problems("train")))
    return terms


@dataclass(frozen=True)
class Rewarded:
    graded: Graded
    reward: float  # the weighted sum of the terms
    shaping: float  # the part of it that is not for correctness
    # Of each term, before its weight. None where a user's function says that it does not apply.
    values: Mapping[str, float | None]
    # What a user's function returned or logged beside its score, as `function/key`.
    notes: Mapping[str, Any] = field(default_factory=dict)


def _rewarded(graded: Graded, terms: Mapping[str, Term], scores: Mapping[str, Score]) -> Rewarded:
    values: dict[str, float | None] = {}
    notes: dict[str, Any] = {}
    for name, term in terms.items():
        if isinstance(term.value, Scorer):
            values[name] = scores[name].value
            notes |= {f"{name}/{key}": each for key, each in scores[name].notes.items()}
        else:
            values[name] = term.value(graded)
    weighted = {name: terms[name].weight * (value or 0.0) for name, value in values.items()}
    shaped = sum(value for name, value in weighted.items() if name != "correct")
    return Rewarded(graded, sum(weighted.values()), shaped, values, notes)


def _with_unscored_at_the_mean(group: Sequence[Rewarded]) -> list[Rewarded]:
    """As in TRL, a rollout to which no term applies gets no advantage, and moves no baseline."""
    is_scored = [any(value is not None for value in each.values.values()) for each in group]
    rewards = [each.reward for each in compress(group, is_scored)]
    mean = fmean(rewards) if rewards else 0.0
    return [
        each if scored else replace(each, reward=mean, shaping=mean)
        for each, scored in zip(group, is_scored, strict=True)
    ]


def _with_cut_off_at_the_bottom(group: Sequence[Graded]) -> Sequence[Graded]:
    """A cut-off response scores 0 unseen. Where a grader gives -1, it would pay to never finish."""
    lowest = min(each.verdict.score for each in group)
    if lowest >= 0:
        return group
    return [
        replace(each, verdict=replace(each.verdict, score=lowest))
        if each.verdict.reason in ("truncated", "unclosed_thinking")
        else each
        for each in group
    ]


def reward_groups(
    groups: Sequence[Sequence[Graded]], terms: Mapping[str, Term], trainer_state: Any
) -> list[list[Rewarded]]:
    """Rewards each rollout of each group. The user's functions are given them all together."""
    scorers = {name: term.value for name, term in terms.items() if isinstance(term.value, Scorer)}
    responses = []
    for graded in chain.from_iterable(groups) if scorers else ():
        rollout = graded.rollout
        responses.append(Response(graded.problem, graded.response, rollout.text, rollout.tokens))
    scores = list(map(iter, score_all(list(scorers.values()), responses, trainer_state)))
    rewarded = []
    for group in groups:
        own = [
            _rewarded(graded, terms, dict(zip(scorers, map(next, scores), strict=True)))
            for graded in _with_cut_off_at_the_bottom(group)
        ]
        rewarded.append(_with_unscored_at_the_mean(own))
    return rewarded
