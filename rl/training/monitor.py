"""GRPO's journal: the figures of each step's rollouts, and the warnings that they call for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rl.console import warn
from rl.ranks import gather
from rl.runs.files import Json
from rl.training.journal import MetricsLogger
from rl.training.rollouts import Rollouts
from rl.training.signals import batch_figures, shaping_displaces_accuracy, why_no_reward
from rl.training.trainer import CLIPPED, LOGPROB_GAP

STEPS_BEFORE_DIAGNOSIS = 3
FROM_LOG = {"kl": "kl", "reset": "reset", "clipped": CLIPPED, "logprob_gap": LOGPROB_GAP}


@dataclass
class GrpoLogger(MetricsLogger):
    rollouts: Rollouts
    computed: Callable[[], int] | None  # the tokens through the model, if it is on the tree
    warned_of_shaping: bool = False
    headline = "reward"

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        sampled = max((row.get("sampled", 0) for row in state.log_history), default=0)
        self.rollouts.drawn = sampled // self.rollouts.recipe.train.samples

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        super().on_step_begin(args, state, control)
        self.computed_before = self.computed() if self.computed else 0

    def figures(self, logged: Json) -> Mapping[str, float]:
        group_size = self.rollouts.recipe.train.samples
        logged["sampled"] = self.rollouts.drawn * group_size
        own = [outcome.figures for outcome in self.rollouts.latest]
        return {
            **batch_figures([each for of_rank in gather(own) for each in of_rank], group_size),
            "tokens_saved": self._tokens_saved(),
            "sampled": logged["sampled"],
            **super().figures(logged),
            **{key: logged[name] for key, name in FROM_LOG.items() if logged.get(name) is not None},
        }

    def samples(self) -> Sequence[Json]:
        return [outcome.row() for outcome in self.rollouts.latest]

    def diagnose(self) -> None:
        recipe = self.rollouts.recipe
        at_diagnosis = self.rows[-1]["step"] == min(STEPS_BEFORE_DIAGNOSIS, recipe.train.most_steps)
        if at_diagnosis and not any(row["accuracy"] for row in self.rows):
            warn(why_no_reward(self.rows, recipe.sampling.max_tokens))
        is_control = recipe.train.method.spurious_reward
        if not (self.warned_of_shaping or is_control) and shaping_displaces_accuracy(self.rows):
            self.warned_of_shaping = True
            warn("The shaping rewards are rising while accuracy has halved. Lower their weights.")

    def _tokens_saved(self) -> float:
        """Stock code puts every row through the model twice: to sample it and to train on it."""
        if not self.computed:
            return 0.0
        rollouts = [outcome.graded.rollout for outcome in self.rollouts.latest]
        stock = 2 * sum(rollout.prompt.length + len(rollout.tokens) - 1 for rollout in rollouts)
        ours, theirs = zip(*gather((self.computed() - self.computed_before, stock)), strict=True)
        return 1 - sum(ours) / sum(theirs)
