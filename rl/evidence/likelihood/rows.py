"""What reach and divergence store in the trained model's evaluation, with a row a problem."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, TypedDict

from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from rl.core.store.files import read_rows
from rl.verdict.readers.hooks import EvidenceFile, rows_by_problem

Probability = Annotated[float, Field(ge=0, le=1)]
# A token's start and end in its text, and its probability and rank under the base.
Mark = tuple[NonNegativeInt, NonNegativeInt, Probability, PositiveInt | None]


class ReachRow(TypedDict):
    problem_id: str
    temperature: float
    base_perplexity: list[float]  # of the base's own samples
    trained_perplexity: list[float]  # of the trained model's right samples, also under the base
    paths: int  # the distinct right samples of the trained model, if the base had none
    log_mass: float | None  # the log of their summed probability under the base
    samples: int  # the size of the evaluation. If that is topped up, all is measured again


@dataclass(frozen=True)
class DivergenceRow:
    problem_id: str
    temperature: FiniteFloat
    log_ratios: Annotated[list[FiniteFloat], Field(min_length=1)]  # of whole responses
    tokens: NonNegativeInt
    parting: NonNegativeInt  # the tokens that training made at least twice as likely
    ranked: list[tuple[Probability, PositiveInt]]  # some of those, under the base
    shown: dict[str, list[Mark]]  # by a sample's text
    samples: int = 0  # as in `ReachRow`


@cache
def _divergence_reader() -> TypeAdapter[DivergenceRow]:
    return TypeAdapter(DivergenceRow)


def read_divergence(path: Path) -> dict[str, DivergenceRow]:
    """Reads the rows by problem. A damaged one is left out, and the report counts the rest."""
    rows = {}
    for values in read_rows(path):
        with suppress(ValidationError):
            row = _divergence_reader().validate_python(values)
            rows[row.problem_id] = row
    return rows


REACH = EvidenceFile[dict[str, ReachRow]]("reach.jsonl", rows_by_problem)
DIVERGENCE = EvidenceFile("divergence.jsonl", read_divergence)
