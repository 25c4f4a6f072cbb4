"""Stand-ins for a model and a reward model, for tests of what a strategy requests and chooses."""

from rl.core.streams import split_steps
from rl.core.types import Decoding, Sampler, Span, StepScores
from rl.sampling.backends.stops import complete
from rl.sampling.settings.strategy import Strategy
from rl.sampling.strategies.attempts import start_attempt
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scheduler import run_attempts


def span(role, text):
    return Span(role, text, tuple(text.encode()))


class Scripted(Sampler):
    """A token is a byte. `script` is the replies in turn, or gives one for a context and seed."""

    def __init__(self, script):
        replies = None if callable(script) else iter(script)
        self.script = (lambda *_: next(replies)) if replies else script
        self.contexts, self.batches = [], []

    def prompt(self, content):
        return span("prompt", content)

    def forced(self, text):
        return span("forced", text)

    def sample(self, requests):
        self.batches.append(len(requests))
        return [self.reply(request) for request in requests]

    def reply(self, request):
        self.contexts.append("".join(each.text for each in request.context))
        whole, decoding = self.script(self.contexts[-1], request.seed), request.decoding
        ends = [whole.index(end) + len(end) for end in decoding.endings if end in whole]
        drawn = whole[: min([*ends, decoding.max_tokens])]
        return complete(span("model", drawn), decoding, ended=drawn == whole)


class ScriptedRewardModel:
    separator, parameters = "\n", 1

    def __init__(self, score, labels="outcome"):
        self.of_step, self.labels = score, labels

    def score(self, requests):
        steps = [[f"{r.problem}\n", *split_steps(r.response, "\n")] for r in requests]
        return [
            StepScores(tuple(map(self.of_step, each)), tuple(tuple(step.encode()) for step in each))
            for each in steps
        ]


def attempt(model, reward_model=None, max_tokens=200, cap=None, problem="Q", **keys):
    settings = Strategy.extended()(
        reward_model="reward_model" if reward_model else None, cue="<answer>", **keys
    )
    prompt = model.prompt(f"{problem}\n")
    context = StrategyContext(
        problem, prompt, Decoding(max_tokens), 0, model, settings, reward_model
    )
    return run_attempts([start_attempt(context, cap)], model, reward_model)[0]
