"""The workloads of the speed benchmark. Every contender gets the same model, prompts and limits."""

import math
import random
from dataclasses import dataclass, field

MODEL = "HuggingFaceTB/SmolLM2-135M"
# The quickstart's sums, with the plain GRPO that TRL has too.
PLAIN_GRPO = "train={algorithm: grpo, prompts: 8, samples: 16, lr: 1.0e-5}"

TWO_WORKED_SHOTS = """\
Question: Mia has 14 stickers. She gets 9 more from her brother. How many stickers does she have?
Answer: Mia starts with 14 stickers and gets 9 more, so she has 14 + 9 = 23. The answer is 23.

Question: There are 6 trays with 7 rolls on each. The baker sells 10 rolls. How many rolls are left?
Answer: There are 6 * 7 = 42 rolls. After selling 10, there are 42 - 10 = 32. The answer is 32.

Question: {problem}
Answer:"""
SUM_SHOTS = "3 + 4 = 7\n25 - 18 = 7\n12 * 3 = 36\n"
# It ends open, so that samples part ways at once and there is little to share beyond it.
STORY = """\
The village of Harrow End keeps one mill, two bakeries and a ferry that crosses the river eleven \
times a day. In spring the council agreed to repair the old bridge, and asked each household what \
it could spare. The miller offered forty sacks of flour, to be sold at the autumn fair. The elder \
baker promised a tenth of her takings until the harvest, while the younger one, who had opened \
only that winter, said that he would feed the masons instead. The ferryman was against the whole \
plan, for reasons that everybody understood and nobody mentioned. A surveyor came from the city in \
May. She measured the three arches, tapped every pier with a small hammer, and reported that stone \
alone would cost nine hundred crowns, with timber, lime and wages adding half as much again. Heavy \
rain in June washed out the quarry road, so that carts had to go round the marsh and could carry \
two thirds of their usual load. By August the treasurer, a retired teacher with a taste for \
puzzles, had filled a notebook with figures that refused to balance. He suspected that somebody \
had been paid twice, or that a delivery had been counted which never came. One evening he called \
the council together, spread his papers across the long table in the schoolhouse, and said:"""
ESSAY = "Explain, step by step and with examples, how to add two long numbers by hand.\n"


def ragged(count: int, median: int, limit: int) -> list[int]:
    """As on MATH: log-normal, with one in fifty that runs to the limit."""
    rng = random.Random(0)
    lengths = [
        min(math.ceil(rng.lognormvariate(math.log(median), 0.6)), limit) for _ in range(count)
    ]
    for at in rng.sample(range(count), round(count / 50)):
        lengths[at] = limit
    return lengths


@dataclass(frozen=True)
class Step:
    """GRPO steps of the quickstart recipe under `PLAIN_GRPO`, with overrides."""

    title: str
    overrides: tuple[str, ...]
    steps: int  # ours, averaged from the first on
    stock_steps: int  # of which the fastest counts
    word_problems: bool = False
    endless: bool = False  # nothing stops a sample, and a random reward keeps every group live


@dataclass(frozen=True)
class Part:
    """What a slow peer is timed on. `scale` times that is at most its time for the whole."""

    scale: int
    prompts: int | None = None
    max_tokens: int | None = None


@dataclass(frozen=True)
class Draw:
    """Sampling at temperature 1."""

    title: str
    prompts: tuple[str, ...]
    samples: int
    max_tokens: int
    prompt_tokens: int | None = None  # keep the last so many
    stop: tuple[str, ...] = ()  # with none, not even the end token stops a sample
    parts: dict[str, Part] = field(default_factory=dict)  # by contender
    llama_options: tuple[str, ...] = ()  # the fastest of those tried
    median: int | None = None  # of ragged lengths, which no contender is told before it starts

    @property
    def lengths(self) -> list[int]:
        """Of each prompt's samples in turn."""
        count = len(self.prompts) * self.samples
        return (
            ragged(count, self.median, self.max_tokens)
            if self.median
            else [self.max_tokens] * count
        )


WORKLOADS: dict[str, Step | Draw] = {
    "step-short": Step("GRPO step, sums, 8 x 16, up to 8 tokens", (), steps=40, stock_steps=2),
    "step-words": Step(
        "GRPO step, 2-shot word problems, 4 x 16, up to 64 tokens",
        (
            f"prompt.template={TWO_WORKED_SHOTS}",
            'sampling.stop="\\n"',
            "sampling.max_tokens=64",
            "train.prompts=4",
        ),
        steps=5,
        stock_steps=1,
        word_problems=True,
    ),
    "step-chat": Step(
        "GRPO step, chat on word problems, 4 x 8, up to 192 tokens",
        (
            f"model={MODEL}-Instruct",
            "prompt.style=chat",
            "sampling.max_tokens=192",
            "train.prompts=4",
            "train.samples=8",
        ),
        steps=5,
        stock_steps=2,
        word_problems=True,
    ),
    "step-long": Step(
        "GRPO step, 2 x 8, 512 tokens, all groups live",
        ("sampling.stop=[]", "sampling.max_tokens=512", "train.prompts=2", "train.samples=8"),
        steps=1,
        stock_steps=1,
        endless=True,
    ),
    "sample-short": Draw(
        "Sampling, 4 prompts x 256 short answers",
        tuple(f"{SUM_SHOTS}{sum_} =" for sum_ in ("47 + 38", "85 + 69", "512 + 349", "768 + 157")),
        samples=256,
        max_tokens=8,
        stop=("\n",),
        parts=dict.fromkeys(("generate", "continuous_batching"), Part(4, prompts=1)),
    ),
    "sample-prompt": Draw(
        "Sampling, a 256-token prompt, 64 x 64 tokens",
        (STORY,),
        samples=64,
        max_tokens=64,
        prompt_tokens=256,
        parts={"continuous_batching": Part(1, max_tokens=24)},
        llama_options=("-fa", "off"),
    ),
    "sample-long": Draw(
        "Sampling, 16 x 1,024 tokens",
        (ESSAY,),
        samples=16,
        max_tokens=1024,
        parts={
            "continuous_batching": Part(8, max_tokens=128),
            "llama_cpp": Part(4, max_tokens=256),
        },
        llama_options=("-fa", "off"),
    ),
    "sample-ragged": Draw(
        "Sampling, 8 prompts x 32, ragged lengths of median 100 and up to 1,000",
        tuple(f"Question {number}. {ESSAY}" for number in range(1, 9)),
        samples=32,
        max_tokens=1000,
        median=100,
        parts={
            # Each call runs until its longest sample ends, which is 5,406 steps in all.
            "generate": Part(24, prompts=1, max_tokens=200),
            "continuous_batching": Part(1, max_tokens=100),
        },
        llama_options=("-fa", "on", "-kvu"),
    ),
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    floor: float | None = None
    peak: int | None = None  # bytes, for a contender that is a program of its own
