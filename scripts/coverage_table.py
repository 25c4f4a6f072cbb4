"""Prints the tables on keeping coverage in results/rl.md, from a study's exact pass@k.

    python -m scripts.coverage_table runs/keep-coverage [--mix STAGE]

Each problem's chance of success is the lower bound, under the evaluation's own decoding. `--mix`
adds rows for drawing each sample from either the base or that stage's model.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rl.core.store.files import read_rows
from rl.core.store.layout import EvalFolder
from rl.verdict.statistics.band import difference
from rl.verdict.statistics.passk import Floats

K = 256
BASE_SHARES = (0.1, 0.25, 0.5)


@dataclass(frozen=True)
class Chances:
    """Of success on each problem. `trained` has a row for each seed."""

    base: Floats
    trained: Floats
    sources: Sequence[str]

    def mixed(self, base_share: float) -> "Chances":
        mixture = base_share * self.base + (1 - base_share) * self.trained
        return Chances(self.base, mixture, self.sources)


def read_study(root: Path) -> dict[str, Chances]:
    """By the name of the arm or stage, whose seeds share their problems and their base."""
    folders = defaultdict(list)
    for path in sorted(root.glob("**/eval/trained/exact.jsonl")):
        parts = path.parents[2].relative_to(root).parts
        name = "/".join(part for part in parts if not part.startswith("seed-"))
        folders[name or root.name].append(EvalFolder(path.parent))
    return {name: _chances(seeds) for name, seeds in folders.items()}


def _chances(seeds: Sequence[EvalFolder]) -> Chances:
    rows = [list(read_rows(seed.root / "exact.jsonl")) for seed in seeds]
    base, trained = (
        np.array([[row[role]["cut"][0] for row in seed] for seed in rows])
        for role in ("base", "trained")
    )
    tags = {row["problem_id"]: row["tags"] for row in read_rows(seeds[0].problems)}
    sources = [tags[row["problem_id"]].get("source", "all") for row in rows[0]]
    # Each seed's right texts may raise the base's bound, so the highest is the closest.
    return Chances(base.max(axis=0), trained, sources)


def solved(chances: Floats, k: int) -> Floats:
    return 1 - (1 - chances) ** k


def _change(chances: Chances, k: int) -> str:
    after = solved(chances.trained, k)
    change = difference(solved(chances.base, k).tolist(), after.mean(axis=0).tolist())
    return f"{after.mean():.3f} [{change.low:+.3f}, {change.high:+.3f}]"


def _by_seed(chances: Chances, k: int) -> str:
    return ", ".join(f"{each:.3f}" for each in solved(chances.trained, k).mean(axis=1))


def overall(study: Mapping[str, Chances]) -> Iterator[Sequence[str]]:
    base = next(iter(study.values())).base
    yield "Model", "pass@1", f"pass@{K}", "pass@1 by seed", f"pass@{K} by seed"
    yield "base", f"{base.mean():.3f}", f"{solved(base, K).mean():.3f}", "", ""
    for name, each in study.items():
        yield name, _change(each, 1), _change(each, K), _by_seed(each, 1), _by_seed(each, K)


def by_source(study: Mapping[str, Chances]) -> Iterator[Sequence[str]]:
    first = next(iter(study.values()))
    groups = {name: np.array(first.sources) == name for name in sorted(set(first.sources))}
    yield "Model", *(f"{name} ({rows.sum()})" for name, rows in groups.items())
    models = {"base": first.base[None], **{name: each.trained for name, each in study.items()}}
    for name, chances in models.items():
        parts = (chances[:, rows] for rows in groups.values())
        yield name, *(f"{part.mean():.3f}, {solved(part, K).mean():.3f}" for part in parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--mix", metavar="STAGE")
    args = parser.parse_args()
    study = read_study(args.run)
    if not study:
        parser.error(f"{args.run} has no exact pass@k. Run it with eval.exact=true.")
    if args.mix and args.mix not in study:
        parser.error(f"--mix must be one of {', '.join(study)}.")
    shares = BASE_SHARES if args.mix else ()
    mixes = {f"{share:.0%} from the base": study[args.mix].mixed(share) for share in shares}
    for head, *rows in (overall(study | mixes), by_source(study)):
        for row in (head, ["---"] * len(head), *rows):
            print(f"| {' | '.join(row)} |")
        print()


if __name__ == "__main__":
    main()
