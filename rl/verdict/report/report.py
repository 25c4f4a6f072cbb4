"""A report: one selection of the table's rows, with all that is said of it."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rl.core.store.files import Json
from rl.core.types import TAGS, UserError
from rl.verdict.readers import counts_file
from rl.verdict.readers.labels import check_labels, count_models, labels_in_recipe, with_labels
from rl.verdict.readers.options import ReadOptions
from rl.verdict.readers.paths import read_results
from rl.verdict.report import curves, groups, study, training, verdict
from rl.verdict.report.checkpoints import checkpoints_section, choice_of, how_chosen
from rl.verdict.report.methods import UNNAMED
from rl.verdict.report.pair import Pair
from rl.verdict.report.paper import Paper, paper_on
from rl.verdict.report.rows import Selection, rows_of
from rl.verdict.report.section import Section, data_of
from rl.verdict.report.topics import all_topics
from rl.verdict.report.warnings import Remark, remarks_on, said_once
from rl.verdict.statistics.band import level
from rl.verdict.statistics.verdict import DEFAULT_MARGIN, Outcome

# The keys that every report has, for one with no base of its own.
NO_FIGURES: Json = {
    **dict.fromkeys(("k", "problems", "margin", "coverage", "noise_floor", "band", "ahead")),
    **{key: {} for key in ("pass_at_k", "by_difficulty", "by_source", "accuracy_histogram")},
    **{key: {} for key in ("cover_at_tau", "maj_at_k", "pass_hat_k")},
}
REPORT_FORMAT = 1  # of report.json
MaybeSections = list[Section | None]


class Report(Selection):
    """Everything is worked out from the rows when it is first asked for."""

    @property
    def verdict(self) -> Outcome | None:
        return self.only_entry.pooled.verdict if self.only_entry else None

    @property
    def headline(self) -> str:
        """The verdict's word, or else what was compared."""
        return self.paper.headline if self.paper and self.is_suite else verdict.headline(self)

    @property
    def basis(self) -> str:
        return self.paper.basis if self.paper and self.is_suite else verdict.basis(self)

    @property
    def sentence(self) -> str:
        found = self.paper.sentence if self.paper and self.is_suite else verdict.sentence(self)
        return f"{found} {how_chosen(self)}".strip()

    @cached_property
    def next_step(self) -> str:
        return verdict.next_step(self)

    @property
    def scope(self) -> str:
        return verdict.scope(self)

    @cached_property
    def paper(self) -> Paper | None:
        if self.benchmarks:
            return paper_on(self.benchmarks)
        if self.labels and self.entries and not any(vars(self.top.key).values()):
            task = self.top.run.base and self.top.run.base.record.get("task_label")
            return paper_on({str(task or UNNAMED): self})
        return None

    @property
    def counts_csv(self) -> str:
        """Empty unless the base was read from this run's own folder."""
        run = self.top.run
        return (
            counts_file.render(run, self.comparisons, self.margin, self.k) if run.owns_base else ""
        )

    @cached_property
    def remarks(self) -> list[Remark]:
        found = remarks_on(self)
        found += [Remark(text) for section in self.sections for text in section.warnings]
        by_label = {label: each.remarks for label, each in self.benchmarks.items()}
        if self.pairs:  # a remark that all benchmarks share is still not about its own test
            by_label[""] = []
        return list(dict.fromkeys([*found, *said_once(by_label)]))

    @property
    def warnings(self) -> list[str]:
        return [remark.text for remark in self.remarks if remark.is_warning]

    @property
    def notes(self) -> list[str]:
        return [remark.text for remark in self.remarks if not remark.is_warning]

    def _of_pair(self, pair: Pair | None) -> MaybeSections:
        """Each topic has the same place in the list, whatever the pair."""
        if not pair:
            return []
        own = [curves.curves_section(pair), *(groups.by_tag(tag, pair) for tag in TAGS)]
        return [*own, *(topic.of_pair(pair) for topic in all_topics() if topic.of_pair)]

    @cached_property
    def _under_own_prompt(self) -> MaybeSections:
        return self._of_pair(self.top.own)

    @cached_property
    def _behind_headline(self) -> MaybeSections:
        is_own = self.top.shown is self.top.own
        return self._under_own_prompt if is_own else self._of_pair(self.top.shown)

    @cached_property
    def _of_run(self) -> MaybeSections:
        found = [topic.of_run(self.top.run) for topic in all_topics() if topic.of_run]
        logged = dict(training.LOGGED)
        for topic in all_topics():
            logged |= topic.logged
        if not self.members:
            found.append(training.training_section(self.top, logged))
            return [*found, training.rollouts_section(self.top.run)]
        found += [topic.of_study(self.lines) for topic in all_topics() if topic.of_study]
        return [*found, study.each_base(self), training.side_by_side(self.lines, logged)]

    @cached_property
    def _of_checkpoints(self) -> Section | None:
        return checkpoints_section(self)

    @cached_property
    def sections(self) -> list[Section]:
        """Each topic once, at the settings behind the headline wherever it was measured there."""
        found = [study.side_by_side(self)] if self.members else []
        for shown, own in zip(self._behind_headline, self._under_own_prompt, strict=True):
            if not (section := shown or own):
                continue
            title = section.title + (" (base)" if self.members else "")
            title += "" if shown else ", under the recipe's prompt"
            is_folded = section.is_folded or bool(self.members)
            found.append(replace(section, title=title, is_folded=is_folded))
        found += filter(None, [self._of_checkpoints, *self._of_run])
        return sorted((each for each in found if each.has_content), key=lambda s: s.is_folded)

    def _findings(self, is_at_best: bool) -> Json:
        """The keys that the top of report.json shares with its key `fair`."""
        pair = self.top.shown if is_at_best else self.top.own
        sections = self._behind_headline if is_at_best else self._under_own_prompt
        absent: Json = {}
        for topic in all_topics():
            absent |= topic.when_absent
        return {
            **(pair.overall.to_json() if pair else NO_FIGURES),
            "headline": self.headline,
            "sentence": self.sentence,
            "scope": self.scope,
            "problems_needed": self.only_entry and verdict.problems_needed(self.only_entry),
            "over_seeds": None,
            **absent,
            **data_of(sections),
            **(study.to_json(self, is_at_best) if self.members else {}),
        }

    @cached_property
    def _json(self) -> Json:
        entry, run, fair = self.only_entry, self.top.run, None
        if self.prompts:
            fair = self._findings(is_at_best=True) | {"prompts": self.prompts}
            fair.pop("verdict", None)
        seen = {id_ for pair in self.pairs for id_ in pair.paired.trained_on}
        best_at_1 = entry.pooled.pass_at_1 if entry else {}
        if not entry and (pair := self.top.shown):
            best_at_1 = {"base": float(pair.paired.best_at_1["base"].mean())}
        return {
            "format": REPORT_FORMAT,
            **self._findings(is_at_best=False),
            "verdict": self.verdict,
            "new": entry and verdict.new_json(entry.pooled),
            "next_step": self.next_step or None,
            "no_verdict": entry and entry.pooled.no_verdict,
            "trained_on": len(seen),
            "best_pass_at_1": best_at_1,
            "fair": fair,
            "benchmarks": {label: each._json for label, each in self.benchmarks.items()} or None,
            "table": self.paper and list(self.paper.rows),
            "methods": self.paper and self.paper.methods,
            "labels": dict(self.labels),
            "folder": run.folder or None,
            "missing": dict(run.run.get("missing", ())),
            "allowed_for": self.comparisons,
            "level": level(self.comparisons),
            "warnings": self.warnings,
            "notes": self.notes,
            "evaluations": {
                side: {"model": each.model} | {s: each.settings(s) for s in ("prompt", "sampling")}
                for side, each in self.evaluations.items()
            },
            **data_of([*self._of_run, self._of_checkpoints]),
            "chosen_step": choice_of(self).get("step"),
            "members_are": run.members_are if self.members else None,
            "comparisons": [{"name": name, **each._json} for name, each in self.members.items()],
        }

    def to_json(self) -> Json:
        """All of report.json, as a copy that the caller may change."""
        return deepcopy(self._json)


def build_report(
    paths: Sequence[Path],
    *,
    margin: float | None = None,
    k: int | None = None,
    options: ReadOptions | None = None,
    labels: Sequence[str] = (),
) -> Report:
    """`paths` is a run folder, a table of counts, or evaluations with the base's first."""
    results = read_results(paths, options)
    if labels:
        check_labels(labels, count_models(results), "--label")
    results = with_labels(results, labels or labels_in_recipe(results))
    if margin is None:
        margin = DEFAULT_MARGIN if results.margin is None else results.margin
    if not isinstance(margin, int | float) or not 0 <= margin < 1:
        raise UserError(
            f"The margin is {margin!r}. It is a difference in pass@k, at least 0 and below 1: "
            f"{DEFAULT_MARGIN} is three points."
        )
    k = results.k if k is None else k
    return Report(rows_of(results, margin, k), margin, k)
