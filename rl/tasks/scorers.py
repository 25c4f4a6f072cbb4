"""Scores responses with a user's reward or grader, whichever form it has."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from rl.core.calls import Arguments, Caller, awaited
from rl.core.console import plural
from rl.core.plugins import LARGEST_NUMBER, is_number, load_plugin, on_response
from rl.core.types import Problem, Response, UserError
from rl.rewards import Verdict, accuracy_reward, format_reward
from rl.tasks.cells import columns_of, plain_copy
from rl.tasks.forms import (
    GOLD_NAMES,
    TRL_BATCHES,
    TRL_EXTRAS,
    VERL_NAMES,
    Form,
    form_of,
    trl_keywords,
    verl_keywords,
)

LONGEST_SHOWN = 200  # characters of a result


@dataclass(frozen=True)
class Score:
    value: float | None  # None is TRL's way to say that the function does not apply
    notes: Mapping[str, Any] = field(default_factory=dict)  # a dict's other keys, or what it logged
    verdict: Verdict | None = None  # if that is what it returned

    def as_verdict(self, response: str) -> Verdict:
        """1 or more is correct, unless the function says so itself, in verl's key `acc`."""
        if self.verdict:
            return self.verdict
        if self.value is None:
            return Verdict(False, 0.0, response.strip(), "unclear")
        accuracy = self.notes.get("acc")
        correct = (
            float(accuracy if accuracy is not None and is_number(accuracy) else self.value) >= 1
        )
        answer = str(self.notes.get("pred", response)).strip()
        return Verdict(correct, self.value, answer, "match" if correct else "mismatch")


@dataclass(frozen=True)
class Scorer:
    name: str
    form: Form
    columns: Sequence[str]  # of all problems, so that each batch has the same keywords
    caller: Caller

    @classmethod
    def of(cls, spec: str, problems: Sequence[Problem]) -> Self:
        """Refuses a function whose form is unclear, or that needs a column the problems lack."""
        form = form_of(spec)
        found = {str(name): None for problem in problems for name in columns_of(problem)}
        given = (*TRL_BATCHES, *TRL_EXTRAS) if form.style == "trl" else (*VERL_NAMES, form.response)
        has_gold = any(problem.gold for problem in problems)
        for name in form.required:
            if name not in (*found, *given) and not (has_gold and name in GOLD_NAMES):
                raise UserError(
                    f"{spec} needs the column {name}, and the problems have only "
                    f"{', '.join(found)}. Add that column, or rename the parameter."
                )
            if name not in given:
                found[name] = None
        return cls(spec, form, list(found), Caller(spec, load_plugin(spec)))

    def _on(self, responses: Sequence[Response]) -> str:
        if self.form.style == "trl":
            return f"a batch of {plural(len(responses), 'completion')}"
        return on_response(responses[0].problem, responses[0].text)

    def _batches(self, responses: Sequence[Response]) -> list[Sequence[Response]]:
        """Returns the responses of each call. TRL's form takes them all at once."""
        if self.form.style == "trl" and responses:
            return [responses]
        return [[response] for response in responses]

    def _arguments(
        self, batch: Sequence[Response], notes: Sequence[dict[str, Any]], trainer_state: Any
    ) -> Arguments:
        if self.form.style == "ours":
            problem = batch[0].problem
            if problem.columns:
                problem = replace(problem, columns=plain_copy(problem.columns))
            return Arguments(self._on(batch), (batch[0].text, problem), {})
        if self.form.style == "verl":
            keywords = verl_keywords(self.form, batch[0])
        else:
            function = self.caller.function
            if getattr(function, "func", function) in (accuracy_reward, format_reward):
                # They need to see any thinking that the prompt has opened.
                batch = [replace(each, completion=each.text) for each in batch]
            keywords = trl_keywords(batch, self.columns, notes) | {"trainer_state": trainer_state}
        return Arguments(self._on(batch), (), self.form.accepted(keywords))

    def _score(self, result: Any, response: Response, notes: Mapping[str, Any]) -> Score:
        if isinstance(result, Verdict):
            return Score(result.score, verdict=result)
        value = result
        if isinstance(result, Mapping) and "score" in result:
            value = result["score"]
            notes = {key: each for key, each in result.items() if key != "score"}
        if is_number(value):
            return Score(float(value), notes)
        if self.form.style == "trl" and (value is None or _is_nan(value)):
            return Score(None, notes)
        raise UserError(
            f"{self.name} returned {repr(result)[:LONGEST_SHOWN]} for "
            f"{on_response(response.problem, response.text)}. Return a finite number, at most "
            f"{LARGEST_NUMBER:g} in size, or a dict with one as its score."
        )

    def _scores(
        self, result: Any, batch: Sequence[Response], notes: Sequence[dict[str, Any]]
    ) -> list[Score]:
        results = [result]
        if self.form.style == "trl":
            result = result.tolist() if hasattr(result, "tolist") else result
            is_list = isinstance(result, Iterable) and not isinstance(result, str | Mapping)
            results = list(result) if is_list else []
        if len(results) != len(batch):
            raise UserError(
                f"{self.name} returned {repr(result)[:LONGEST_SHOWN]} for {self._on(batch)}. "
                "Return a list with a number or None for each."
            )
        return list(map(self._score, results, batch, notes))


def _is_nan(value: Any) -> bool:
    return hasattr(value, "__float__") and not getattr(value, "ndim", 0) and bool(value != value)


def score_all(
    scorers: Sequence[Scorer], responses: Sequence[Response], trainer_state: Any = None
) -> list[list[Score]]:
    """Returns each scorer's score of each response. All `async` calls run side by side."""
    begun = []  # each call's name, description and result
    calls = []  # each call's scorer by position, its responses, and their notes
    for at, scorer in enumerate(scorers):
        batches = scorer._batches(responses)
        notes: list[list[dict[str, Any]]] = [[{} for _ in batch] for batch in batches]
        arguments = [
            partial(scorer._arguments, batch, own, trainer_state)
            for batch, own in zip(batches, notes, strict=True)
        ]
        results = scorer.caller.call_all(arguments)
        for batch, own, result in zip(batches, notes, results, strict=True):
            begun.append((scorer.name, scorer._on(batch), result))
            calls.append((at, batch, own))
    scores: list[list[Score]] = [[] for _ in scorers]
    for (at, batch, own), result in zip(calls, awaited(begun), strict=True):
        scores[at] += scorers[at]._scores(result, batch, own)
    return scores
