"""A methods paragraph, from the settings that the evaluations recorded as they were drawn."""

from collections.abc import Callable, Iterator, Mapping

from rl.core.console import plural
from rl.core.store.records import verifiers
from rl.verdict.readers.types import Evaluation
from rl.verdict.report import wording
from rl.verdict.report.checkpoints import about_validation, choice_of, how_chosen
from rl.verdict.report.rows import Selection
from rl.verdict.report.verdict import NEW_MEANS
from rl.verdict.report.wording import listed

UNNAMED = "test set"
ENGINES = {"local": "rlvr-lab's engine", "vllm": "vLLM", "openai": "an OpenAI-compatible server"}
GRADING = {
    "answer": lambda value: "taking the first answer" if value == "first" else "",
    "tolerance": lambda value: f"with a relative tolerance of {value:g}" if value else "",
    "allow_expressions": lambda on: "accepting unevaluated expressions" if on else "",
    "same_form": lambda on: "in the gold answer's form" if on else "",
}


def _named(label: str) -> str:
    return f"the {label}" if label == UNNAMED else label


def _base(report: Selection) -> Evaluation:
    return report.pairs[0].paired.own["base"]


def _models(report: Selection) -> Iterator[tuple[str, Evaluation]]:
    """The base, and each model that is compared with it."""
    yield report.pairs[0].run.labels.get("base") or _base(report).model, _base(report)
    for entry in report.entries:
        trained = entry.pooled.seeds[0].own["trained"]
        is_named = report.columns or "trained" in report.labels
        yield entry.name if is_named else trained.model, trained


def _by_benchmark(reports: Mapping[str, Selection], setting: Callable[[Evaluation], str]) -> str:
    """The base's setting, said once if all benchmarks share it."""
    where: dict[str, list[str]] = {}
    for label, report in reports.items():
        where.setdefault(setting(_base(report)), []).append(label)
    if len(where) == 1:
        return next(iter(where))
    return "; ".join(f"{text} on {listed(labels)}" for text, labels in where.items() if text)


def _sizes(label: str, report: Selection) -> str:
    run = report.pairs[0]
    base = run.evaluations["base"]
    samples = min(base.tallies[problem.id].samples for problem in run.problems)
    limit = base.settings("sampling").get("max_tokens")
    length = f" of up to {limit:,} tokens" if limit else ""
    problems = plural(len(run.problems), "problem")
    return f"{_named(label)} ({problems}, with {plural(samples, 'sample')}{length} each)"


def _decoding(evaluation: Evaluation) -> str:
    keys = evaluation.settings("sampling")
    cuts = [f"top-p {keys['top_p']:g}"] * (keys["top_p"] < 1)
    cuts += [f"top-k {keys['top_k']}"] * bool(keys["top_k"])
    engine = ENGINES.get(str(evaluation.record.get("backend")), "another backend")
    strategy = evaluation.settings("strategy").get("name")
    how = f" under the strategy {strategy}" if strategy else ""
    return f"{engine}{how}, with {listed(cuts) or 'no top-p or top-k cut'}"


def _prompt(evaluation: Evaluation) -> str:
    prompt, sampling = evaluation.settings("prompt"), evaluation.settings("sampling")
    form = "chat prompt" if prompt.get("style") == "chat" else "prompt"
    text = wording.template(prompt | {"stop": sampling.get("stop")}, whole=True)
    return f"temperature {sampling['temperature']:g} and the {form} {text}"


def _search(label: str, report: Selection) -> str:
    models: dict[str, list[str]] = {}
    for name, evaluation in _models(report):
        choice = evaluation.search["best"]
        prompt = wording.template(choice, whole=True)
        settings = f"temperature {choice['temperature']:g} and the prompt {prompt}"
        models.setdefault(settings, []).append(name)
    chosen = "; ".join(f"for {listed(names)}, {settings}" for settings, names in models.items())
    search = _base(report).search
    tried = f"{search['prompts']} prompts and {len(search['temperatures'])} temperatures"
    problems = plural(search["problems"], "problem")
    return f"On {_named(label)}, of {tried} tried on up to {problems}, these were: {chosen}."


