"""Gathers one model's samples by problem, whatever their format, and grades those that need it."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rl import rewards
from rl.core.console import plural
from rl.core.store.files import Json
from rl.core.types import Problem, UserError
from rl.rewards.thinking import in_known_markup, opened_marker
from rl.rewards.truncation import has_marked_answer
from rl.rewards.verdict import VERSION
from rl.tasks.tables import Row, as_text
from rl.verdict.readers import cells, repeats
from rl.verdict.readers.accumulator import Accumulator
from rl.verdict.readers.guessing import note_guess_rates
from rl.verdict.readers.options import ReadOptions
from rl.verdict.readers.types import Evaluation, Sample


class Collector:
    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        record: Json | None = None,
        planned: Mapping[str, Problem] | None = None,
    ):
        self.path, self.options, self.record = path, options, record or {}
        self.planned = planned or {}  # an evaluation's problems, sampled yet or not
        self.regrade = options.wants_grading
        self.is_ours = bool(record)  # then each sample has a random stream of its own
        self.accumulators: dict[tuple[str, str], Accumulator] = {}
        self.warnings: list[str] = []
        self.graded = self.scored = self.changed = 0
        self.models: dict[tuple[str, str], Collector] = {}  # by name and step. The first is this
        self._spellings: dict[str, str] = {}  # of the models' names, as each was first written
        self._originals: dict[tuple[str, str], Problem] = {}
        self._without_gold: set[Accumulator] = set()  # these need a grade, and can get none
        self._settings: dict[str, tuple[Any, str]] = {}
        self._prompt: tuple[tuple[str, str], str] | None = None
        grading = self.record.get("grading") or {}
        tolerance = options.tolerance
        self._rules: dict[str, Any] = {
            "first": options.first or grading.get("answer") == "first",
            "tolerance": grading.get("tolerance", 0.0) if tolerance is None else tolerance,
            "allow_expressions": options.allow_expressions or grading.get("allow_expressions"),
            "same_form": options.same_form or grading.get("same_form"),
        }
        thinking = self.record.get("thinking") or {}
        self._markers = tuple(thinking.get("markers") or ())
        self._opened = str(thinking.get("opened") or self.record.get("opened_tag") or "")

    def of_model(self, row: Row) -> "Collector":
        """Rows that name different models or steps are never pooled."""
        name, step = (
            as_text(row.get(column)) if (column := row.find(columns)) else ""
            for columns in (cells.MODELS, cells.STEPS)
        )
        name = self._spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        if "" in self._spellings and len(self._spellings) > 1:
            raise cells.refusal(row, "some rows name their model and some do not. Name it in each.")
        if (name, step) not in self.models:
            own = Collector(self.path, self.options, planned=self.planned) if self.models else self
            own.setting("model", name or None, row.place)
            self.models[name, step] = own
        own = self.models[name, step]
        if column := row.find(["temperature"]):
            own.setting("sampling.temperature", as_text(row.get(column)) or None, row.place)
        return own

    def accumulator(
        self,
        problem: Problem,
        place: str,
        benchmark: str = "",
        prompt: str = "",
        golds: Sequence[str] = (),
    ) -> Accumulator:
        """Several rows or files may add to one problem, if they agree on what it is."""
        key = (benchmark, problem.id)
        first = self._originals.setdefault(key, problem)
        if accumulator := self.accumulators.get(key):
            if (first.text.split(), first.gold) != (problem.text.split(), problem.gold):
                raise UserError(
                    f"{place}: problem {problem.id!r} has another text or gold answer at "
                    f"{accumulator.tally.place}. Fix one of them, or, if they are of different "
                    "benchmarks, put each benchmark in a subfolder of its own."
                )
            return accumulator
        wraps = problem.text and problem.text != prompt and problem.text in prompt
        if wraps and (not self._prompt or key < self._prompt[0]):  # the same one in any row order
            self._prompt = (key, prompt.replace(problem.text, "{problem}"))
        if benchmark:
            problem = replace(problem, tags={"source": benchmark, **problem.tags})
        given, full_id = self.options.given, f"{benchmark}/{problem.id}"
        if (id_ := full_id if full_id in given else problem.id) in given:
            problem = self.options.completed(problem, id_)
            golds = () if given[id_].gold else golds
        tag = opened_marker(prompt) or self._opened
        golds = golds or ([problem.gold] if problem.gold else [])
        self.accumulators[key] = Accumulator(problem, place, golds, tag)
        return self.accumulators[key]

    def add(self, accumulator: Accumulator, *samples: Sample) -> None:
        for sample in samples:
            needs_grade = self.regrade or sample.correct is None
            if needs_grade and sample.text is not None and not accumulator.golds:
                self._without_gold.add(accumulator)
                return
            accumulator.add(self._grade(accumulator, sample) if needs_grade else sample)

    def note_failed_samples(self, count: int) -> None:
        if count:
            self.warnings.append(
                f"Samples that ended in an error in {self.path}: {count:,}. "
                "They are missing samples, not wrong ones."
            )

    def _grade(self, accumulator: Accumulator, sample: Sample) -> Sample:
        place, id_ = accumulator.tally.place, accumulator.problem.id
        if sample.text is None:
            raise UserError(
                f"{place}: problem {id_!r} has a sample with no `text` to grade. "
                "Add the texts, or leave out --regrade and the grading options."
            )
        response = in_known_markup(accumulator.opened_tag + sample.text, self._markers)
        for gold in accumulator.golds:
            verdict = rewards.grade(response, gold, **self._rules)
            if verdict.correct:
                break
        correct, answer = verdict.correct, verdict.answer or ""
        timed_out = verdict.reason == "timeout"
        if sample.hit_limit and not has_marked_answer(response, self._rules["first"]):
            correct, answer, timed_out = False, "", False
        self.graded += 1
        if sample.correct is not None:
            self.scored += 1
            self.changed += sample.correct != correct
        extra = {**(sample.extra or {}), "from_prose": verdict.from_prose}
        return sample._replace(correct=correct, answer=answer, timed_out=timed_out, extra=extra)

    def setting(self, name: str, value: Any, place: str) -> None:
        """`model`, `step` or such as `sampling.top_p`. Pooled samples have to agree on these."""
        if value is None:
            return
        first, first_place = self._settings.setdefault(name, (value, place))
        if first != value:
            raise UserError(
                f"{place}: {name} is {value!r}, and {first!r} at {first_place}, so these samples "
                "cannot be pooled. Give each set as a path of its own, the base first."
            )

    def _leave_out_problems_without_gold(self) -> None:
        """Leave them out whole, with a warning. Refuse the file if no other problem remains."""
        lacking = [key for key, each in self.accumulators.items() if each in self._without_gold]
        if not lacking:
            return
        first = self.accumulators[lacking[0]]
        complaint = (
            f"{first.tally.place}: problem {first.problem.id!r} has no plain gold answer to grade "
            "against. Give a table with the columns id and answer in --problems."
        )
        if len(lacking) == len(self.accumulators):
            raise UserError(complaint)
        self.warnings.append(f"Left out {plural(len(lacking), 'problem')}. {complaint}")
        for key in lacking:
            del self.accumulators[key]

    def finish(self) -> Evaluation:
        self._leave_out_problems_without_gold()
        sampled = {key: each for key, each in self.accumulators.items() if each.tally.samples}
        if not sampled:
            why = self.warnings[0] if self.warnings else "Draw some with `rlvr eval`."
            raise UserError(f"{self.path} holds no samples. {why}")
        several = len({benchmark for benchmark, _ in sampled}) > 1
        tallies = {}
        problems = {id_: self.options.completed(p) for id_, p in self.planned.items()}
        by_id = {f"{key[0]}/{key[1]}" if several else key[1]: each for key, each in sampled.items()}
        repeated = [] if self.is_ours else repeats.warn_of_paste(self.path, by_id)
        kept, merged = repeats.merge_samples(self.path, by_id, may_be_copies=not self.is_ours)
        for id_ in by_id.keys() - kept.keys():
            problems.pop(id_, None)
        for id_, each in kept.items():
            tallies[id_] = each.finish()
            if each.problem.text or each.problem.gold or each.problem.tags:
                problems[id_] = replace(each.problem, id=id_)
        note_guess_rates(kept.values())
        warnings = (*self.warnings, *repeated, *merged, *self._about_grading())
        label = str(self.path)
        return Evaluation(self.path, tallies, problems, self._record(), label, warnings)

    def _record(self) -> Json:
        record = dict(self.record)
        if self.is_ours and self.regrade:
            rules = self._rules
            record["grading"] = {
                "answer": "first" if rules["first"] else "last",
                "tolerance": rules["tolerance"],
                "allow_expressions": bool(rules["allow_expressions"]),
                "same_form": bool(rules["same_form"]),
                "truncated": "wrong",
            }
        if self.graded:
            record["verifiers"] = [VERSION]
        if self._prompt:
            record["prompt"] = {"template": self._prompt[1]}
        for name, (value, _) in self._settings.items():
            section, _, key = name.partition(".")
            record[section] = record.get(section, {}) | {key: value} if key else value
        return record

    def _about_grading(self) -> list[str]:
        if self.scored:
            return [
                f"{self.path} was graded again with the rlvr-lab verifier, which changed "
                f"{self.changed:,} of {self.scored:,} grades."
            ]
        if self.graded:
            return [
                f"{self.path} was graded with the rlvr-lab verifier, as it gives no grade for "
                "each sample. Its own tool's figures may differ."
            ]
        return []
