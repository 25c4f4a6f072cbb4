"""The identity of an evaluation. Only `EvalSpec` decides whether two are the same."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from rl.core.ranks import on_first_rank
from rl.core.schema import Config, is_within
from rl.core.settings import NEW
from rl.core.store.digests import model_digests, weights_digest
from rl.core.store.files import Json, read_rows
from rl.core.store.layout import EvalFolder, RunFolder, reward_model_folder
from rl.core.store.records import FIRST_TRUNCATION_RULE, Changes, differences, stored_record
from rl.core.store.samples import read_samples, unfinished_problems
from rl.core.types import Decoding, Problem, Sampler, Split, UserError, stable_hash
from rl.evaluation.settings import EvaluationSettings
from rl.sampling.backends.choose import Backend
from rl.sampling.backends.model_types import is_language_model
from rl.sampling.harness import Harness, make_harness
from rl.sampling.prompts import choose_format, shot_problems
from rl.sampling.response_format import ResponseFormat
from rl.sampling.settings.prompt import Prompt, Sampling
from rl.sampling.settings.strategy import Strategy
from rl.tasks.base import GRADING_KEYS, BaseTask

# The recipe keys that `EvalSpec.of` builds an identity from.
SPEC_KEYS = (
    *("model", "seed", "new", "latent", "task", "prompt", "strategy", "vllm.max_length"),
    *("sampling.max_tokens", "sampling.stop", "eval.backend", "eval.problems", "eval.split"),
    *("eval.temperature", "eval.top_p", "eval.top_k", "eval.against", "sampling.truncated"),
    *("sampling.thinking", "sampling.chat_template_kwargs"),
)
# Folder names hash these keys, in this order. Never edit them: see `hashed_keys`.
FORMAT_1_KEYS: dict[type[Config], str] = {
    Prompt: "style template system shots truncate",
    Sampling: "max_tokens stop batch_tokens",
    BaseTask: "answer tolerance allow_expressions",
}


def hashed_keys(value: Any) -> Any:
    """Format 1's keys, and a later one only when it is off its default.

    So a release that adds a key does not rename, and orphan, the folders that users have.
    """
    if isinstance(value, tuple):
        return list(map(hashed_keys, value))
    if not isinstance(value, Config):
        return value
    frozen = next(
        (keys for cls, keys in FORMAT_1_KEYS.items() if isinstance(value, cls)), ""
    ).split()
    changed = value.model_dump(exclude_defaults=True).keys()
    later = (changed & GRADING_KEYS if isinstance(value, BaseTask) else changed) - set(frozen)
    later -= {"truncated"}  # off its default in all of format 1's folders, and in `settings`
    return {key: hashed_keys(getattr(value, key)) for key in (*frozen, *sorted(later))}


def changes_samples(key: str, old: Any, new: Any, settings: EvaluationSettings) -> bool:
    """Whether this change to a recipe makes its stored samples another evaluation's."""
    if key == "eval.samples":
        return new < old
    if is_within(key, ["traces"]):  # they shape the prompt or its stop
        return bool(settings.prompt.shots) or "answer-first" in (old, new)
    return is_within(key, SPEC_KEYS)


def problems_of(task: BaseTask, split: Split) -> Sequence[Problem]:
    if not (problems := task.problems(split)):
        raise UserError(
            f"No problem of the task falls in the {split} split. "
            f"Add problems, or name a source for it in task.{split}."
        )
    return problems


def whole_test_set(settings: EvaluationSettings) -> Sequence[Problem]:
    """Where nothing is trained, a file needs no splitting. The prompt's examples are left out."""
    shown = {problem.text for problem in shot_problems(settings)}
    everything = settings.task.source("test").everything
    if not (problems := [problem for problem in everything if problem.text not in shown]):
        raise UserError("The task has no problems. Check the recipe's task.")
    return problems


