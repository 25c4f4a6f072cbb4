import random
from dataclasses import replace

import numpy as np
import pytest

from rl.core.types import Decoding
from rl.sampling.engine.rows import Job
from rl.sampling.engine.scheduler import Scheduler, sample_all
from tests.engine.test_sampling import jobs_for, largest_error, never, on_tree, sample, samples
from tests.tiny import tiny_model


def rarely(tokens, stops):
    return tokens[:, -1] % 31 == 0


def test_a_finished_sample_gives_its_place_to_the_next_at_once():
    lengths = [200, *[10] * 40]
    jobs = [Job(i, (1, 2), Decoding(length), i) for i, length in enumerate(lengths)]
    scheduler, steps, most = Scheduler(on_tree("llama"), 220, never), 0, 0
    scheduler.add(jobs)
    while scheduler.is_busy:
        scheduler.step()
        steps, most = steps + 1, max(most, len(scheduler.rows.live))
    assert most < len(jobs)  # they did not all fit
    assert steps == 200  # and yet the short ones took no step of their own
    assert not scheduler.put_back


def test_memory_follows_the_tokens_that_are_drawn():
    scheduler = Scheduler(on_tree("llama"), 10_000, rarely)
    scheduler.add(jobs_for([(1, 2, 3)] * 30, Decoding(1000)))
    drawn = highest = 0
    while scheduler.is_busy:
        drawn += sum(len(job.tokens) for job in scheduler.step())
        highest = np.flatnonzero(scheduler.pool.holders).max(initial=highest)
    assert highest < drawn < 3000
    assert not scheduler.pool.holders.any()


def test_a_full_pool_puts_samples_back_and_changes_none():
    model, jobs = on_tree("llama"), jobs_for([(5, 6, 7), (5, 8)] * 4, Decoding(150))
    tight = Scheduler(model, 400, never)
    drawn = sample_all(tight, jobs)
    assert tight.put_back
    assert tight.pool.capacity == 400
    assert samples(drawn) == samples(sample(model, jobs, never))
    assert largest_error(tiny_model("llama"), drawn) < 1e-4


def test_a_later_turn_computes_only_what_is_new():
    scheduler = Scheduler(on_tree("llama"), 1000, never, has_turns=True)
    (first,) = sample_all(scheduler, jobs_for([tuple(range(1, 50))], Decoding(20)))
    before, context = scheduler.computed, (*first.context, *first.tokens, 7, 7)
    second = sample_all(scheduler, jobs_for([context], Decoding(5)))
    assert scheduler.computed - before == 1 + 2 + 4  # the first turn's last token too
    assert largest_error(tiny_model("llama"), second) < 1e-4


@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
@pytest.mark.parametrize("seed", range(4))
def test_jobs_that_come_at_random_into_a_small_pool_are_exact(family, seed):
    """Few tokens, so that contexts, responses and cached pages overlap in every way."""
    rng, model = random.Random(seed), on_tree(family, vocab_size=10)

    def play():
        rng.seed(seed)
        scheduler = Scheduler(model, rng.choice([30, 150]), never, has_turns=True)
        texts, done = [(1,)], []
        for turn in range(60):
            if rng.random() < 0.3:
                text = rng.choice(texts)
                context = text[: rng.randint(1, len(text))] + (2,) * rng.randint(0, 2)
                limits = rng.choices([1, 2, 5, 20, 90], [3, 3, 3, 3, 1], k=rng.randint(1, 4))
                decodings = [Decoding(limit, rng.choice([0.3, 1.0])) for limit in limits]
                scheduler.add(
                    Job((turn, i), context, d, rng.getrandbits(64)) for i, d in enumerate(decodings)
                )
            done += scheduler.step() if scheduler.is_busy else []
            texts += [job.context + job.tokens for job in done[-1:]]
        while scheduler.is_busy:
            done += scheduler.step()
        assert not scheduler.pool.holders.any()
        return done

    done = play()
    assert all(len(job.tokens) == job.decoding.max_tokens for job in done)
    assert largest_error(tiny_model(family, vocab_size=10), done) < 1e-4
    if not seed:
        assert play() == done  # to the bit


def test_a_listener_hears_each_token_and_can_end_its_sample():
    heard = []
    listened, other = jobs_for([(1, 2)] * 2, Decoding(9))
    listened = replace(listened, listener=lambda tokens: heard.append(tokens) or len(tokens) == 3)
    short, whole = sample(on_tree("llama"), [listened, other], never)
    assert heard == [short.tokens[:n] for n in (1, 2, 3)]
    assert (len(short.tokens), len(whole.tokens)) == (3, 9)
