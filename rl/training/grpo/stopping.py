"""Tells a run that has lost its gradient from a sound one that has met a streak of dead batches."""

from collections.abc import Sequence

from rl.training.settings import Train
from rl.verdict.alerts import Row

# A streak must reach all three, so that a small batch waits for as much evidence as a large one.
LEAST_BATCHES, LEAST_GROUPS, LEAST_SAMPLES = 20, 128, 1024
# On a hard task a gradient is rare, so it must also be this many times the recent wait for one.
USUAL_WAITS, RECENT_WAITS = 15, 20


def _learns_from_equal_rewards(train: Train, batches: Sequence[Row]) -> bool:
    method = train.method
    if method.advantage or train.advantage or train.entropy or train.forward_kl:
        return True
    # A KL term pulls the policy back to its start, once a reward has moved it.
    return bool(train.kl) and any(row.get("equal_rewards") != 1 for row in batches)


def has_lost_gradient(train: Train, batches: Sequence[Row]) -> bool:
    """`batches` holds the metrics of each batch's first update. Controls are never stopped."""
    if not train.stop_without_gradient or train.method.spurious_reward:
        return False
    # Equal rewards can leave a rounding error for a gradient, so its norm is not enough.
    needs_spread = not _learns_from_equal_rewards(train, batches)
    live = [0]  # the numbers of the latest batches that had a gradient, or else the start
    for number in range(len(batches), 0, -1):
        row = batches[number - 1]
        if row.get("grad_norm") != 0 and not (needs_spread and row.get("equal_rewards") == 1):
            live.append(number)
        if len(live) > RECENT_WAITS + 1:
            live.remove(0)
            break
    last = max(live)
    usual_wait = (last - min(live)) / max(len(live) - 1, 1)
    samples = batches[-1]["sampled"] - (batches[last - 1].get("sampled", 0) if last else 0)
    has_evidence = samples >= max(LEAST_SAMPLES, LEAST_GROUPS * train.samples)
    return has_evidence and len(batches) - last >= max(LEAST_BATCHES, USUAL_WAITS * usual_wait)
