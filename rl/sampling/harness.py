"""Render, sample, grade: the one way in which training and evaluation attempt a problem."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rl.core.console import warn
from rl.core.markup import opening_in_markup
from rl.core.types import (
    Attempt,
    Decoding,
    Problem,
    Response,
    RewardModel,
    Rollout,
    Sampler,
    SampleRequest,
    Span,
    Task,
    UserError,
)
from rl.rewards import Verdict
from rl.rewards.thinking import Markers, as_graded, opened_tag, reply_so_far
from rl.sampling.prompts import PromptFormat, PromptKeys, choose_format, is_templated
from rl.sampling.settings import SamplingSettings
from rl.sampling.settings.strategy import Strategy
from rl.sampling.strategies.attempts import start_attempt
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scheduler import run_attempts
from rl.sampling.strategies.scoring import load_reward_model


@dataclass(frozen=True)
class Graded:
    problem: Problem
    rollout: Rollout
    verdict: Verdict
    seed: int

    @property
    def response(self) -> str:
        return response_of(self.rollout)


def response_of(rollout: Rollout) -> str:
    """Returns the rollout's text, after the tag or the opening words that the prompt gave it."""
    prompt = rollout.prompt
    if prompt.opening:
        return reply_so_far(prompt.text, opening=prompt.opening) + rollout.text
    return opened_tag(prompt.text) + rollout.text


@dataclass(frozen=True)
class Harness:
    """Puts problems to one model under one prompt and decoding, and grades what it writes."""

    task: Task
    prompt_format: PromptFormat
    decoding: Decoding
    sampler: Sampler
    strategy: Strategy = Strategy()  # noqa: RUF009 (frozen)
    reward_model: RewardModel | None = None
    tag: str = "scratch"
    truncates: bool = False
    truncated: str = "wrong"  # as `sampling.truncated`
    thinking: Markers = ()

    def prompt(self, problem: Problem, strategy: Strategy | None = None) -> Span:
        """Returns the problem's prompt. With `truncates`, a long question loses its start."""
        templated = None if problem.chat else self.sampler.as_templated(problem.text)
        if templated or is_templated(problem):
            text = templated or problem.text
            return replace(self.sampler.prompt(text), opening=opening_in_markup(text))

        def without(head: int) -> Span:
            """Returns the prompt without the first `head` characters of the question."""
            question = (strategy or self.strategy).with_instructions(problem.question[head:])
            span = self.sampler.prompt(self.prompt_format.render(problem.asking(question)))
            return replace(span, opening=problem.opening)

        whole = without(0)
        if not self.truncates or self._fits(whole):
            return whole
        # A binary search finds the fewest characters to drop.
        heads = range(len(problem.question))
        head = bisect_left(heads, True, key=lambda head: self._fits(without(head)))
        return without(head) if head in heads else whole

    def _fits(self, prompt: Span) -> bool:
        limit = self.sampler.context_length
        return not limit or prompt.length + self.decoding.max_tokens <= limit

    def fits(self, problem: Problem) -> bool:
        return not self.sampler.context_length or self._fits(self.prompt(problem))

    def _prompt_for(self, problem: str, strategy: Strategy) -> Span:
        """Returns the prompt of a strategy's sub-call, which is never truncated.

        A sub-call that saw only part of its piece would be wrong, and nobody would know.
        """
        return replace(self, truncates=False).prompt(Problem("", problem, ""), strategy)

    def context(self, problem: str, prompt: Span, seed: int) -> StrategyContext:
        return StrategyContext(
            problem=problem,
            prompt=prompt,
            decoding=self.decoding,
            seed=seed,
            sampler=self.sampler,
            settings=self.strategy,
            reward_model=self.reward_model,
            first_answer_counts=self.task.answer == "first",
            votes_by_text=self.task.votes_by_text,
            truncated=self.truncated,
            tag=self.tag,
            pose=self._prompt_for,
            thinking=self.thinking,
            style=self.prompt_format.style,
        )

    def for_problem(self, problem: Problem) -> "Harness":
        """Returns the harness without any stop strings that do not apply to this problem."""
        unused = set(self.prompt_format.stop) - set(self.prompt_format.stop_for(problem))
        if not unused:
            return self
        stop = tuple(each for each in self.decoding.stop if each not in unused)
        return replace(self, decoding=replace(self.decoding, stop=stop))

    def _single(self, prompt: Span, seed: int) -> Attempt:
        """Makes an attempt of one request, with none of a strategy's bookkeeping.

        Nearly every GRPO step samples in this way.
        """
        (reply,) = yield [SampleRequest((prompt,), self.decoding, seed)]
        return Rollout((prompt, reply.span), reply.finish, notes=reply.notes)

    def _start(self, problem: Problem, prompt: Span, seed: int) -> Attempt:
        if self.strategy.is_plain:
            return self._single(prompt, seed)
        # A long input is the question alone. The other turns of a chat stay in the prompt.
        text = problem.question if self.strategy.row.reads_long_input else problem.text
        return start_attempt(self.context(text, prompt, seed))

    def roll_out(
        self,
        jobs: Sequence[tuple[Problem, int]],
        on_finish: Callable[[int, Rollout], object] = lambda index, rollout: None,
    ) -> list[Rollout]:
        """Returns one rollout for each (problem, seed), and calls `on_finish` as each one ends."""
        problems = {problem.id: problem for problem, _ in jobs}
        prompts = {id_: self.prompt(problem) for id_, problem in problems.items()}
        harnesses = {id_: self.for_problem(problem) for id_, problem in problems.items()}
        attempts = []
        for problem, seed in jobs:
            attempts.append(harnesses[problem.id]._start(problem, prompts[problem.id], seed))
        has_turns = not self.strategy.is_plain
        return run_attempts(attempts, self.sampler, self.reward_model, on_finish, has_turns)

    def that_fit(self, problems: Sequence[Problem], cap: int | None = None) -> list[Problem]:
        """Returns the first `cap` problems whose prompt leaves room for a whole response."""
        limit = self.sampler.context_length
        fitting: list[Problem] = []
        too_long = []
        for problem in problems:
            if len(fitting) == cap:
                break
            if not self.fits(problem):
                too_long.append(problem.id)
            else:
                fitting.append(problem)
        if too_long:
            message = (
                f"{len(too_long)} problems ({', '.join(too_long[:5])}) leave no room for "
                f"{self.decoding.max_tokens} new tokens in the model's context of {limit}. "
                "Lower sampling.max_tokens, shorten the prompt, or set prompt.truncate=true."
            )
            if not fitting:
                raise UserError(f"All {message}")
            warn(f"{message} They are left out.")
        return fitting

    def attempt(self, jobs: Sequence[tuple[Problem, int]]) -> list[Graded]:
        """Returns a graded rollout for each (problem, seed).

        Our own grading overlaps with sampling. A user's grader is given the whole batch at the end.
        """
        if self.task.graders():
            return self.grade_all(jobs, self.roll_out(jobs))
        graded: dict[int, Graded] = {}
        verdicts: dict[tuple[str, str, str, bool], Verdict] = {}

        def on_finish(index: int, rollout: Rollout) -> None:
            problem, seed = jobs[index]
            key = problem.id, rollout.prompt.text, rollout.text, rollout.finish == "length"
            if key not in verdicts:
                verdicts[key] = self.grade(problem, rollout)
            graded[index] = Graded(problem, rollout, verdicts[key], seed)

        self.roll_out(jobs, on_finish)
        return [graded[index] for index in range(len(jobs))]

    def _response(self, problem: Problem, rollout: Rollout) -> Response:
        is_cut_off = rollout.finish == "length" and self.truncated == "wrong"
        prompt = rollout.prompt
        text = as_graded(prompt.text, rollout.text, self.thinking, prompt.opening)
        return Response(problem, text, rollout.text, rollout.tokens, is_cut_off)

    def grade(self, problem: Problem, rollout: Rollout) -> Verdict:
        return self.task.grade_all([self._response(problem, rollout)])[0]

    def grade_all(
        self, jobs: Sequence[tuple[Problem, int]], rollouts: Sequence[Rollout]
    ) -> list[Graded]:
        """Grades the rollout of each (problem, seed), as one batch."""
        problems, seeds = [problem for problem, _ in jobs], [seed for _, seed in jobs]
        verdicts = self.task.grade_all(list(map(self._response, problems, rollouts)))
        return list(map(Graded, problems, rollouts, verdicts, seeds))


