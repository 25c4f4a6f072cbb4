"""Bounds on a problem's chance of success, from a walk of the model's token tree.

Finished responses never overlap, so the chances of the right ones add up to a lower bound. All that
was not walked may be right too, which gives the upper one.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rl.core.types import Decoding, Problem, Rollout, Span, Tokens
from rl.sampling.backends.local import LocalSampler
from rl.sampling.backends.stops import is_closing_tag
from rl.sampling.engine.draw import kept_weights
from rl.sampling.harness import Harness
from rl.verdict.statistics.passk import Floats

BRANCHES = 32  # the likeliest next tokens, which are looked at beside those of known texts
NODES_IN_BATCH = 640
MOST_ROUNDS = 32


@dataclass
class Walk:
    """One problem's tree. Each chance has an entry for each decoding."""

    problem: Problem
    prompt: Span
    known: dict[Tokens, set[int]]  # prefixes of known texts, and the tokens that follow them
    frontier: dict[Tokens, Floats]  # unfinished responses, and the chance of reaching each
    right: Floats
    skipped: Floats  # in tokens that were not looked at

    @property
    def bounds(self) -> Floats:
        """`[low, high]` for each decoding."""
        high = self.right + self.skipped + sum(self.frontier.values())
        return np.minimum(np.stack([self.right, high], 1), 1)


def spellings(harness: Harness, problem: Problem) -> set[str]:
    """Responses that give the gold answer at once, short of their stop."""
    gold, prompt = problem.gold, harness.prompt(problem).text
    forms = {gold, f"{int(gold):,}"} if gold.isdecimal() and len(gold) < 20 else {gold}
    space = "" if prompt[-1:].isspace() else " "
    # A stop such as ". " takes two tokens, and the second can only be read after the first.
    stops = (stop[0] for stop in harness.decoding.stop if stop[1:] and not is_closing_tag(stop))
    endings = {"", *stops}
    return {space + form + end for form in forms for end in endings}


def start_walk(
    harness: Harness, problem: Problem, texts: Iterable[str], drawn: Iterable[Tokens], ways: int
) -> Walk:
    """`texts` are yet to end, `drawn` are whole responses, and `ways` counts the decodings."""
    limit = harness.decoding.max_tokens
    known: dict[Tokens, set[int]] = defaultdict(set, {(): set()})
    written = {harness.sampler.forced(text).tokens for text in texts}
    for tokens in {*written, *drawn}:
        for length, token in enumerate(tokens[:limit]):
            known[tokens[:length]].add(token)
    known |= {tokens: known[tokens] for tokens in written if len(tokens) < limit}
    nothing = np.zeros(ways)
    return Walk(problem, harness.prompt(problem), dict(known), {(): nothing + 1}, nothing, nothing)


def batches_of(walks: Sequence[Walk], nodes: int) -> Iterator[list[Walk]]:
    batch: list[Walk] = []
    size = 0
    for walk in walks:
        # Prompts share their examples, so only a few of their tokens are counted.
        own = min(walk.prompt.length, len(walk.problem.text)) + len(walk.known) + nodes
        if batch and size + own > NODES_IN_BATCH:
            yield batch
            batch, size = [], 0
        batch.append(walk)
        size += own
    if batch:
        yield batch


def _chances(logits: Tensor, decoding: Decoding) -> Tensor:
    if decoding.temperature == 0:
        return torch.zeros_like(logits).scatter_(1, logits.argmax(1, keepdim=True), 1.0)
    weights = kept_weights(logits.clone(), decoding)
    return weights.div_(weights.sum(1, keepdim=True))


def _expand(
    walk: Walk, node: Tokens, likeliest: list[int], chances: Tensor, harness: Harness
) -> None:
    """`chances` is by decoding and token."""
    if (reach := walk.frontier.pop(node, None)) is None:
        return  # a known text that cannot be drawn, or that has ended sooner
    tokens = sorted({*likeliest, *walk.known.get(node, ())})
    masses = reach * chances[:, tokens].T.double().cpu().numpy()
    chances[:, tokens] = 0
    walk.skipped = walk.skipped + reach * chances.sum(1).cpu().numpy()
    children = {(*node, t): mass for t, mass in zip(tokens, masses, strict=True) if mass.any()}
    if not children:
        return
    sampler, decoding = harness.sampler, harness.decoding
    assert isinstance(sampler, LocalSampler)
    has_ended = sampler.codec.has_ended(np.array(list(children)), decoding.endings)
    for (child, mass), ended in zip(children.items(), has_ended, strict=True):
        if not ended and len(child) < decoding.max_tokens:
            walk.frontier[child] = mass
            continue
        reply = sampler.codec.completion(child, (), decoding)
        rollout = Rollout((walk.prompt, reply.span), reply.finish)
        if harness.grade(walk.problem, rollout).correct:
            walk.right = walk.right + mass


def run_walks(
    walks: Sequence[Walk], harness: Harness, decodings: Sequence[Decoding], nodes: int
) -> None:
    """Follows the known texts, and then the `nodes` likeliest prefixes of each problem."""
    assert isinstance(harness.sampler, LocalSampler)
    pages = sum(walk.prompt.length + len(walk.known) + nodes for walk in walks)
    logits_after = harness.sampler.tree_reader(pages)

    def expand(places: list[tuple[Walk, Tokens]]) -> None:
        left = iter(places)
        for logits in logits_after([walk.prompt.tokens + node for walk, node in places]):
            likeliest = logits.topk(min(BRANCHES, logits.size(1))).indices.tolist()
            chances = torch.stack([_chances(logits, decoding) for decoding in decodings], 1)
            for tokens, row in zip(likeliest, chances, strict=True):
                walk, node = next(left)
                # With no budget to walk on, only the ways to end a known text are of use.
                is_passed = not nodes and walk.known[node]
                _expand(walk, node, [] if is_passed else tokens, row, harness)

    expand([(walk, node) for walk in walks for node in sorted(walk.known)])  # parents come first
    at_once = max(2, nodes // MOST_ROUNDS)
    for spent in range(0, nodes, at_once):
        count = min(at_once, nodes - spent)
        expand([(walk, node) for walk in walks for node in _likeliest_nodes(walk, count)])


def _likeliest_nodes(walk: Walk, count: int) -> list[Tokens]:
    """Under the last decoding."""
    return heapq.nlargest(count, walk.frontier, key=lambda node: walk.frontier[node][-1])
