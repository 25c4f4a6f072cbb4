"""The tree of a recursive model's calls, and what each depth of it costs."""

from collections.abc import Iterator, Mapping, Sequence

from rl.core.store.files import Json
from rl.methods.tools.call_counts import CALLS, Tree, size_of
from rl.verdict.readers.types import Evaluation
from rl.verdict.report.pair import Pair
from rl.verdict.report.rows import Entry
from rl.verdict.report.section import Section, Table

SIBLINGS_SHOWN = 2
Models = Mapping[str, Sequence[Evaluation]]  # each has one for each seed


def _rows(tree: Tree, name: str) -> Iterator[list[str]]:
    read, written, below = tree
    yield [name or "root", f"{read:,}", f"{written:,}", f"{size_of(tree):,}"]
    stem = f"{name}." if name else ""
    for number, each in enumerate(below[:SIBLINGS_SHOWN], 1):
        yield from _rows(each, f"{stem}{number}")
    if rest := below[SIBLINGS_SHOWN:]:
        sums = [*(sum(each[at] for each in rest) for at in (0, 1)), sum(map(size_of, rest))]
        span = f"{stem}{SIBLINGS_SHOWN + 1}"
        if len(rest) > 1:
            span += f" to {stem}{len(below)}"
        yield [span, *(f"{each:,}" for each in sums)]


def call_trees(models: Models) -> Section | None:
    data: Json = {}
    costs, trees = [], []
    for name, evaluations in models.items():
        pairs = [(id_, CALLS.of(t)) for each in evaluations for id_, t in each.tallies.items()]
        if not (known := [(id_, calls) for id_, calls in pairs if calls]):
            continue
        samples, depths = sum(c.samples for _, c in known), max(len(c.by_depth) for _, c in known)
        data[name] = []
        for depth in range(depths):
            sums = [calls.by_depth[depth] for _, calls in known if depth < len(calls.by_depth)]
            means = [sum(column) / samples for column in zip(*sums, strict=True)]
            data[name].append(dict(zip(("calls", "read", "written"), means, strict=True)))
            costs.append([name, str(depth), *(f"{mean:,.1f}" for mean in means)])
        id_, largest = max(known, key=lambda each: size_of(each[1].largest))
        if size_of(largest.largest):
            header = ["call", "tokens read", "tokens written", "calls below it"]
            title = f"The largest tree of {name}, on problem {id_}"
            trees.append(Table(title, header, list(_rows(largest.largest, ""))))
    header = ["model", "depth", "calls", "tokens read", "tokens written"]
    table = Table("Cost by depth", header, costs, "Means of one attempt. The root is at depth 0.")
    return Section("The tree of calls", [], [table, *trees], [], {"calls": data}) if data else None


def calls(pair: Pair) -> Section | None:
    if pair.run.members:
        return None
    return call_trees({pair.name(role): [each] for role, each in pair.evaluations.items()})


def side_by_side(lines: Sequence[Entry]) -> Section | None:
    """Each of a study's trained models, under the recipe's prompt."""
    return call_trees(
        {entry.name: [pair.evaluations["trained"] for pair in entry.own_pairs] for entry in lines}
    )