def reported_problems(settings: EvaluationSettings) -> Sequence[Problem]:
    is_whole = settings.trained and settings.eval.split == "test"
    return whole_test_set(settings) if is_whole else problems_of(settings.task, settings.eval.split)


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
    is_whole: bool = False  # `problems` take in what would be the task's training split

    @classmethod
    def of(
        cls,
        settings: EvaluationSettings,
        purpose: str,
        model: str | Path | None = None,
        problems: Sequence[Problem] | None = None,
    ) -> Self:
        """One of a run's evaluations: of the base, on held-out problems, unless they are given."""
        keys, task = settings.eval, settings.task
        return cls(
            model=str(model or settings.start),
            task=task,
            split=keys.split,
            problems=reported_problems(settings) if problems is None else problems,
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
            random_weights=settings.new_model if settings.model == NEW and not model else None,
            is_whole=bool(settings.trained)
            and keys.split == "test"
            and not task.has_training_split,
        )

    def named(self, purpose: str, **changes: Any) -> Self:
        """Another evaluation, in a folder beside this one's."""
        folder = EvalFolder(self.folder.root.with_name(purpose))
        return replace(self, purpose=purpose, folder=folder, **changes)

    def as_stored(self) -> Self:
        """With the model and settings that its folder records, which another run may have drawn."""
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
        """On other problems than those reported. A pilot reports the validation split."""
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
        """Those of `task.validation`, if it names a source, that are not among its own."""
        task = self.task
        if task.source("validation") is task:
            return []
        own = {task.identity(problem.user_text) for problem in self.problems}
        return [p for p in task.problems("validation") if task.identity(p.user_text) not in own]

    @property
    def grader(self) -> BaseTask:
        return self.task.source(self.split)

    @property
    def can_score(self) -> bool:
        """Only a language model whose weights are here gives its tokens' probabilities."""
        return self.backend.capabilities.holds_weights and is_language_model(self.model)

    def harness(self, sampler: Sampler) -> Harness:
        """It draws single samples, until it is given the strategy."""
        return make_harness(self, self.grader, self.decoding, sampler, self.hint)

    def weights(self) -> dict[str, str]:
        """The digests of the policy and of any reward model, where they can be read."""
        if self.random_weights:
            return {"model": f"random-{stable_hash(self.random_weights):016x}"}
        models = {"model": self.model} if self.backend.name != "openai" else {}
        if scorer := self.strategy.scorer:
            models["reward_model"] = str(reward_model_folder(scorer))
        return {key: digest for key, name in models.items() if (digest := weights_digest(name))}

    def settings(self, has_chat_template: bool) -> Json:
        """Its identity, as `eval.json` records it."""
        prompt, decoding = choose_format(self, has_chat_template, self.hint), self.decoding
        arguments = self.sampling.chat_template_kwargs
        sampling = ("max_tokens", "temperature", "top_p", "top_k")
        return {
            "model": self.model,
            "weights": self.weights(),
            "seed": self.seed,
            "backend": self.backend.name,
            "prompt": {"style": prompt.style, "template": prompt.template, "system": prompt.system}
            | ({"chat_template_kwargs": arguments} if arguments else {}),
            "sampling": {key: getattr(decoding, key) for key in sampling}
            | {"stop": [*prompt.stop]},
            "strategy": self.strategy.model_dump(mode="json", exclude_defaults=True),
            "grading": hashed_keys(self.grader)
            | {"truncated": self.sampling.truncated}
            | ({"thinking": [*self.sampling.thinking]} if self.sampling.thinking else {}),
        }

    def differences(self, has_chat_template: bool | None = None) -> Changes:
        """Between its folder's samples and those that it would draw. It needs no model loaded."""
        if not self.folder.samples.exists():
            return {}
        stored = stored_record(self.folder.record)
        if "grading" in stored:
            stored["grading"].setdefault("truncated", FIRST_TRUNCATION_RULE)
        if has_chat_template is None:
            has_chat_template = stored.get("prompt", {}).get("style") == "chat"
        now = self.settings(has_chat_template)
        changes = differences({key: stored[key] for key in now if key in stored}, now)
        # A run may have moved, with its models in it. The first release recorded no weights.
        paths = () if self.purpose == "eval" else ("model", "strategy.reward_model")
        return {
            key: values
            for key, values in changes.items()
            if key not in paths and (all(values) or not key.startswith("weights."))
        }

    @on_first_rank
    def has_other_weights(self) -> bool:
        return any(key.startswith("weights.") for key in self.differences())

    @on_first_rank
    def is_finished(self) -> bool:
        """A finished copy of another seed's evaluation is as good as its own."""
        if not self.folder.samples.exists() or self.differences().keys() - {"seed"}:
            return False
        drawn = Counter(row.problem_id for row in read_samples(self.folder.samples))
        planned = [row["problem_id"] for row in read_rows(self.folder.problems)]
        return not unfinished_problems(drawn, planned, self.samples)

    def _distribution(self, model: object) -> int:
        """Of all but the seed. Its parts and their order are format 1's."""
        prompt, decoding = choose_format(self, has_chat_template=False), self.decoding
        strategy = self.strategy.model_copy(update={"reward_model": None})
        sections = {"prompt": self.prompt, "sampling": self.sampling, "strategy": strategy}
        return stable_hash(
            model,
            self.control and self.purpose,
            {name: hashed_keys(section) for name, section in sections.items()},
            {key: getattr(prompt, key) for key in ("style", "template", "system", "stop")},
            {"backend": self.backend.name, "problems": self.max_problems, "samples": self.samples}
            | {key: getattr(decoding, key) for key in ("temperature", "top_p", "top_k")}
            | {"split": self.split},
            [(problem.id, problem.text, problem.gold) for problem in self.problems],
            list(hashed_keys(self.grader).values()),
        )

    @property
    def distribution(self) -> int:
        """Within one command, evaluations that agree in this can stand for each other."""
        model = self.random_weights or self.model
        return self._distribution([model, self.strategy.scorer, self.sampling.truncated])

    @on_first_rank
    def draws(self) -> int:
        """Evaluations that agree in this draw the very same samples, wherever the weights lie."""
        model = self.weights() or self.model
        return self._distribution([model, self.seed, self.purpose, self.sampling.truncated])

    def in_own_folder(self, home: Path) -> Self:
        """Named after its settings and weights, so that a change of either starts another."""
        weights = on_first_rank(model_digests)(self.model, self.strategy.scorer)
        name = stable_hash(self._distribution(weights.get("model", self.model)), weights, self.seed)
        return replace(self, folder=EvalFolder(home / f"{self.purpose}-{name % 16**10:010x}"))


@on_first_rank
def _sampled_ids(spec: EvalSpec) -> set[str]:
    return {row["problem_id"] for row in read_rows(spec.folder.problems)}


def shared_problems(base: EvalSpec, trained: EvalSpec) -> list[Problem]:
    shared = _sampled_ids(base) & _sampled_ids(trained)
    return [problem for problem in base.problems if problem.id in shared]


def result_of(against: str) -> EvalFolder:
    """The evaluation of what a run or stage ended with."""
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
