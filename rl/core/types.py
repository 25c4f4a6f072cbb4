"""The vocabulary that every other module shares. `Verdict` lives in `rl.rewards`."""

import hashlib
import json
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

if TYPE_CHECKING:
    from rl.rewards import Verdict

Split = Literal["train", "validation", "test"]
Role = Literal["prompt", "model", "forced", "tool"]
Finish = Literal["stop", "length"]
Tokens = tuple[int, ...]
Chat = tuple[Mapping[str, str], ...]
TAGS = ("difficulty", "source")  # those of a problem that reports use


class UserError(Exception):
    """Something that the user can fix. The message names the cause and the fix."""


class BackendLost(UserError):
    """The backend will answer no further request."""


def stable_hash(*parts: object) -> int:
    """64 bits that depend on `parts` alone: on every machine, in every process."""
    return int.from_bytes(hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest())


def split_opening(chat: Chat) -> tuple[Chat, str]:
    """Return the finished turns, and the words of a last assistant message, to be continued."""
    if chat and chat[-1]["role"] == "assistant":
        return chat[:-1], chat[-1]["content"]
    return chat, ""


@dataclass(frozen=True)
class Problem:
    """One question and its gold answer.

    If it is a conversation, the model is given the messages in `chat`, and `text` is their
    transcript. So two problems that are asked differently always differ in `text`.
    """

    id: str
    text: str
    gold: str
    tags: Mapping[str, str] = field(default_factory=dict)
    solution: str = ""  # a worked one, where the source has it
    chat: Chat = ()  # empty if the problem is one message from the user
    options: tuple[str, ...] = ()  # of multiple choice, where `gold` is the right one's letter
    # Every cell of its row, which is kept only where a user's reward or grader can read it.
    columns: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def turns(self) -> Chat:
        """The messages up to the user's last."""
        return split_opening(self.chat)[0] or ({"role": "user", "content": self.text},)

    @property
    def opening(self) -> str:
        """The first words of the assistant's reply, if the problem gives them."""
        return split_opening(self.chat)[1]

    @property
    def question(self) -> str:
        """The user's last message."""
        return self.turns[-1]["content"]

    @property
    def user_text(self) -> str:
        """All that the user says. It decides the split, which no system message may change."""
        if not self.chat:
            return self.text
        return "\n\n".join(turn["content"] for turn in self.chat if turn["role"] == "user")

    def asking(self, question: str) -> "Problem":
        """Return a copy to make a prompt from, in which the user's last message is `question`."""
        if not self.chat:
            return replace(self, text=question)
        *earlier, _ = self.turns
        opening = self.chat[len(earlier) + 1 :]
        return replace(self, chat=(*earlier, {"role": "user", "content": question}, *opening))


@dataclass(frozen=True)
class Response:
    """What a grader or a reward is asked to score."""

    problem: Problem
    text: str  # with any start that the prompt gave it, such as an open think tag
    completion: str  # without that start, as TRL and verl pass it
    tokens: Tokens = ()
    is_cut_off: bool = False  # at the token limit, where that counts against it


class Task(Protocol):
    @property
    def answer(self) -> Literal["last", "first"]:
        """Which of a response's answers counts."""

    @property
    def votes_by_text(self) -> bool: ...

    def problems(self, split: Split) -> Sequence[Problem]:
        """The split's problems, in a fixed order whose every prefix is a fair sample."""

    def grade(self, response: str, problem: Problem) -> "Verdict": ...

    def grade_truncated(self, response: str, problem: Problem) -> "Verdict":
        """For a response that ran into the token limit."""

    def grade_all(self, responses: Sequence[Response]) -> list["Verdict"]: ...

    def graders(self) -> list[str]:
        """The user's functions that grade it, as `module:function`."""


@dataclass(frozen=True)
class Span:
    """A stretch of a rollout. Its role decides whether it carries loss and counts as usage."""

    role: Role
    text: str
    tokens: Tokens = ()  # empty where a backend hides them
    logprobs: tuple[float, ...] = ()  # of `tokens`, under the distribution they were drawn from
    hidden_tokens: int = 0  # counted by the backend, but not shown
    chat: Chat = ()  # a prompt's messages, for backends that apply the chat template themselves
    opening: str = ""  # the first words of the reply, if a prompt ends with them

    @property
    def length(self) -> int:
        return len(self.tokens) + self.hidden_tokens


def tokens_of(spans: Sequence[Span]) -> Tokens:
    return sum((span.tokens for span in spans), ())


@dataclass(frozen=True)
class Rollout:
    """One attempt at a problem: the prompt's span, then all that followed it."""

    spans: tuple[Span, ...]
    finish: Finish
    attempts: tuple["Rollout", ...] = ()  # sub-attempts, such as the samples behind a vote
    notes: Mapping[str, Any] = field(default_factory=dict)  # these go into its sample's row

    @property
    def prompt(self) -> Span:
        return self.spans[0]

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans[1:])

    @property
    def tokens(self) -> Tokens:
        return tokens_of(self.spans[1:])

    @property
    def inserted(self) -> list[tuple[int, int]]:
        """Where in `text` a tool wrote."""
        ends = list(accumulate(len(span.text) for span in self.spans[1:]))
        places = zip(self.spans[1:], ends, strict=True)
        return [(end - len(span.text), end) for span, end in places if span.role == "tool"]

    @property
    def loss_mask(self) -> list[int]:
        return [int(span.role == "model") for span in self.spans[1:] for _ in span.tokens]

    @property
    def generated_tokens(self) -> int:
        own = sum(span.length for span in self.spans if span.role == "model")
        return own + sum(attempt.generated_tokens for attempt in self.attempts)


