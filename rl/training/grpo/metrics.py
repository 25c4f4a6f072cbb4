"""GRPO's metrics of each step's rollouts, and the warnings that they call for."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from rl.core.console import say, warn
from rl.core.plugins import is_number
from rl.core.ranks import gather
from rl.core.store.checkpoints import STOPPED
from rl.core.store.files import Json, append_rows
from rl.sampling.harness import Graded
from rl.training.grpo.extra_metrics import EXTRA_METRICS
from rl.training.grpo.reward import Rewarded
from rl.training.grpo.rollouts import Rollouts
from rl.training.grpo.stopping import has_lost_gradient
from rl.training.metrics import MetricsLogger
from rl.verdict.alerts import Monitor

STEPS_BEFORE_DIAGNOSIS = 3
LOGGED_ROLLOUTS = 16  # of each step, in rollouts.jsonl
FROM_LOG = {  # our names for metrics in the trainer's log
    "kl": "kl",
    "reset": "reset",
    "clipped": "clip_ratio/region_mean",
    "logprob_gap": "sampling/sampling_logp_difference/mean",
}
RATE = "pass_rate/"  # and a level of the curriculum


def _sample_metrics(sample: Rewarded) -> dict[str, float]:
    rollout, verdict = sample.graded.rollout, sample.graded.verdict
    terms: dict[str, Any] = {**sample.values, **sample.notes}
    return {
        "reward": sample.reward,
        "accuracy": verdict.correct,
        "shaping": sample.shaping,
        **{f"rewards/{name}": float(value) for name, value in terms.items() if is_number(value)},
        "truncated": rollout.finish == "length",
        "unparsed": verdict.answer is None,
        "timeouts": verdict.reason == "timeout",
        "length": rollout.generated_tokens,
        **{key: value for key, value in rollout.notes.items() if key == "calls"},
        # vLLM now and then gives a token no log-probability.
        "surprise": -sum(sum(p for p in s.logprobs if not math.isnan(p)) for s in rollout.spans),
    }


def _stored(sample: Rewarded, has_answers: bool) -> Json:
    """Returns a sample's row in rollouts.jsonl and in wandb's table."""
    problem, verdict = sample.graded.problem, sample.graded.verdict
    row: Json = {
        "problem": problem.text,
        "gold": problem.gold,
        "text": sample.graded.rollout.text,
        "answer": verdict.answer,
        "correct": verdict.correct,
        "reward": sample.reward,
        **{f"rewards/{name}": value for name, value in sample.values.items()},
    }
    if not has_answers:
        del row["gold"], row["correct"]
    return row


def batch_metrics(samples: Sequence[dict[str, float]], group_size: int) -> dict[str, float]:
    """From each sample's metrics, group after group."""
    keys = dict.fromkeys(key for sample in samples for key in sample)  # a term may skip a sample
    means = {key: fmean(sample[key] for sample in samples if key in sample) for key in keys}
    groups = [samples[start : start + group_size] for start in range(0, len(samples), group_size)]
    correct = [[sample["accuracy"] for sample in group] for group in groups]
    rewards = [[sample["reward"] for sample in group] for group in groups]
    means["reward_std"] = fmean(np.std(group) for group in rewards)
    means["equal_rewards"] = fmean(min(group) == max(group) for group in rewards)
    means["max_length"] = max(sample["length"] for sample in samples)
    # The mean surprise of the drawn tokens is an unbiased estimate of their entropy.
    means["entropy"] = means.pop("surprise") / means["length"]
    means["all_wrong"] = fmean(not any(group) for group in correct)
    means["all_right"] = fmean(all(group) for group in correct)
    return means


