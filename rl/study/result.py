"""What the Python API returns."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl.core.types import UserError

if TYPE_CHECKING:
    from rl.verdict.report import Report


class Result:
    """A report's findings. `rl.run`, `rl.compare`, `rl.evaluate` and `rl.load` make one."""

    def __init__(
        self,
        paths: Sequence[Path],
        report: "Report | None" = None,
        products: Sequence[Path] = (),
        labels: Sequence[str] = (),
    ):
        """With no paths there is no report, as the run made only `products`, such as SFT data."""
        self._paths, self._given, self._products = paths, report, products
        self._labels = labels

    @cached_property
    def _report(self) -> "Report":
        """The report, which is read when first needed. Ranks other than the first may never."""
        from rl.study import registry  # noqa: F401 (it adds to the readers and to the report)
        from rl.verdict.report import build_report

        if not (self._given or self._paths):
            raise UserError(f"This run compares nothing. It made {self._products[-1]}.")
        return self._given or build_report(self._paths, labels=self._labels)

    @property
    def verdict(self) -> str | None:
        """The verdict, or None with nothing to judge. Arms and stages have theirs in `members`."""
        return None if self._products else self._report.verdict

    @property
    def pass_at_k(self) -> dict[str, dict[int, float]]:
        """pass@k under the recipe's prompt, by `base` or `trained` and then by k.

        A model that was evaluated alone is `base`.
        """
        curves = {}
        for role, curve in self.to_json()["pass_at_k"].items():
            curves[role] = {int(k): chance for k, chance in curve.items()}
        return curves

    @property
    def members(self) -> dict[str, "Result"]:
        """The results of a study's arms, seeds or stages, by name."""
        return {name: Result([], member) for name, member in self._report.members.items()}

    @property
    def benchmarks(self) -> dict[str, "Result"]:
        """The results on each of `benchmarks`, by label."""
        return {label: Result([], each) for label, each in self._report.benchmarks.items()}

    def samples(self, model: str | None = None) -> list[dict[str, Any]]:
        """Return the samples of `base` or `trained`, as rows for `pandas.DataFrame`.

        By default, they are those of the last model.
        """
        from rl.core.store.layout import EvalFolder
        from rl.core.store.records import stored_record
        from rl.core.store.samples import read_samples

        evaluations = {str(role): each for role, each in self._report.evaluations.items()}
        evaluation = evaluations.get(model or next(reversed(evaluations), ""))
        if not evaluation:
            known = [*evaluations, *(f"members[{name!r}]" for name in self._report.members)]
            known += [f"benchmarks[{label!r}]" for label in self._report.benchmarks]
            raise UserError(f"There are no samples of {model}. Choose from {', '.join(known)}.")
        folder = EvalFolder(evaluation.path.parent)
        if evaluation.path != folder.samples or not folder.record.exists():
            raise UserError(f"rlvr-lab drew no samples into {evaluation.path}. Read that itself.")
        if stored_record(folder.record).get("weights") != evaluation.record.get("weights"):
            raise UserError(
                f"A later call has put another model's samples into {folder.root}, and set these "
                "aside. Give each call its own out=."
            )
        about = {
            id_: {**problem.tags, "problem": problem.text, "gold": problem.gold}
            for id_, problem in evaluation.problems.items()
        }
        rows = read_samples(folder.samples)
        return [about.get(row.problem_id, {}) | row.to_json() for row in rows]

    def to_json(self) -> dict[str, Any]:
        """Return all that `report.json` holds."""
        return self._report.to_json()

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the page, `report.json` and the figures into `folder`. Returns the page's path."""
        from rl.verdict.report import write_report

        return write_report(self._report, Path(folder).expanduser())

    def __repr__(self) -> str:
        if self._products:
            return f"<Result: made {', '.join(map(str, self._products))}>"
        return f"<Result: {self._report.headline}. {self._report.sentence}>"

    def _repr_html_(self) -> str | None:
        from rl.verdict.report.page import render_summary

        return None if self._products else render_summary(self._report)
