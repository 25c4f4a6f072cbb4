"""Divergence: a few of the trained model's samples, scored token by token under both models."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rl.core.console import progress, warn
from rl.core.ranks import distributed_map, on_first_rank
from rl.core.store.files import Json, append_rows, drop_torn_line, read_rows
from rl.core.store.samples import SampleIndex, SampleRow
from rl.core.types import Problem, ScoreRequest, Tokens
from rl.evaluation.spec import EvalSpec
from rl.evidence.likelihood.rows import DIVERGENCE, DivergenceRow, Mark
from rl.sampling.backends.text import vocabulary_hash

if TYPE_CHECKING:
    from rl.sampling.backends.local import LocalSampler

SAMPLES_MEASURED = 4  # a problem's first ones, which are a fair draw
SHOWN_OF_A_KIND = 2  # the page shows this many right samples, and as many wrong ones
PARTING = math.log(2)  # the models part at a token that training made this much likelier
MOST_RANKED = 8  # in a sample. A rank needs all the logits, and may take a pass of its own
MOST_MARKED = 100
PROBLEMS_IN_BATCH = 16

Scores = dict[Tokens, tuple[float, ...]]  # each response's log-probabilities


@dataclass(frozen=True)
class _Chosen:
    """The trained model's samples of one problem that both models score."""

    problem: Problem
    measured: list[Tokens]
    shown: dict[str, Tokens]  # by text

    @property
    def responses(self) -> list[Tokens]:
        return list(dict.fromkeys([*self.measured, *self.shown.values()]))


@dataclass(frozen=True)
class _Parting:
    at: int
    log_ratio: float
    probability: float  # under the base
    rank: int | None


def _choose(problem: Problem, rows: Sequence[SampleRow]) -> _Chosen:
    shown: dict[str, Tokens] = {}
    room = [SHOWN_OF_A_KIND, SHOWN_OF_A_KIND]
    for row in rows:
        if room[row.correct] and row.text not in shown:
            room[row.correct] -= 1
            shown[row.text] = row.token_ids
    return _Chosen(problem, [row.token_ids for row in rows[:SAMPLES_MEASURED]], shown)


def _score(
    sampler: "LocalSampler", prompts: list[Tokens], batch: Sequence[_Chosen], temperature: float
) -> list[Scores]:
    asked = [
        ScoreRequest(prompt, tokens, temperature)
        for prompt, chosen in zip(prompts, batch, strict=True)
        for tokens in chosen.responses
    ]
    replies = iter(sampler.score(asked))
    return [{tokens: next(replies) for tokens in chosen.responses} for chosen in batch]


def _under_trained(
    trained: EvalSpec, batches: Sequence[list[_Chosen]], temperature: float
) -> tuple[list[list[Scores]], int]:
    """With a hash of its vocabulary. The model is let go on return, before the base is loaded."""
    sampler = trained.backend.local(trained.model)
    harness = trained.harness(sampler)

    def score(batch: list[_Chosen]) -> list[Scores]:
        return _score(
            sampler, [harness.prompt(c.problem).tokens for c in batch], batch, temperature
        )

    scores: list[list[Scores]] = []
    with progress("Scoring divergence", "problems", 0, sum(map(len, batches))) as show:
        for found in distributed_map(score, batches):
            scores.append(found)
            show(sum(map(len, scores)), "under the trained model")
    return scores, vocabulary_hash(sampler.codec.tokenizer)


def _parting_places(trained: Sequence[float], base: Sequence[float]) -> list[int]:
    return [at for at in range(len(base)) if trained[at] - base[at] >= PARTING]


def _to_rank(places: list[int]) -> list[int]:
    """Evenly spread, since the widest partings would overstate the ranks."""
    return places[:: math.ceil(len(places) / MOST_RANKED) or 1]


def _ranks(sampler: "LocalSampler", paths: Sequence[Tokens]) -> dict[Tokens, int]:
    """The rank of each path's last token, where 1 is the likeliest."""
    ranks = {}
    for indices, logits in sampler.next_logits([path[:-1] for path in paths]):
        for at, row in zip(indices, logits, strict=True):
            ranks[paths[at]] = 1 + int((row > row[paths[at][-1]]).sum())
    return ranks