def make_harness(
    keys: PromptKeys, task: Task, decoding: Decoding, sampler: Sampler, hint: str | None = None
) -> Harness:
    """Returns a harness that draws single samples, and stops where its prompt format says."""
    sampler.chat_template_kwargs = keys.sampling.chat_template_kwargs
    prompt = choose_format(keys, sampler.has_chat_template, hint)
    return Harness(
        task=task,
        prompt_format=prompt,
        decoding=replace(decoding, stop=(*prompt.stop, *sampler.turn_stops)),
        sampler=sampler,
        tag=keys.response_format.tag,
        truncates=keys.prompt.truncate,
        truncated=keys.sampling.truncated,
        thinking=keys.sampling.thinking or sampler.thinking,
    )


def training_harness(
    settings: SamplingSettings, task: Task, decoding: Decoding, sampler: Sampler
) -> Harness:
    """Returns the harness for training, which follows the strategy only if that uses tools.

    Tools are part of the policy, whereas a search or a vote only chooses among its samples.
    """
    harness = make_harness(settings, task, decoding, sampler)
    return with_strategy(harness, settings.strategy) if settings.strategy.uses_tools else harness


def with_strategy(harness: Harness, strategy: Strategy) -> Harness:
    """Returns a harness that makes each attempt by `strategy`, with any reward model loaded."""
    decoding = strategy.adapt_decoding(harness.decoding, harness.sampler)
    reward_model = load_reward_model(strategy.scorer) if strategy.scorer else None
    return replace(harness, decoding=decoding, strategy=strategy, reward_model=reward_model)
