"""One evaluation: a model, the problems, and how its samples are drawn and graded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from rl.core.plugins import code_digests
from rl.core.ranks import on_first_rank
from rl.core.settings import NEW
from rl.core.store.digests import base_digest, weights_digest
from rl.core.store.files import Json, read_rows
from rl.core.store.layout import EvalFolder, RunFolder, reward_model_folder
from rl.core.store.records import stored_record
from rl.core.types import Decoding, Problem, Sampler, Split, UserError, stable_hash
from rl.evaluation.prompt_library import SHOTS
from rl.evaluation.settings import Eval, EvaluationSettings
from rl.sampling.backends.choose import Backend
from rl.sampling.backends.model_types import is_language_model
from rl.sampling.harness import Harness, make_harness
from rl.sampling.prompts import choose_format, shot_problems
from rl.sampling.response_format import ResponseFormat
from rl.sampling.settings.prompt import Prompt, Sampling
from rl.sampling.settings.strategy import Strategy
from rl.tasks.base import BaseTask

LENT_SHARE = 0.2


def problems_of(task: BaseTask, split: Split) -> Sequence[Problem]:
    problems = task.problems(split)
    if not problems:
        raise UserError(
            f"No problem of the task falls in the {split} split. "
            f"Add problems, or name a source for it in task.{split}."
        )
    return problems


def whole_test_set(settings: EvaluationSettings) -> Sequence[Problem]:
    """Returns all problems of the test source, but for the prompt's examples.

    Where nothing is trained, a file needs no splitting.
    """
    shown = {problem.text for problem in shot_problems(settings)}
    everything = settings.task.source("test").everything
    problems = [problem for problem in everything if problem.text not in shown]
    if not problems:
        raise UserError("The task has no problems. Check the recipe's task.")
    return problems


def spare_problems(problems: Sequence[Problem], keys: Eval) -> list[Problem]:
    """Returns the test problems that can serve for validation, if there is no other source.

    They are the last ones, which a cap on the number of problems would leave unused.
    """
    count = min(int(LENT_SHARE * len(problems)), keys.fair_problems + SHOTS)
    return list(problems[len(problems) - count :])


def has_unseen_validation(settings: EvaluationSettings) -> bool:
    """Returns whether a model from elsewhere can be validated on the task's validation split.

    A split that we cut from a training set will not do, as another trainer took that set whole.
    """
    task = settings.task
    is_apart = task.is_generated or task.source("validation") is not task
    return is_apart and settings.eval.split == "test"


def _reported_and_held_out(
    settings: EvaluationSettings,
) -> tuple[Sequence[Problem], Sequence[Problem]]:
    """Returns the problems that are reported, and any that are kept to choose a checkpoint on."""
    split = settings.eval.split
    is_whole = settings.trained and split == "test"
    problems = whole_test_set(settings) if is_whole else problems_of(settings.task, split)
    if not settings.checkpoints or has_unseen_validation(settings):
        return problems, ()
    held_out = spare_problems(problems, settings.eval)
    return problems[: len(problems) - len(held_out)], held_out


def reported_problems(settings: EvaluationSettings) -> Sequence[Problem]:
    return _reported_and_held_out(settings)[0]


def check_training_problems(runs: Sequence[EvaluationSettings]) -> None:
    if not all(run.task.problems("train") for run in runs):
        raise UserError("The task has no training problems. Add problems, or set task.test.")


@dataclass(frozen=True)
class EvalSpec:
    model: str
    task: BaseTask
    split: Split
    problems: Sequence[Problem]  # the first `max_problems` that fit the context are sampled
    max_problems: int
    samples: int
    max_k: int  # how far its curve goes, which may be beyond `samples`
    prompt: Prompt
    response_format: ResponseFormat
    sampling: Sampling
    decoding: Decoding  # but for its stop strings, which come with the prompt
    strategy: Strategy
    backend: Backend
    seed: int
    purpose: str  # keeps its random streams apart from every other evaluation's
    folder: EvalFolder
    random_weights: Json | None = None  # the shape of `model: new`, whose seed does not matter
    control: Json | None = None  # its kind and label, if it is one
    hint: str | None = None  # a template that shows the answer
    # Whether a copy of the same evaluation under another seed will do, as in a study of seeds.
    any_seed: bool = False
    is_whole: bool = False  # `problems` take in what would be the task's training split
    held_out: Sequence[Problem] = ()  # taken out of the test set, to choose a checkpoint on

    @classmethod
    def of(
        cls,
        settings: EvaluationSettings,
        purpose: str,
        model: str | Path | None = None,
        problems: Sequence[Problem] | None = None,
    ) -> Self:
        """Returns one of a run's evaluations. By default it tests the base on held-out problems."""
        keys, task = settings.eval, settings.task
        held_out: Sequence[Problem] = ()
        if problems is None:
            problems, held_out = _reported_and_held_out(settings)
        return cls(
            model=str(model or settings.start),
            task=task,
            split=keys.split,
            problems=problems,
            held_out=held_out,
            max_problems=keys.problems,
            samples=keys.samples,
            max_k=max(keys.max_k or 0, keys.samples),
            prompt=settings.prompt,
            response_format=settings.response_format,
            sampling=settings.sampling,
            decoding=settings.eval_decoding,
            strategy=settings.strategy,
            backend=settings.backend,
            seed=settings.seed,
            purpose=purpose,
            folder=settings.folder.eval(purpose),
            any_seed=purpose == "base" and not settings.trained,
            random_weights=settings.new_model if settings.model == NEW and not model else None,
            is_whole=bool(settings.trained)
            and keys.split == "test"
            and not task.has_training_split,
        )

    def named(self, purpose: str, **changes: Any) -> Self:
        """Returns another evaluation, in a folder beside this one's."""
        folder = EvalFolder(self.folder.root.with_name(purpose))
        return replace(self, purpose=purpose, folder=folder, **changes)

    def as_stored(self) -> Self:
        """Returns it with the model and settings in its record, which may be another run's."""
        record = on_first_rank(stored_record)(self.folder.record)
        sampling, prompt = record["sampling"], record["prompt"]
        texts = {key: prompt[key] for key in ("style", "template", "system")}
        own = {key: sampling[key] for key in ("max_tokens", "temperature", "top_p", "top_k")}
        keys = {
            "max_tokens": sampling["max_tokens"],
            "chat_template_kwargs": prompt.get("chat_template_kwargs", {}),
        }
        return replace(
            self,
            model=record["model"],
            prompt=Prompt(**texts, stop=sampling["stop"]),
            sampling=self.sampling.model_copy(update=keys),
            decoding=Decoding(**own),
            strategy=Strategy.extended()(**record["strategy"]),
            random_weights=None,
        )

    def at_temperature(self, temperature: float) -> Self:
        return replace(self, decoding=replace(self.decoding, temperature=temperature))

    def for_tuning(self) -> Self:
        """Returns the same evaluation on other problems than those reported.

        A pilot reports the validation split, and so is tuned on the training split.
        """
        split: Split = "validation" if self.split == "test" else "train"
        problems = self.other_problems if self.is_whole else problems_of(self.task, split)
        if not problems:
            raise UserError(
                "A choice among settings needs validation problems, and all of these are test "
                "problems. Name a source in task.validation, or give only one setting."
            )
        return replace(self, split=split, problems=problems)

    @property
    def other_problems(self) -> list[Problem]:
        """The problems of `task.validation` that are not among its own, or else any held out."""
        task = self.task
        if task.source("validation") is task:
            return list(self.held_out)
        own = {task.identity(problem.user_text) for problem in self.problems}
        return [p for p in task.problems("validation") if task.identity(p.user_text) not in own]

    @property
    def is_alone(self) -> bool:
        """Whether it is that of `rlvr eval`, whose folder is `out` itself."""
        return self.purpose == "eval"

    @property
    def grader(self) -> BaseTask:
        return self.task.source(self.split)

    @property
    def can_score(self) -> bool:
        """Whether the model can score tokens, which only a local language model can."""
        return self.backend.capabilities.holds_weights and is_language_model(self.model)

    def harness(self, sampler: Sampler) -> Harness:
        """Returns its harness, which draws single samples until it is given the strategy."""
        return make_harness(self, self.grader, self.decoding, sampler, self.hint)

    def weights(self) -> dict[str, str]:
        """Returns the digests of the policy and of any reward model, where they can be read."""
        if self.random_weights:
            return {"model": f"random-{stable_hash(self.random_weights):016x}"}
        digests = {}
        if self.backend.capabilities.holds_weights:
            digests = {"model": weights_digest(self.model), "base": base_digest(self.model)}
        if self.strategy.scorer:
            digests["reward_model"] = weights_digest(str(reward_model_folder(self.strategy.scorer)))
        return {name: digest for name, digest in digests.items() if digest}

    def drawing(self, has_chat_template: bool) -> Json:
        """Returns the settings under which its texts are drawn, as `eval.json` records them."""
        prompt_format = choose_format(self, has_chat_template, self.hint)
        prompt: Json = {key: getattr(prompt_format, key) for key in ("style", "template", "system")}
        if self.sampling.chat_template_kwargs:
            prompt["chat_template_kwargs"] = self.sampling.chat_template_kwargs
        if self.prompt.truncate:
            prompt["truncate"] = True
        decoding = ("max_tokens", "temperature", "top_p", "top_k")
        sampling = {key: getattr(self.decoding, key) for key in decoding}
        return {
            "seed": self.seed,
            "backend": self.backend.name,
            "prompt": prompt,
            "sampling": sampling | {"stop": list(prompt_format.stop)},
            "strategy": self.strategy.model_dump(mode="json", exclude_defaults=True),
        }

    def other_inputs(self) -> dict[str, str]:
        """Returns what else its texts depend on: the user's code, and a server's address."""
        inputs = code_digests(self.strategy.user_code())
        if self.backend.capabilities.needs_url:
            inputs["server"] = str(self.backend.server.url)
        return inputs

    def grading(self) -> Json:
        """Returns the rules by which its texts are graded. They can change without a new draw."""
        rules = self.grader.grading_rules() | {"truncated": self.sampling.truncated}
        if self.sampling.thinking:
            rules["thinking"] = list(self.sampling.thinking)
        return rules


@on_first_rank
def _sampled_ids(spec: EvalSpec) -> set[str]:
    return {row["problem_id"] for row in read_rows(spec.folder.problems)}


def shared_problems(base: EvalSpec, trained: EvalSpec) -> list[Problem]:
    shared = _sampled_ids(base) & _sampled_ids(trained)
    return [problem for problem in base.problems if problem.id in shared]


def result_of(against: str) -> EvalFolder:
    """Returns the folder that holds the evaluation of what a run or stage ended with."""
    other = RunFolder.at(against)
    record = stored_record(other.record)
    role = "trained" if record.get("compares", True) else "base"
    folder = other.eval(role) if record else EvalFolder(other.root)
    if not folder.samples.exists():
        raise UserError(
            f"eval.against is {against}, and there is no {folder.samples}. "
            "Name an earlier stage, or the folder of one finished run."
        )
    return folder
