"""How a worked response is laid out, and how one is written for SFT or for a prompt's shots."""

import random
from dataclasses import dataclass

from rl.core.types import Problem, UserError


@dataclass(frozen=True)
class Piece:
    """A stretch of a worked response."""

    text: str
    has_loss: bool  # False for what is only context, such as an injected error or a tool's output


class NoExample(UserError):
    """No worked response can be written for this problem."""


@dataclass(frozen=True)
class ResponseFormat:
    """The core writes no responses itself. A method that can write them subclasses this."""

    tag: str = "scratch"  # around the reasoning
    has_default_tag: bool = True  # the recipe did not choose it
    tag_key: str = ""  # the recipe key that would choose it, if there is one
    is_answer_first: bool = False  # the reasoning comes after the answer
    is_always_right: bool = True  # none of the written responses is meant to end wrong

    def write(self, problem: Problem, rng: random.Random) -> list[Piece]:
        """Returns a worked response to the problem, or raises `NoExample`."""
        raise NoExample(
            f"No method that writes worked responses is installed, so problem {problem.id} gets "
            "none. Give sft.data a file of responses, and leave prompt.shots unset."
        )
