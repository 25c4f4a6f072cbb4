"""The table of evidence: what is measured beside the samples, to help explain a verdict.

Each piece of evidence is a folder whose extension adds a row to `EVIDENCE`. The evaluator loops
over the rows, and knows none of them by name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rl.core.store.layout import EvalFolder
from rl.evaluation.settings import EvaluationSettings
from rl.evaluation.spec import EvalSpec
from rl.sampling.backends.checkpoints import vocabulary

# Draws what an evaluation lacks, or copies an equal one.
Finish = Callable[[EvalSpec], None]
PAIR_NEEDS = "single samples, and a base of its own with no eval.against"


@dataclass(frozen=True)
class Evidence:
    """One piece of evidence. Its measuring functions skip the work that is already stored."""

    keys: tuple[str, ...]
    """The recipe keys or sections that it adds. None of them changes a model or its samples."""
    is_asked: Callable[[EvaluationSettings], bool] = lambda _: True
    of_base: Callable[[EvalSpec, EvaluationSettings, Finish], None] | None = None
    """Measures a finished base, by making further evaluations beside it."""
    of_trained: Callable[[EvalSpec, EvaluationSettings], None] | None = None
    """Measures a finished trained model on its own."""
    of_pair: Callable[[EvalSpec, EvalSpec, EvaluationSettings], None] | None = None
    """Measures a base and a trained model that drew single samples under the same settings."""
    needs_one_tokenizer: bool = False
    """Whether `of_pair` scores the tokens of one model under the other."""
    files: tuple[str, ...] = ()
    """What it leaves in the trained model's evaluation. They hold for those samples and grades."""
    on_in_compare: tuple[str, ...] = ()
    """The keys that `rlvr compare` turns on, unless the user has set them."""
    check: Callable[[EvaluationSettings], None] = lambda _: None
    """Raises a `UserError` for settings that cannot work, before anything is sampled."""
    count_evaluations: Callable[[EvaluationSettings], int] = lambda _: 0
    """Returns how many whole evaluations it adds, for the doctor's estimates."""

    def paths(self, folder: EvalFolder) -> list[Path]:
        return [folder.root / name for name in self.files]

    def why_ruled_out(self, base: EvalSpec, trained: EvalSpec) -> str | None:
        """Returns why two models from elsewhere cannot give this evidence of a pair, if so."""
        if not (base.can_score and trained.can_score):
            return "a server or a latent model gives no probabilities of tokens"
        if self.needs_one_tokenizer and vocabulary(base.model) != vocabulary(trained.model):
            return "the two models have different tokenizers"
        return None


EVIDENCE: dict[str, Evidence] = {}  # by the name that a report gives it


def asked_for(settings: EvaluationSettings) -> dict[str, Evidence]:
    return {name: each for name, each in EVIDENCE.items() if each.is_asked(settings)}


def can_measure_pair(settings: EvaluationSettings) -> bool:
    """Returns whether the run has what `PAIR_NEEDS` says, without which no `of_pair` is called."""
    return settings.strategy.is_plain and not settings.eval.against


def evidence_files(folder: EvalFolder) -> list[Path]:
    """Lists all that evidence may have left in an evaluation's folder."""
    files = []
    for evidence in EVIDENCE.values():
        files.extend(evidence.paths(folder))
    return files
