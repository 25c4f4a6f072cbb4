"""From run results to a `Report`, with one for each member of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rl.analysis.verdict import DEFAULT_MARGIN
from rl.core import UserError
from rl.report.charts import each_base, over_training
from rl.report.evidence import gather, study
from rl.report.evidence.budgets import budget_section
from rl.report.evidence.calls import call_trees
from rl.report.evidence.groups import against_difficulty
from rl.report.evidence.reward_models import reward_model_section
from rl.report.evidence.study import entries, has_only_seeds
from rl.report.paired import PairedEvaluation, pair_up
from rl.report.report import Report
from rl.report.warnings import warnings_for
from rl.results import counts_file
from rl.results.options import ReadOptions
from rl.results.paths import read_results
from rl.results.types import RunResults


def build_report(
    paths: Sequence[Path],
    *,
    margin: float | None = None,
    k: int | None = None,
    options: ReadOptions | None = None,
) -> Report:
    """`paths` is a run folder, a table of counts, or evaluations with the base's first."""
    results = read_results(paths, options)
    return report_on(results, choose_margin(margin, results), results.k if k is None else k)


def report_on(results: RunResults, margin: float, k: int | None = None) -> Report:
    if results.base:
        report = report_on_pair(pair_up(results, results.base, margin, k))
    else:
        report = Report(None, {}, (), None, "", "", (), (), {}, comparisons=results.comparisons)
    if results.owns_base:
        report = replace(report, counts_csv=counts_file.render(results, margin, k))
    if results.members:
        members = {
            name: report_on(replace(member, comparisons=results.comparisons), margin, k)
            for name, member in results.members.items()
        }
        report = replace(report, members=members, members_are=results.members_are)
        report = as_study(replace(report, warnings=pooled_warnings(results.warnings, members)))
    sections = budget_section(results.budgets), reward_model_section(results.ratings)
    compute = [each for each in sections if each]
    data = {key: value for each in compute for key, value in each.data.items()}
    return replace(
        report,
        sentence=" ".join([report.sentence, *(each.clause for each in compute)]).strip(),
        sections=[*compute, *report.sections],
        data=report.data | data,
    )


def report_on_pair(pair: PairedEvaluation) -> Report:
    result, sections = pair.overall, gather(pair)
    clauses = [each.clause for each in sections if each.clause]
    if against := pair.results.run.get("recipe", {}).get("eval", {}).get("against"):
        against = Path(against).name
        clauses.append(f"The base here is {against}, and not the model that this run started from.")
    return Report(
        overall=result,
        evaluations=pair.evaluations,
        problems=pair.problems,
        verdict=result.comparison.verdict if result.comparison else None,
        headline=result.headline,
        sentence=" ".join([result.sentence, *clauses]),
        warnings=(*pair.results.warnings, *warnings_for(pair)),
        sections=[each for each in sections if each.tables or each.charts or each.paragraphs],
        data={key: value for each in sections for key, value in each.data.items()},
        comparisons=pair.comparisons,
        metrics=pair.results.metrics,
        against=against,
    )


def as_study(report: Report) -> Report:
    """Puts what the members show before the findings on their base."""
    if has_only_seeds(report):
        verdict, headline, sentence = study.conclude_seeds(report.members)
        summary = study.over_seeds(report)
    else:
        verdict, headline, sentence = study.conclude_entries(report)
        summary = study.side_by_side(report)
    models = {e.name: [run.evaluations["trained"] for run in e.runs] for e in entries(report)}
    across = against_difficulty(models), call_trees(models), each_base(report)
    topics = [summary, *filter(None, (*across, over_training(report)))]
    of_base = (
        replace(each, title=f"{each.title} (base)", headline="controls" in each.data)
        for each in report.sections
    )
    return replace(
        report,
        verdict=verdict,
        headline=headline,
        sentence=sentence,
        sections=[*topics, *of_base],
        data=report.data | {key: value for each in topics for key, value in each.data.items()},
    )


def pooled_warnings(own: Sequence[str], members: Mapping[str, Report]) -> tuple[str, ...]:
    """Each warning once, with the members' names unless it holds for all."""
    holders: dict[str, list[str]] = {}
    for name, member in members.items():
        for warning in dict.fromkeys(member.warnings):
            holders.setdefault(warning, []).append(name)
    return (
        *own,
        *(
            warning if len(names) == len(members) else f"{', '.join(names)}: {warning}"
            for warning, names in holders.items()
            if warning not in own
        ),
    )


def choose_margin(margin: float | None, results: RunResults) -> float:
    if margin is None:
        margin = DEFAULT_MARGIN if results.margin is None else results.margin
    if not isinstance(margin, int | float) or not 0 <= margin < 1:
        raise UserError(
            f"The margin is {margin!r}. It is a difference in pass@k, at least 0 and below 1: "
            f"{DEFAULT_MARGIN} is three points."
        )
    return margin
