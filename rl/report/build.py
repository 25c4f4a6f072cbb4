"""From run results to a `Report`, with one for each member of a study."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rl.analysis.verdict import DEFAULT_MARGIN
from rl.console import plural
from rl.core import UserError
from rl.report import wording
from rl.report.charts import each_base, over_training, verdict_panels
from rl.report.evidence import fair, gather, seeds, study, training
from rl.report.evidence.budget_seeds import budgets_over_seeds
from rl.report.evidence.budgets import budget_section
from rl.report.evidence.calls import call_trees
from rl.report.evidence.groups import against_difficulty
from rl.report.evidence.reward_models import reward_model_section
from rl.report.evidence.study import entries, has_only_seeds
from rl.report.evidence.tries import tries_side_by_side
from rl.report.labels import labelled_section
from rl.report.merging import said_once, warned_once
from rl.report.methods import UNNAMED
from rl.report.paired import PairedEvaluation, pair_up
from rl.report.report import AT_BEST, OWN_PROMPT, Report, Section
from rl.report.suite import paper_on
from rl.report.warnings import curve_warnings, mixed_verifiers, warnings_for
from rl.results import counts_file
from rl.results.labels import check_labels, count_models, labels_in_recipe, with_labels
from rl.results.options import ReadOptions
from rl.results.paths import read_results
from rl.results.types import Evaluation, RunResults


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
    if not (results.base or results.members or results.benchmarks):
        return training_alone(results)
    margin, k = choose_margin(margin, results), results.k if k is None else k
    report = report_on(results, margin, k)
    if results.benchmarks:
        benchmarks = {name: report_on(each, margin, k) for name, each in results.benchmarks.items()}
        return with_benchmarks(report, benchmarks, results.warnings)
    if results.labels and report.compares:
        task = results.base and results.base.record.get("task_label")
        return replace(report, paper=paper_on({str(task or UNNAMED): report}))
    return report


def training_alone(results: RunResults) -> Report:
    steps = plural(max(map(max, results.metrics.values())), "step")
    sentence = "No model has been evaluated yet. `rlvr run` with the same recipe gives a verdict."
    sections = list(filter(None, [training.training_section(results)]))
    data = {key: value for each in sections for key, value in each.data.items()}
    return Report(None, {}, (), None, f"{steps} of training", sentence, (), sections, data)


def with_benchmarks(report: Report, benchmarks: Mapping[str, Report], own: Sequence[str]) -> Report:
    paper = paper_on(benchmarks)
    report = replace(report, benchmarks=benchmarks, paper=paper)
    warnings = {label: each.shown.warnings for label, each in benchmarks.items()}
    if not report.is_suite:
        named = tuple(f"{label}: {text}" for label, texts in warnings.items() for text in texts)
        fair = report.fair and replace(report.fair, warnings=(*report.fair.warnings, *named))
        return replace(report, warnings=(*report.warnings, *named), fair=fair)
    return replace(
        report,
        headline=paper.headline,
        sentence=paper.sentence,
        warnings=warned_once(own, warnings),
        comparisons=next(iter(benchmarks.values())).comparisons if paper.table.note else 1,
    )


def report_on(results: RunResults, margin: float, k: int | None = None) -> Report:
    if results.base:
        pair = pair_up(results, results.base, margin, k)
        report = with_fair(report_on_pair(pair), pair, k)
    else:
        report = Report(None, {}, (), None, "", "", (), (), {}, comparisons=results.comparisons)
    report = replace(report, labels=results.labels, folder=results.folder)
    if report.fair:
        report = replace(report, fair=replace(report.fair, labels=results.labels))
    if results.owns_base:
        report = replace(report, counts_csv=counts_file.render(results, margin, k))
    if results.members:
        members = {
            name: report_on(replace(member, comparisons=results.comparisons), margin, k)
            for name, member in results.members.items()
        }
        own = (*results.warnings, *mixed_verifiers(evaluations_in(members.values())))
        report = replace(
            report,
            members=members,
            members_are=results.members_are,
            warnings=warned_once(own, {n: m.warnings for n, m in members.items()}),
            about=said_once({name: member.about for name, member in members.items()}),
        )
        report = with_fair_study(as_study(report), own)
    sections = budget_section(results.budgets), reward_model_section(results.ratings)
    compute = [each for each in sections if each]
    data = {key: value for each in compute for key, value in each.data.items()}
    clauses = [each.clause for each in compute]
    return replace(
        extended(report, *clauses),
        fair=report.fair and extended(report.fair, *clauses),
        sections=[*compute, *(labelled_section(each, results.labels) for each in report.sections)],
        data=report.data | data,
    )


def evaluations_in(reports: Iterable[Report]) -> Iterator[Evaluation]:
    for report in reports:
        yield from report.evaluations.values()
        yield from evaluations_in(report.members.values())


def extended(report: Report, *clauses: str) -> Report:
    return replace(report, sentence=" ".join(filter(None, (report.sentence, *clauses))))


def has_content(section: Section) -> bool:
    return bool(section.tables or section.charts or section.paragraphs)


def sentence_on(pair: PairedEvaluation) -> str:
    """What holds whatever the prompt, with no clauses from the evidence."""
    result = pair.overall
    sentence = result.sentence
    if result.comparison and result.is_untrained:
        sentence = f"{wording.NO_GRADIENT} {sentence}"
    if against := stand_in(pair):
        sentence += f" The base here is {against}, and not the model that this run started from."
    return sentence


def stand_in(pair: PairedEvaluation) -> str | None:
    against = pair.results.run.get("recipe", {}).get("eval", {}).get("against")
    return Path(against).name if against else None


def report_on_pair(pair: PairedEvaluation) -> Report:
    result, sections = pair.overall, gather(pair)
    warnings = (*warnings_for(pair), *fair.search_warnings(pair))
    missing = {"missing": dict(pair.results.run.get("missing", ()))}
    return Report(
        overall=result,
        evaluations=pair.evaluations,
        problems=pair.problems,
        verdict=result.comparison.verdict if result.comparison else None,
        headline=result.headline,
        sentence=" ".join([sentence_on(pair), *(each.clause for each in sections if each.clause)]),
        warnings=(*pair.results.warnings, *warnings),
        sections=list(filter(has_content, sections)),
        data={key: value for each in sections for key, value in each.data.items()} | missing,
        comparisons=pair.comparisons,
        metrics=pair.results.metrics,
        against=stand_in(pair),
        about=tuple(training.about(pair)),
    )


def with_fair(report: Report, pair: PairedEvaluation, k: int | None) -> Report:
    """Adds the same comparison with each model at its best, and puts its evidence first."""
    if not (best := fair.at_best(pair, k)):
        return report
    result, sections = best.overall, fair.sections(pair, best)
    # What the recipe's own curves call for is left to report.json, unless these call for it too.
    own_only = set(curve_warnings(pair)) - set(curve_warnings(best))
    new = [each for each in fair.fair_warnings(pair, best) if each not in report.warnings]
    new = [f"{wording.capital(AT_BEST)}, {each[0].lower()}{each[1:]}" for each in new]
    found = replace(
        report,
        overall=result,
        evaluations=best.evaluations,
        problems=best.problems,
        verdict=result.comparison.verdict if result.comparison else None,
        headline=result.headline,
        sentence=sentence_on(best),
        warnings=(*(each for each in report.warnings if each not in own_only), *new),
        sections=(),
        data={key: value for each in sections for key, value in each.data.items()},
        prompts=fair.prompts_tried(pair.evaluations),
    )
    general = [each for each in report.sections if each.under != OWN_PROMPT]
    clauses = [each.clause for each in (*sections, *general)]
    if report.verdict:
        clauses.append(own_verdict(report))
        clauses += [each.clause for each in report.sections if "controls" in each.data]
    # The terminal shows each topic once, so the recipe's own gives way where there are two.
    twins = {each.title for each in sections}
    own = [
        replace(each, headline=False) if each.title in twins else each
        for each in report.sections
        if each.under == OWN_PROMPT
    ]
    if not pair.results.members:  # a study has its own
        own.insert(0, own_result(report))
    return replace(
        report,
        fair=extended(found, *clauses),
        sections=[*filter(has_content, sections), *general, *own],
        warnings=(*report.warnings, *new),
    )


def own_verdict(report: Report) -> str:
    opening = f"{wording.capital(OWN_PROMPT)} alone,"
    if not report.verdict:
        return f"{opening} it is {study.verdicts_of(entries(report))}."
    found = report.pooled if report.members else report.overall
    assert found
    base, trained = (found.curves[role][-1] for role in ("base", "trained"))
    return (
        f'{opening} the verdict is "{report.headline}", with a pass@{found.k} of {base:.3f} for '
        f"the base and {trained:.3f} after training."
    )


def own_result(report: Report) -> Section:
    first = f"{wording.capital(report.headline)}. " if report.verdict else ""
    title, charts = wording.capital(OWN_PROMPT), []
    if report.overall:  # the main figure has the fair curves instead
        curves = verdict_panels(replace(report, fair=None, labels={}))[0]
        charts.append(replace(curves, name="recipe-prompt", title=f"pass@k {OWN_PROMPT}"))
    return Section(title, [first + report.sentence, report.scope], [], charts, under="")


def concluded(report: Report) -> tuple[Report, Section]:
    """A study with its verdict, and the table behind that."""
    verdict: str | None
    if has_only_seeds(report):
        report = replace(report, pooled=seeds.pool_seeds(report))
        verdict, headline, sentence = seeds.conclude_seeds(report.members, report.pooled)
        summary = seeds.over_seeds(report)
    else:
        verdict, headline, sentence = study.conclude_entries(report)
        summary = study.side_by_side(report)
    return replace(report, verdict=verdict, headline=headline, sentence=sentence), summary


def with_fair_study(report: Report, warnings: Sequence[str]) -> Report:
    """A study is fair as a whole only if all its members are. `warnings` are the study's own."""
    members = {name: member.fair for name, member in report.members.items() if member.fair}
    if len(members) < len(report.members):
        searched = [entry.fair for entry in entries(report) if entry.fair]
        clause = f"With each model at its best, it is {study.verdicts_of(searched)}."
        return extended(replace(report, fair=None), clause if searched else "")
    base = report.fair or replace(report, sections=(), data={})
    found, summary = concluded(replace(base, members=members, members_are=report.members_are))
    found = replace(
        found,
        prompts=min(member.prompts for member in members.values()),
        data=found.data | summary.data,
        warnings=warned_once(warnings, {name: member.warnings for name, member in members.items()}),
    )
    own_summary, *rest = report.sections
    own = own_result(report), replace(own_summary, headline=False)
    sections = [replace(summary, under=AT_BEST), *own, *rest]
    is_settled = report.pooled or not has_only_seeds(report)
    found = extended(found, own_verdict(report) if is_settled else "")
    return replace(report, fair=found, sections=sections)


def as_study(report: Report) -> Report:
    """Puts what the members show before the findings on their base."""
    report, summary = concluded(report)
    models = {e.name: [run.evaluations["trained"] for run in e.runs] for e in entries(report)}
    across = tries_side_by_side(entries(report)), against_difficulty(models), call_trees(models)
    more = budgets_over_seeds(report), *across, each_base(report), over_training(report)
    topics = [summary, *filter(None, more)]
    of_base = (
        replace(each, title=f"{each.title} (base)", headline="controls" in each.data)
        for each in report.sections
    )
    return replace(
        report,
        sections=[*topics, *of_base],
        data=report.data | {key: value for each in topics for key, value in each.data.items()},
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