def _marks(
    sampler: "LocalSampler", text: str, tokens: Tokens, partings: list[_Parting]
) -> Iterator[Mark]:
    """Where each token is in `text`. One that ended the response is an empty mark at its end."""
    widest = sorted(partings, key=lambda each: -each.log_ratio)[:MOST_MARKED]
    reached = 0
    for each in sorted(widest, key=lambda each: each.at):
        head = sampler.codec.decode(tokens[: each.at])
        # Half a character decodes as a replacement character.
        start = min(len(head if text.startswith(head) else head.rstrip("\ufffd")), len(text))
        end = min(len(sampler.codec.decode(tokens[: each.at + 1])), len(text))
        if reached <= start and (start < end or start == len(text)):  # tokens may share a character
            yield start, end, each.probability, each.rank
            reached = max(end, start + 1)


def _rows(
    sampler: "LocalSampler",
    prompts: list[Tokens],
    batch: Sequence[_Chosen],
    trained_scores: list[Scores],
    temperature: float,
) -> Iterator[DivergenceRow]:
    base_scores = _score(sampler, prompts, batch, temperature)
    problems = list(zip(prompts, batch, trained_scores, base_scores, strict=True))
    paths = {
        prompt + tokens[: at + 1]
        for prompt, _, trained, base in problems
        for tokens in base
        for at in _to_rank(_parting_places(trained[tokens], base[tokens]))
    }
    ranks = _ranks(sampler, sorted(paths))
    for prompt, chosen, trained, base in problems:
        partings = {}
        for tokens, before in base.items():
            after = trained[tokens]
            places = _parting_places(after, before)
            rank = {at: ranks[prompt + tokens[: at + 1]] for at in _to_rank(places)}
            partings[tokens] = [
                _Parting(
                    at, after[at] - before[at], float(f"{math.exp(before[at]):.3g}"), rank.get(at)
                )
                for at in places
            ]
        measured = [each for tokens in chosen.measured for each in partings[tokens]]
        shown = {}
        for text, tokens in chosen.shown.items():
            shown[text] = list(_marks(sampler, text, tokens, partings[tokens]))
        yield DivergenceRow(
            problem_id=chosen.problem.id,
            temperature=temperature,
            log_ratios=[round(sum(trained[y]) - sum(base[y]), 5) for y in chosen.measured],
            tokens=sum(map(len, chosen.measured)),
            parting=len(measured),
            ranked=[(each.probability, each.rank) for each in measured if each.rank],
            shown=shown,
        )


@on_first_rank
def _problems_left(trained: EvalSpec, path: Path) -> list[str]:
    drop_torn_line(path)
    if any(row["samples"] != trained.samples for row in read_rows(path)):
        path.unlink()  # the evaluation was topped up
    done = {row["problem_id"] for row in read_rows(path)}
    planned = (row["problem_id"] for row in read_rows(trained.folder.problems))
    return [id_ for id_ in planned if id_ not in done]


def measure_divergence(base: EvalSpec, trained: EvalSpec) -> None:
    """The rows are stored with the trained model's evaluation."""
    if not (base.can_score and trained.can_score):
        return warn("eval.divergence is left out: it needs the weights of two language models.")
    path = DIVERGENCE.path(trained.folder)
    if not (left := _problems_left(trained, path)):
        return None
    problems, samples = {p.id: p for p in trained.problems}, SampleIndex(trained.folder.samples)
    chosen = [_choose(problems[id_], samples.rows(id_)) for id_ in left]
    batches = [chosen[at : at + PROBLEMS_IN_BATCH] for at in range(0, len(left), PROBLEMS_IN_BATCH)]
    temperature = trained.decoding.temperature or 1.0
    scores, vocabulary = _under_trained(trained, batches, temperature)
    sampler = base.backend.local(base.model)
    harness = base.harness(sampler)
    if vocabulary_hash(sampler.codec.tokenizer) != vocabulary:
        return warn("eval.divergence is left out: the two models have different vocabularies.")

    def score(number: int) -> list[Json]:
        prompts = [harness.prompt(each.problem).tokens for each in batches[number]]
        rows = _rows(sampler, prompts, batches[number], scores[number], temperature)
        return [asdict(replace(row, samples=trained.samples)) for row in rows]

    done = 0
    with progress("Scoring divergence", "problems", done, len(left)) as show:
        for rows in distributed_map(score, range(len(batches))):
            on_first_rank(append_rows)(path, rows)
            done += len(rows)
            show(done, "under the base")
    return None
