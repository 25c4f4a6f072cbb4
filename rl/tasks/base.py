"""What all tasks share: the keys, the splits and the grader."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, NonNegativeFloat, PositiveFloat, SerializeAsAny

from rl import rewards
from rl.core.console import plural, warn
from rl.core.plugins import code_digests
from rl.core.schema import Config, key_error, suggest
from rl.core.types import Problem, Response, Split, UserError, stable_hash
from rl.rewards.thinking import after_thinking
from rl.rewards.truncation import has_marked_answer
from rl.rewards.verdict import binary_verdict
from rl.tasks.marks import LONGEST_ANSWER, stated
from rl.tasks.near_copies import group_leaders

BENCHMARKS = ("gsm8k", "svamp", "math", "math-500", "aime", "amc", "minerva", "olympiadbench")
# The tasks that `task.name` can name. `rl.tasks.builtin` and the methods fill it.
NAMED: dict[str, type["BaseTask"]] = {}
# The tasks that are not chosen by a name: by the key `path`, `hub` or `mix`, or by `FUNCTION`.
SOURCES: dict[str, type["BaseTask"]] = {}
FUNCTION = "name: module:function"
SOURCE_KEYS = ("name", "path", "hub", "mix")  # the keys that say where the problems come from
GRADING_KEYS = ("answer", "tolerance", "allow_expressions", "same_form")
LATER: dict[Split, list[Split]] = {"train": ["validation", "test"], "validation": ["test"]}

WORD_PROBLEM_SHOTS = """\
Question: Mia has 14 stickers and gets 9 more. How many stickers does she have?
Answer: 23

Question: A shelf holds 40 jars. 15 are sold. How many jars are left?
Answer: 25

Question: There are 6 trays with 7 rolls on each. How many rolls are there?
Answer: 42

Question: {problem}
Answer:"""


class VerdictWithNotes(rewards.Verdict):
    """A verdict from a task's own checker that has more to store than right or wrong."""

    def notes(self, is_truncated: bool) -> dict[str, object]:
        """Returns the columns that it adds to its sample's row."""
        raise NotImplementedError


def split_of(identity: str) -> Split:
    """A function of the problem alone, so that no seed or size can move a problem across."""
    tenth = stable_hash("split", identity) % 10
    return "test" if tenth < 2 else "validation" if tenth == 2 else "train"


def plain_identity(text: str) -> str:
    return "".join(text.casefold().split())


def round_robin(levels: Sequence[Iterator[Problem]], size: int) -> list[Problem]:
    """One from each level, and round again, so that every prefix is a fair sample."""
    return list(islice(filter(None, chain.from_iterable(zip_longest(*levels))), size))


def _task_class(given: dict[str, Any]) -> "type[BaseTask]":
    if "name" in given:
        name = str(given["name"])
        if ":" in name:
            return SOURCES[FUNCTION]
        if name not in NAMED:
            raise key_error("name", f"cannot be {name!r}. {suggest(name, NAMED)}")
        return NAMED[name]
    for key in SOURCE_KEYS:
        if key in given:
            return SOURCES[key]
    if unknown := [key for key in given if key not in BaseTask.model_fields]:
        raise key_error(unknown[0], f"names no source. {suggest(unknown[0], SOURCE_KEYS)}")
    raise ValueError(f"needs one of the keys {', '.join(SOURCE_KEYS)}.")


def spelled_out(short: str) -> dict[str, Any]:
    """`task: gsm8k`, `task: mine.py:problems` and `task: problems.csv`."""
    is_function = ":" in short and short.rpartition(":")[2].isidentifier()
    return {"name" if short in NAMED or is_function else "path": short}


def _pick_task(given: Any) -> Any:
    if isinstance(given, str):
        given = spelled_out(given)
    return _task_class(given).model_validate(given) if isinstance(given, dict) else given