def _grading(evaluation: Evaluation) -> str:
    keys = evaluation.settings("grading")
    return listed([text for key, say in GRADING.items() if (text := say(keys.get(key)))])


def _says_how(report: Selection) -> bool:
    """Whether its samples' settings were recorded. Other tools' files do not say."""
    return _base(report).settings("sampling").keys() >= {"temperature", "top_p", "top_k"}


def _settings(reports: Mapping[str, Selection]) -> Iterator[str]:
    yield f"Samples were drawn by {_by_benchmark(reports, _decoding)}."
    if searched := {label: report for label, report in reports.items() if report.prompts}:
        yield (
            "Each model was given the prompt and temperature with its best pass@k, chosen by "
            "successive halving on problems that are not reported. pass@1 is each model's best "
            "over the settings that were evaluated."
        )
        for label, report in searched.items():
            yield _search(label, report)
    if plain := {label: report for label, report in reports.items() if not report.prompts}:
        where = f"On {listed(list(plain))}, we" if searched else "We"
        yield f"{where} used {_by_benchmark(plain, _prompt)}."


def _users_graders(evaluation: Evaluation) -> str:
    """Names the user's functions that graded it, if any did."""
    code, task = evaluation.settings("grading").get("code", ()), evaluation.settings("task")
    names = [each[0] for each in code if isinstance(each, list)]
    if not names and (grader := (task.get("test") or task).get("grader")):  # an older record
        names = [grader.rpartition(":")[2]]
    if not names:
        return ""
    return f"by the custom {'graders' if len(names) > 1 else 'grader'} {listed(names)}"


def _is_mix(evaluation: Evaluation) -> bool:
    task = evaluation.settings("task")
    return bool((task.get("test") or task).get("mix"))


def _how_graded(reports: Mapping[str, Selection], base: Evaluation) -> Iterator[str]:
    by_rule, subject = {}, "Answers"
    for label, report in reports.items():
        graders, is_mix = _users_graders(_base(report)), _is_mix(_base(report))
        if graders:
            where = f" on {label}" if len(reports) > 1 else ""
            sources = " in the sources that have one" if is_mix else ""
            yield f"Answers{where} were graded {graders}{sources}."
            subject = "Any other answers"
        if is_mix or not graders:
            by_rule[label] = report
    if by_rule:
        rules = _by_benchmark(by_rule, _grading)
        release = base.settings("versions").get("rlvr-lab", "")
        version = max(verifiers(base.record))
        grader = f"version {version} of the verifier of rlvr-lab {release}".strip()
        yield f"{subject} were graded by rule, with {grader}{f' ({rules})' if rules else ''}."
    if base.settings("grading").get("truncated") == "wrong":
        yield "A response that was cut off before it marked an answer counted as wrong."


def methods(reports: Mapping[str, Selection]) -> str:
    """`reports` are by benchmark."""
    first = next(iter(reports.values()))
    (base, evaluation), *others = _models(first)
    tested = listed([_sizes(label, report) for label, report in reports.items()])
    names = listed([name for name, _ in others])
    sentences = [
        f"We compared {names} with {base} on {tested}."
        if others
        else f"We tested {base} on {tested}.",
        *filter(None, [how_chosen(first), *about_validation(choice_of(first))]),
        *(_settings(reports) if all(map(_says_how, reports.values())) else ()),
        *(_how_graded(reports, evaluation) if verifiers(evaluation.record) else ()),
        "pass@k is the unbiased estimate of Chen et al. (2021).",
    ]
    if any(pair.evaluations["base"].max_k for each in reports.values() for pair in each.pairs):
        sentences.append(
            "Beyond those samples, a problem was sampled only until its eighth success, and the "
            "try that ended its sampling was left out, which keeps the estimate unbiased."
        )
    if others:
        fewest = min(len(entry.rows) for entry in first.entries)
        seeds = f" and {fewest} training seeds" if fewest > 1 else ""
        sentences.append(
            f"Differences have confidence bands over paired problems{seeds}, which hold for all k "
            "at once."
        )
        sentences.append(wording.allowance(first.comparisons) or "The bands are at 95%.")
        sentences.append(
            f"Problems count as new if {NEW_MEANS}; their share has one-sided Clopper-Pearson "
            "bounds at the same level."
        )
    return " ".join(sentences)
