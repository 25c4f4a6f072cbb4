"""A methods paragraph, from the settings that the evaluations recorded as they were drawn."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from rl.console import plural
from rl.report import wording
from rl.report.evidence.fair import POOR_CHOICE
from rl.report.evidence.study import entries
from rl.report.report import Report
from rl.results.types import Evaluation
from rl.runs.records import verifiers

UNNAMED = "test set"
ENGINES = {"local": "rlvr-lab's engine", "vllm": "vLLM", "openai": "an OpenAI-compatible server"}
GRADING = {
    "answer": lambda value: "taking the first answer" if value == "first" else "",
    "tolerance": lambda value: f"with a relative tolerance of {value:g}" if value else "",
    "allow_expressions": lambda on: "accepting unevaluated expressions" if on else "",
    "same_form": lambda on: "in the gold answer's form" if on else "",
}


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _named(label: str) -> str:
    return f"the {label}" if label == UNNAMED else label


def _first_run(report: Report) -> Report:
    return entries(report)[0].runs[0] if report.members else report


def _models(report: Report) -> Iterator[tuple[str, Report, Evaluation]]:
    """The base, and each model that is compared with it."""
    first = _first_run(report)
    yield first.model("base"), first, first.evaluations["base"]
    for entry in entries(report):
        run = entry.runs[0]
        yield entry.name or run.model("trained"), run, run.evaluations["trained"]


def _by_benchmark(reports: Mapping[str, Report], setting: Callable[[Evaluation], str]) -> str:
    """The base's setting, said once if all benchmarks share it."""
    where: dict[str, list[str]] = {}
    for label, report in reports.items():
        where.setdefault(setting(_first_run(report).evaluations["base"]), []).append(label)
    if len(where) == 1:
        return next(iter(where))
    return "; ".join(f"{text} on {_listed(labels)}" for text, labels in where.items() if text)


def _sizes(label: str, report: Report) -> str:
    run = _first_run(report)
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
    return f"{engine}{how}, with {_listed(cuts) or 'no top-p or top-k cut'}"


def _prompt(evaluation: Evaluation) -> str:
    prompt, sampling = evaluation.settings("prompt"), evaluation.settings("sampling")
    form = "chat prompt" if prompt.get("style") == "chat" else "prompt"
    text = wording.template(prompt | {"stop": sampling.get("stop")}, whole=True)
    return f"temperature {sampling['temperature']:g} and the {form} {text}"


def _search(label: str, report: Report) -> str:
    models: dict[str, list[str]] = {}
    for at, (name, run, _) in enumerate(_models(report)):
        choice = run.data["chosen"]["trained" if at else "base"]
        prompt = wording.template(choice, whole=True)
        settings = f"temperature {choice['temperature']:g} and the prompt {prompt}"
        models.setdefault(settings, []).append(name)
    chosen = "; ".join(f"for {_listed(names)}, {settings}" for settings, names in models.items())
    search = _first_run(report).data["search"]["base"]
    tried = f"{search['prompts']} prompts and {len(search['temperatures'])} temperatures"
    problems = plural(search["problems"], "problem")
    return f"On {_named(label)}, of {tried} tried on up to {problems}, these were: {chosen}."


def _grading(evaluation: Evaluation) -> str:
    keys = evaluation.settings("grading")
    return _listed([text for key, say in GRADING.items() if (text := say(keys.get(key)))])


def _settings(reports: Mapping[str, Report]) -> Iterator[str]:
    yield f"Samples were drawn by {_by_benchmark(reports, _decoding)}."
    if searched := {label: report for label, report in reports.items() if report.prompts}:
        yield (
            "Each model was given the prompt and temperature with its best pass@k, chosen by "
            "successive halving on problems that are not reported."
        )
        for label, report in searched.items():
            yield _search(label, report)
            if any(POOR_CHOICE in warning for warning in report.warnings):
                yield (
                    "A model did worse there than with the original prompt and temperature, "
                    "which biases the comparison against it."
                )
    if plain := {label: report for label, report in reports.items() if not report.prompts}:
        where = f"On {_listed(list(plain))}, we" if searched else "We"
        yield f"{where} used {_by_benchmark(plain, _prompt)}."


def _how_graded(reports: Mapping[str, Report], base: Evaluation) -> Iterator[str]:
    rules = _by_benchmark(reports, _grading)
    version, release = max(verifiers(base.record)), base.settings("versions").get("rlvr-lab", "")
    grader = f"version {version} of the verifier of rlvr-lab {release}".strip()
    yield f"Answers were graded by rule, with {grader}{f' ({rules})' if rules else ''}."
    if base.settings("grading").get("truncated") == "wrong":
        yield "A response that was cut off before it marked an answer counted as wrong."


def methods(reports: Mapping[str, Report]) -> str:
    """`reports` are by benchmark. Other tools' samples do not say how they were drawn."""
    first = next(iter(reports.values()))
    (base, _, evaluation), *others = _models(first)
    tested = _listed([_sizes(label, report) for label, report in reports.items()])
    names = _listed([name for name, *_ in others])
    sentences = [
        f"We compared {names} with {base} on {tested}."
        if others
        else f"We tested {base} on {tested}.",
        *(_settings(reports) if "format" in evaluation.record else ()),
        *(_how_graded(reports, evaluation) if verifiers(evaluation.record) else ()),
        "pass@k is the unbiased estimate of Chen et al. (2021).",
    ]
    if others:
        seeds = f" and {first.seeds} training seeds" if first.seeds > 1 else ""
        sentences.append(
            f"Differences have confidence bands over paired problems{seeds}, which hold for all k "
            "at once."
        )
        sentences.append(wording.allowance(first.comparisons) or "The bands are at 95%.")
    return " ".join(sentences)
