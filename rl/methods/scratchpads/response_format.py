"""Puts the section `traces` into recipes and SFT sources, as their response format."""

import random
from dataclasses import dataclass
from typing import Self

from rl.core.types import Problem
from rl.methods.scratchpads.settings import Traces
from rl.methods.scratchpads.writing import write_response
from rl.sampling.response_format import Piece, ResponseFormat
from rl.sampling.settings import SamplingSettings
from rl.training.sft.settings import SftSource


@dataclass(frozen=True, kw_only=True)
class TraceFormat(ResponseFormat):
    traces: Traces

    @classmethod
    def of(cls, traces: Traces) -> Self:
        return cls(
            traces=traces,
            tag=traces.tag,
            has_default_tag="tag" not in traces.model_fields_set,
            tag_key="traces.tag",
            is_answer_first=traces.form == "answer-first",
            is_always_right=traces.paths == "solution",  # most guesses are meant to be wrong
        )

    def write(self, problem: Problem, rng: random.Random) -> list[Piece]:
        return write_response(problem, self.traces, rng)


class TraceKeys(SamplingSettings):
    traces: Traces = Traces()

    @property
    def response_format(self) -> TraceFormat:
        return TraceFormat.of(self.traces)


class SourceTraceKeys(SftSource):
    traces: Traces = Traces()

    def response_format(self, settings: SamplingSettings) -> TraceFormat:
        return TraceFormat.of(self.traces.laid_over(settings.keys_of(TraceKeys).traces))