def preview(graded: Graded) -> str:
    verdict = graded.verdict
    read = "no answer" if verdict.answer is None else repr(verdict.answer)
    gold = f", and the gold answer is {graded.problem.gold!r}" if graded.problem.gold else ""
    return (
        f"Prompt:\n{graded.rollout.prompt.text}\n"
        f"Sample: {graded.rollout.text!r}\n"
        f"Graded: {'right' if verdict.correct else 'wrong'} ({verdict.reason}); "
        f"read {read}{gold}"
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
    is_shaped = any(row["shaping"] for row in rows)
    effect = "only the other rewards train it" if is_shaped else "nothing is learned"
    return f"No sample in the first {len(rows)} steps was right, so {effect}. {cause}"


@dataclass
class GrpoLogger(MetricsLogger):
    rollouts: Rollouts
    computed: Callable[[], int] | None  # the tokens through the model, if it is on the tree
    monitor: Monitor = field(init=False)

    @cached_property
    def has_answers(self) -> bool:
        """Without answers or a grader, no sample is right or wrong."""
        return not self.rollouts.settings.task.lacks_answers("train")

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        super().on_train_begin(args, state, control)
        train = self.rollouts.settings.train
        self.monitor = Monitor(is_control=bool(train.method.spurious_reward))
        for row in self.rows:  # their alerts were raised before the resume
            self.monitor.add(row)
        was_stopped = bool(self.rows and self.rows[-1].get(STOPPED))
        self.has_stopped = was_stopped and train.stop_without_gradient
        sampled = max((row.get("sampled", 0) for row in state.log_history), default=0)
        self.rollouts.drawn = sampled // train.samples
        if curriculum := self.rollouts.curriculum:
            for row in state.log_history:
                rates = {level: row.get(RATE + level) for level in curriculum.rates}
                curriculum.rates |= {
                    level: rate for level, rate in rates.items() if rate is not None
                }

    def progress(self) -> str:
        row = self.rows[-1]
        accuracy = f"accuracy {self.recent('accuracy'):.1%}, " if self.has_answers else ""
        return (
            f"reward {self.recent('reward'):.3f}, {accuracy}length {row['length']:.0f}, "
            f"truncated {row['truncated']:.0%}, entropy {row['entropy']:.2f}"
        )

    def should_stop(self, row: Json) -> bool:
        train = self.rollouts.settings.train
        is_last = row["step"] >= train.most_steps or self.rollouts.has_spent_budget
        if is_last or not train.is_due(row["step"], 1):
            return False
        return has_lost_gradient(train, [*self.rows, row][:: train.updates])

    def record_samples(self, step: int) -> None:
        """Keep some of the step's samples, evenly spaced, as neighbours share a problem."""
        samples, train = self.samples(), self.rollouts.settings.train
        if samples and train.is_due(step, 1):
            kept = samples[:: math.ceil(len(samples) / LOGGED_ROLLOUTS)]
            append_rows(self.run.rollouts, ({"step": step, **each} for each in kept))

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        super().on_step_begin(args, state, control)
        self.computed_before = self.computed() if self.computed else 0
        self.rollouts.seconds = dict.fromkeys(self.rollouts.seconds, 0.0)

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.update_started = time.perf_counter()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.update_ended = time.perf_counter()

    def _seconds_by_phase(self) -> dict[str, float]:
        seconds = dict(self.rollouts.seconds)
        seconds["gradient"] = self.update_started - self.started - sum(seconds.values())
        seconds["update"] = self.update_ended - self.update_started
        return {f"seconds/{phase}": value for phase, value in seconds.items()}

    def metrics(self, logged: Json) -> Mapping[str, float]:
        group_size = self.rollouts.settings.train.samples
        logged["sampled"] = self.rollouts.drawn * group_size
        curriculum = self.rollouts.curriculum
        rates = {RATE + level: p for level, p in curriculum.rates.items()} if curriculum else {}
        logged |= rates
        additions = self.rollouts.additions
        kl = {"forward_kl": sum(gather(additions.measured_kl))} if additions.forward_kl else {}
        own = list(map(_sample_metrics, self.rollouts.latest))
        means = batch_metrics([each for of_rank in gather(own) for each in of_rank], group_size)
        if not self.has_answers:
            del means["accuracy"], means["all_wrong"], means["all_right"]
        return {
            **means,
            **self._extra_metrics(),
            "tokens_saved": self._tokens_saved(),
            "sampled": logged["sampled"],
            **rates,
            **kl,
            **self._seconds_by_phase(),
            **super().metrics(logged),
            **{key: logged[name] for key, name in FROM_LOG.items() if logged.get(name) is not None},
        }

    def samples(self) -> Sequence[Json]:
        return [_stored(each, self.has_answers) for each in self.rollouts.latest]

    def diagnose(self) -> None:
        recipe, has_answers = self.rollouts.settings, self.has_answers
        if has_answers and self.rows[-1]["step"] == 1 and self.rollouts.latest:
            say(preview(self.rollouts.latest[0].graded))
        at_diagnosis = self.rows[-1]["step"] == min(STEPS_BEFORE_DIAGNOSIS, recipe.train.most_steps)
        if has_answers and at_diagnosis and not any(row["accuracy"] for row in self.rows):
            warn(why_no_reward(self.rows, recipe.sampling.max_tokens))
        for alert in self.monitor.add(self.rows[-1]):
            warn(str(alert))
            self.tracker.alert(self.run, alert.title, str(alert))
        if STOPPED in self.rows[-1]:
            say(
                "The model is saved as it stands. To train on all the same, run again with "
                "train.stop_without_gradient=false."
            )

    def _extra_metrics(self) -> dict[str, float]:
        graded = [each.graded for each in self.rollouts.latest]
        metrics: dict[str, float] = {}
        for measure in EXTRA_METRICS:
            metrics.update(measure(graded))
        return metrics

    def _tokens_saved(self) -> float:
        """Stock code puts every row through the model twice: to sample it and to train on it."""
        if not self.computed:
            return 0.0
        rollouts = [each.graded.rollout for each in self.rollouts.latest]
        stock = 2 * sum(rollout.prompt.length + len(rollout.tokens) - 1 for rollout in rollouts)
        ours, theirs = zip(*gather((self.computed() - self.computed_before, stock)), strict=True)
        return 1 - sum(ours) / sum(theirs)
