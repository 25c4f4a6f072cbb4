"""Render, sample, grade: the one way in which training and evaluation attempt a problem."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rewards import Verdict
from rewards.thinking import opened_tag
from rl.config.recipe import Recipe
from rl.config.strategy import Strategy
from rl.console import warn
from rl.core import Decoding, Problem, RewardModel, Rollout, Sampler, Span, Task, UserError
from rl.prompts import PromptFormat, choose_format
from rl.strategies import start_attempt
from rl.strategies.context import StrategyContext
from rl.strategies.instructions import with_instructions
from rl.strategies.scheduler import run_attempts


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
    """What a grader reads: the rollout's text, with the tag that the prompt opened for it."""
    return opened_tag(rollout.prompt.text) + rollout.text


@dataclass(frozen=True)
class Harness:
    task: Task
    prompt_format: PromptFormat
    decoding: Decoding
    sampler: Sampler
    strategy: Strategy = Strategy()  # noqa: RUF009 (frozen)
    reward_model: RewardModel | None = None
    tag: str = "scratch"
    truncates: bool = False

    def prompt(self, problem: Problem, strategy: Strategy | None = None) -> Span:
        def without(head: int) -> Span:
            text = with_instructions(problem.text[head:], strategy or self.strategy)
            return self.sampler.prompt(self.prompt_format.render(replace(problem, text=text)))

        whole = without(0)
        if not self.truncates or self._fits(whole):
            return whole
        heads = range(len(problem.text))
        head = bisect_left(heads, True, key=lambda head: self._fits(without(head)))
        return without(head) if head in heads else whole

    def _fits(self, prompt: Span) -> bool:
        limit = self.sampler.context_length
        return not limit or prompt.length + self.decoding.max_tokens <= limit

    def _pose(self, problem: str, strategy: Strategy) -> Span:
        """Whole: a sub-call on part of its piece would be wrong, and nobody would know."""
        return replace(self, truncates=False).prompt(Problem("", problem, ""), strategy)

    def ask(self, problem: str, prompt: Span, seed: int) -> StrategyContext:
        first = getattr(self.task, "answer", None) == "first"
        models = self.sampler, self.strategy, self.reward_model
        asked = problem, prompt, self.decoding, seed
        by_text = getattr(self.task, "votes_by_text", False)
        return StrategyContext(*asked, *models, first, by_text, tag=self.tag, pose=self._pose)

    def roll_out(self, jobs: Sequence[tuple[Problem, int]]) -> list[Rollout]:
        problems = {problem.id: problem for problem, _ in jobs}
        prompts = {id_: self.prompt(problem) for id_, problem in problems.items()}
        attempts = [start_attempt(self.ask(p.text, prompts[p.id], seed)) for p, seed in jobs]
        return run_attempts(attempts, self.sampler, self.reward_model)

    def that_fit(self, problems: Sequence[Problem], cap: int | None = None) -> list[Problem]:
        """The first `cap` problems whose prompt leaves room for a whole response."""
        limit = self.sampler.context_length
        fitting: list[Problem] = []
        too_long = []
        for problem in problems:
            if len(fitting) == cap:
                break
            if limit and not self._fits(self.prompt(problem)):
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
        """One graded rollout for each (problem, seed)."""
        verdicts: dict[tuple[str, str], Verdict] = {}
        graded = []
        for (problem, seed), rollout in zip(jobs, self.roll_out(jobs), strict=True):
            key = problem.id, response_of(rollout)
            if key not in verdicts:
                verdicts[key] = self.task.grade(key[1], problem)
            graded.append(Graded(problem, rollout, verdicts[key], seed))
        return graded


def eval_harness(recipe: Recipe, sampler: Sampler, hint: str | None = None) -> Harness:
    """It draws single samples."""
    prompt_format, settings = choose_format(recipe, sampler.has_chat_template, hint), recipe.eval
    decoding = Decoding(
        recipe.sampling.max_tokens,
        settings.temperature,
        settings.top_p,
        settings.top_k,
        prompt_format.stop,
    )
    task, truncates = recipe.task.source(settings.split), recipe.prompt.truncate
    return Harness(
        task, prompt_format, decoding, sampler, tag=recipe.traces.tag, truncates=truncates
    )


def training_harness(recipe: Recipe, sampler: Sampler) -> Harness:
    """Tools are part of the policy. A search or a vote only chooses among its samples."""
    harness = eval_harness(recipe, sampler)
    return with_strategy(harness, recipe.strategy) if recipe.strategy.uses_tools else harness


def with_strategy(harness: Harness, strategy: Strategy) -> Harness:
    if strategy.cue is None:
        has_tags = harness.prompt_format.style in ("scratchpad", "r1-zero")
        strategy = strategy.model_copy(update={"cue": "<answer>" if has_tags else "Final answer:"})
    if strategy.steps and not harness.sampler.can_recurse:
        raise UserError("strategy.steps is for a latent model, and this is none. Unset it.")
    reward_model = None
    if strategy.rates and strategy.reward_model:
        from rl.backends.reward_model import LocalRewardModel

        reward_model = LocalRewardModel(strategy.reward_model)
    decoding = replace(harness.decoding, steps=strategy.steps)
    return replace(harness, decoding=decoding, strategy=strategy, reward_model=reward_model)
