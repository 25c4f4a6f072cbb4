"""What a batch of rollouts says about a run: its figures, and why there may be no reward."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rl.harness import Graded
from rl.training.reward import Term

WINDOW = 10


@dataclass(frozen=True)
class Outcome:
    """What is logged of one sample."""

    graded: Graded
    figures: dict[str, float]

    def row(self) -> dict[str, object]:
        graded = self.graded
        return {
            "problem": graded.problem.text,
            "gold": graded.problem.gold,
            "text": graded.rollout.text,
            "answer": graded.verdict.answer,
            "correct": graded.verdict.correct,
            "reward": self.figures["reward"],
        }


def outcome_of(graded: Graded, terms: Mapping[str, Term]) -> Outcome:
    values = {name: term.value(graded) for name, term in terms.items()}
    weighted = {name: terms[name].weight * value for name, value in values.items()}
    figures = {
        "reward": sum(weighted.values()),
        "accuracy": graded.verdict.correct,
        "shaping": sum(value for name, value in weighted.items() if name != "correct"),
        **{f"rewards/{name}": value for name, value in values.items()},
        "truncated": graded.rollout.finish == "length",
        "unparsed": graded.verdict.answer is None,
        "timeouts": graded.verdict.reason == "timeout",
        "length": graded.rollout.generated_tokens,
        **{key: value for key, value in graded.rollout.notes.items() if key == "calls"},
        # vLLM now and then gives a token no log-probability.
        "surprise": -sum(
            sum(p for p in span.logprobs if not math.isnan(p)) for span in graded.rollout.spans
        ),
    }
    return Outcome(graded, figures)


def batch_figures(samples: Sequence[dict[str, float]], group_size: int) -> dict[str, float]:
    """From each sample's `Outcome.figures`, group after group."""
    means = {key: fmean(sample[key] for sample in samples) for key in samples[0]}
    right = [sample["accuracy"] for sample in samples]
    groups = [right[start : start + group_size] for start in range(0, len(right), group_size)]
    # The mean surprise of the drawn tokens is an unbiased estimate of their entropy.
    means["entropy"] = means.pop("surprise") / means["length"]
    means["all_wrong"] = fmean(not any(group) for group in groups)
    means["all_right"] = fmean(all(group) for group in groups)
    return means


def shaping_displaces_accuracy(rows: Sequence[dict[str, float]]) -> bool:
    """Whether accuracy has halved since the first steps, while the shaping terms have risen."""
    if len(rows) < 2 * WINDOW:
        return False
    early, late = (
        {key: fmean(row[key] for row in window) for key in ("accuracy", "shaping")}
        for window in (rows[:WINDOW], rows[-WINDOW:])
    )
    return late["shaping"] > early["shaping"] and late["accuracy"] < early["accuracy"] / 2 - 0.01


def preview(graded: Graded) -> str:
    verdict = graded.verdict
    read = "no answer" if verdict.answer is None else repr(verdict.answer)
    return (
        f"Prompt:\n{graded.rollout.prompt.text}\n"
        f"Sample: {graded.rollout.text!r}\n"
        f"Verdict: {'right' if verdict.correct else 'wrong'} ({verdict.reason}); "
        f"read {read}, and the gold answer is {graded.problem.gold!r}"
    )


def why_no_reward(rows: Sequence[dict[str, float]], max_tokens: int) -> str:
    truncated, unparsed = (fmean(row[key] for row in rows) for key in ("truncated", "unparsed"))
    if truncated >= 0.5:
        cause = (
            f"{truncated:.0%} of them were truncated at {max_tokens} tokens. "
            "Raise sampling.max_tokens, or set sampling.stop if the model runs on past its answer."
        )
    elif unparsed >= 0.5:
        cause = (
            f"In {unparsed:.0%} of them no answer could be read. "
            "Show the answer's form with examples in prompt.template, or try another prompt.style."
        )
    else:
        cause = (
            "They end and give answers, so the problems are too hard for this model. "
            "Mix in easier ones, raise train.samples, or start from a stronger model."
        )
    taught = (
        "only the other rewards teach" if any(r["shaping"] for r in rows) else "nothing is learned"
    )
    return f"No sample in the first {len(rows)} steps was right, so {taught}. {cause}"