class BaseTask(Config):
    """A subclass gives `load`, or if it is `Generated`, `make_split`."""

    validation: "AnyTask | None" = None
    """Another source for the validation problems."""
    test: "AnyTask | None" = None
    """Another source for the test problems."""
    answer: Literal["last", "first"] = "last"
    """Which of a response's answers counts."""
    tolerance: NonNegativeFloat = 0.0
    """The relative error that a numeric answer may have."""
    allow_expressions: bool = False
    """Accept `2^{10}` for 1024. Off, or a model would be rewarded for copying the question."""
    same_form: bool = False
    """For problems that ask for a form: refuse `2/4` for `1/2`, or a product for its expansion."""
    weight: PositiveFloat = 1.0
    """Its share of a `mix`."""
    _has_custom_rewards: bool = False

    @property
    def few_shot(self) -> str:
        return WORD_PROBLEM_SHOTS

    @property
    def label(self) -> str:
        """What a report calls it."""
        return str(getattr(self, "name", None) or "problems")

    @property
    def is_generated(self) -> bool:
        return isinstance(self, Generated)

    def has_generated(self, problem: Problem) -> bool:
        """Say whether this problem of the task came from a generator, and so from a template."""
        return self.is_generated

    @property
    def has_training_split(self) -> bool:
        """Apart from `everything`, which a comparison of finished models tests on."""
        return self.is_generated or self.source("test") is not self

    @property
    def votes_by_text(self) -> bool:
        """Its answers are no mathematics for the verifier to compare."""
        return False

    def load(self) -> Sequence[Problem]:
        raise NotImplementedError

    def identity(self, text: str) -> str:
        """Problems of one identity share a split. If their answers agree, they are one."""
        return plain_identity(text)

    def identities(self, problem: Problem) -> set[str]:
        """Return what training on `problem` gives away. Its earlier turns may be mere examples."""
        return {self.identity(text) for text in {problem.user_text, problem.question}}

    @cached_property
    def everything(self) -> Sequence[Problem]:
        """What `rlvr eval` takes. Ordered by a hash, so that a cap takes a fair sample."""
        return sorted(
            self.load(), key=lambda p: (stable_hash("order", self.identity(p.user_text)), p.id)
        )

    @cached_property
    def _drawn_splits(self) -> list[Split]:
        """A group of near copies goes where its first problem goes."""
        identities = [self.identity(problem.user_text) for problem in self.everything]
        if not self.groups_near_copies:
            return list(map(split_of, identities))
        return [split_of(identities[first]) for first in group_leaders(self.everything, identities)]

    @cached_property
    def groups_near_copies(self) -> bool:
        return True

    def split_row_by_row(self) -> None:
        """Take the splits of a stored run that did not keep near copies together."""
        if self.groups_near_copies:
            vars(self)["groups_near_copies"] = False
            vars(self).pop("_drawn_splits", None)
            self._problems.clear()

    def make_split(self, split: Split) -> Sequence[Problem]:
        drawn = self._drawn_splits
        home = {each: each if self.source(each) is self else "train" for each in set(drawn)}
        return [p for p, each in zip(self.everything, drawn, strict=True) if home[each] == split]

    def source(self, split: Split) -> "BaseTask":
        """The task that holds and grades a split's problems."""
        other = self._other_sources.get(split)
        return other.source(split) if other else self

    @cached_property
    def _other_sources(self) -> dict[str, "BaseTask"]:
        others = {"validation": self.validation, "test": self.test}
        return {split: self.pass_grading_keys(other) for split, other in others.items() if other}

    def pass_grading_keys(self, other: "BaseTask") -> "BaseTask":
        """A task within this one inherits the grading keys that it does not set."""
        unset = self.model_fields_set - other.model_fields_set
        keys = {key: getattr(self, key) for key in GRADING_KEYS if key in unset}
        return other.with_keys(**keys).for_custom_rewards(self._has_custom_rewards)

    def for_custom_rewards(self, has_them: bool) -> Self:
        """Returns the task for a run with rewards of the user's, or for one without.

        With them, its problems keep all their columns, and a table needs no answer column. Whatever
        then grades the problems must call `check_answers` first.
        """
        if has_them == self._has_custom_rewards:
            return self
        task = self.with_keys()
        task._has_custom_rewards = has_them
        return task

    def lacks_answers(self, split: Split) -> bool:
        """Returns whether the split has problems with neither an answer nor a grader."""
        source = self.source(split)
        return source is not self and source.lacks_answers(split)

    def check_answers(self, split: Split, needed_by: str, other_fix: str) -> None:
        if self.lacks_answers(split):
            raise UserError(
                f"The {split} problems have no answer column, and {needed_by} needs to know which "
                "responses are correct. Name the column in task.columns.answer, or a function in "
                f"task.grader, which may be your reward. Otherwise {other_fix}."
            )

    def with_keys(self, **keys: Any) -> Self:
        """Unlike `model_copy`, this leaves behind what was loaded under the old keys."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        task = self.model_construct(self.model_fields_set | keys.keys(), **(fields | keys))
        task._has_custom_rewards = self._has_custom_rewards
        return task

    @cached_property
    def _problems(self) -> dict[Split, Sequence[Problem]]:
        """So that each split is made, and reported on, once."""
        return {}

    def problems(self, split: Split) -> Sequence[Problem]:
        if split not in self._problems:
            source = self.source(split)
            takes_all = source is not self and not isinstance(source, Generated)
            problems = source.everything if takes_all else source.make_split(split)
            self._problems[split] = self.without_held_out(problems, split)
        return self._problems[split]

    def without_held_out(
        self, problems: Sequence[Problem], split: Split, everywhere: bool = False
    ) -> Sequence[Problem]:
        """Overlap leaves the earlier split, so that a benchmark stays whole.

        The splits of one source are disjoint as they are, so only `everywhere` compares those.
        """
        for other in LATER.get(split, []):
            if everywhere or self.source(other) is not self.source(split):
                held_out = {self.identity(problem.user_text) for problem in self.problems(other)}
                if overlap := [p.id for p in problems if self.identities(p) & held_out]:
                    ids = ", ".join(overlap[:5]) + ", ..." * (len(overlap) > 5)
                    count = plural(len(overlap), f"{split} problem")
                    warn(f"Left out {count}, found among the {other} problems too: {ids}")
                    problems = [p for p in problems if not self.identities(p) & held_out]
        return problems

    def grade(self, response: str, problem: Problem) -> rewards.Verdict:
        return rewards.grade(
            response,
            problem.gold,
            first=self.answer == "first",
            tolerance=self.tolerance,
            allow_expressions=self.allow_expressions,
            same_form=self.same_form,
        )

    def graders(self) -> list[str]:
        """Lists the user's functions that grade its own problems, as `module:function`."""
        return []

    def graded_columns(self) -> str:
        """Returns a digest of the columns that the user's graders can read, if there are any."""
        return ""

    def grading_rules(self) -> dict[str, Any]:
        """Returns all that decides its grades, besides its problems."""
        rules = {key: getattr(self, key) for key in GRADING_KEYS}
        if not self.same_form:
            del rules["same_form"]
        if digests := code_digests(self.graders()):
            # A file may move, so it goes by its code, with the name of the function in it.
            rules["code"] = [[name.rpartition(":")[2], digests[name]] for name in digests]
        return rules

    def has_own_checker(self, problem: Problem) -> bool:
        return self.votes_by_text

    def unfinished(self, response: str, problem: Problem) -> rewards.Verdict | None:
        """Returns the verdict on a cut-off response, or None if it can be graded all the same.

        The verifier would take the last number. A task's own checker wants a whole answer.
        """
        if self.has_own_checker(problem) or has_marked_answer(response, self.answer == "first"):
            return None
        is_thinking = after_thinking(response) is None
        return binary_verdict(None, "unclosed_thinking" if is_thinking else "truncated")

    def grade_truncated(self, response: str, problem: Problem) -> rewards.Verdict:
        return self.unfinished(response, problem) or self.grade(response, problem)

    def grade_all(self, responses: Sequence[Response]) -> list[rewards.Verdict]:
        """Grades a batch, which lets a user's grader take it whole or side by side."""
        verdicts = []
        for each in responses:
            grade = self.grade_truncated if each.is_cut_off else self.grade
            verdicts.append(grade(each.text, each.problem))
        return verdicts

    def grade_with(
        self, check: Callable[[str], bool], response: str, one_line: bool
    ) -> rewards.Verdict:
        """For a task with its own checker, which gets the answer as raw text."""
        if (text := after_thinking(response)) is None:
            return binary_verdict(None, "unclosed_thinking")
        answer = stated(text, self.answer == "first", one_line)
        if not answer or len(answer) > LONGEST_ANSWER:
            return binary_verdict(None, "no_answer")
        return binary_verdict(answer, "match" if check(answer) else "mismatch")


class Generated(BaseTask):
    """A task with no end to list. As another's source, it gives the split that is asked for."""

    max_misses: ClassVar[int] = 1000  # rejected draws in a row, after which a level has run out

    @cached_property
    def everything(self) -> Sequence[Problem]:
        return self.make_split("test")

    def distinct(
        self, draws: Iterator[Problem | None], split: Split | None, shots: Iterable[str] = ()
    ) -> Iterator[Problem]:
        """The draws that are new, in `split` and not among `shots`, until the level runs out."""
        seen, misses = {stable_hash(self.identity(text)) for text in shots}, 0
        while misses < self.max_misses:
            misses += 1
            if problem := next(draws):
                identity = self.identity(problem.text)
                if split in (None, split_of(identity)) and stable_hash(identity) not in seen:
                    seen.add(stable_hash(identity))
                    misses = 0
                    yield problem


AnyTask = Annotated[SerializeAsAny[BaseTask], BeforeValidator(_pick_task)]
BaseTask.model_rebuild()
Generated.model_rebuild()