@dataclass(frozen=True)
class Decoding:
    """How to draw tokens, and when to stop. Temperature 0 is greedy; top_k 0 is off."""

    max_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    stop: tuple[str, ...] = ()
    pause: str = ""  # ends a sample that is to be continued, and stays in its text

    @property
    def endings(self) -> tuple[str, ...]:
        return (*self.stop, self.pause) if self.pause else self.stop


@dataclass(frozen=True)
class StreamCallback:
    """A client that waits for a sample. Only the local backend streams it as it grows."""

    is_cancelled: Callable[[], bool]
    on_text: Callable[[str], None] | None = None  # the text so far, which is never taken back


@dataclass(frozen=True)
class SampleRequest:
    """A request to continue `context`. `seed` names the sample's own random stream."""

    context: tuple[Span, ...]
    decoding: Decoding
    seed: int
    stream: StreamCallback | None = None


@dataclass(frozen=True)
class ScoreRequest:
    """A request for the log-probability of each of `tokens` after `context`."""

    context: Tokens
    tokens: Tokens
    temperature: float = 1.0


@dataclass(frozen=True)
class Completion:
    span: Span
    finish: Finish
    paused: bool = False
    notes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RewardRequest:
    """A request for the reward model's score of each step of `response`."""

    problem: str
    response: str


@dataclass(frozen=True)
class StepScores:
    """Each has an entry for the bare problem, and then one for each step."""

    scores: tuple[float, ...]
    tokens: tuple[Tokens, ...]


@dataclass(frozen=True)
class ToolCall:
    """A request to run a tool. Those of one round run side by side."""

    run: Callable[[], Any]


class SampleQueue(Protocol):
    """Requests join at any time, under keys of the caller's choice."""

    def add(self, requests: Mapping[Any, SampleRequest]) -> None: ...

    def step(self) -> dict[Any, Completion]:
        """Does some of the work, and returns what that finished."""


class BatchQueue(SampleQueue):
    """For a backend that takes whole batches: a step finishes all that wait."""

    def __init__(self, sampler: "Sampler"):
        self.sampler = sampler
        self._waiting: dict[Any, SampleRequest] = {}

    def add(self, requests: Mapping[Any, SampleRequest]) -> None:
        self._waiting.update(requests)

    def step(self) -> dict[Any, Completion]:
        waiting, self._waiting = self._waiting, {}
        return dict(zip(waiting, self.sampler.sample(list(waiting.values())), strict=True))


class Sampler(Protocol):
    """What a backend implements. Replies come in the order of the requests.

    It inherits from this class, and declares in these attributes what it can do.
    """

    has_chat_template: bool = False
    context_length: int | None = None
    can_score: bool = False
    has_token_ids: bool = True  # in its spans. A server gives only text and a count
    can_continue_chat: bool = True  # from the middle of the assistant's turn
    schedules_itself: bool = False  # it budgets its own memory, and wants a long queue
    concurrency: int | None = None  # requests in flight, if it takes them one by one
    parameters: int | None = None  # those that a token is multiplied by, where known
    thinking: tuple[str, ...] = ()  # the markers around the model's thinking, where known
    turn_stops: tuple[str, ...] = ()  # the chat template's end of turn, if it is not one token
    chat_template_kwargs: Mapping[str, Any] = {}  # a harness sets the recipe's

    def prompt(self, content: str | Chat) -> Span:
        """Raw text or chat messages, as the span that the model will see."""

    def as_templated(self, text: str) -> str | None:
        """Return `text` as a whole prompt if the model's own chat template was applied to it."""
        return None

    def forced(self, text: str) -> Span:
        """Text that we write in the model's place."""

    def sample(self, requests: Sequence[SampleRequest]) -> list[Completion]: ...

    def queue(self, has_turns: bool = False) -> AbstractContextManager[SampleQueue]:
        """`has_turns` says that later requests may go on from the replies to earlier ones."""
        return nullcontext(BatchQueue(self))

    def score(self, requests: Sequence[ScoreRequest]) -> list[tuple[float, ...]]:
        raise UserError("This backend cannot score text. Set eval.backend=local.")


class RewardModel(Protocol):
    separator: str  # what ends a step
    labels: str  # what it learned from
    parameters: int

    def score(self, requests: Sequence[RewardRequest]) -> list[StepScores]: ...


Request = SampleRequest | ScoreRequest | RewardRequest | ToolCall
T = TypeVar("T")
# It yields a list of requests and is sent the list of their replies.
RequestGenerator = Generator[Sequence[Request], list[Any], T]
Attempt = RequestGenerator[Rollout]
