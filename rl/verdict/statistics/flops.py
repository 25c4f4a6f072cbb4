"""The compute that samples cost, where they do not state it."""

from rl.core.store.files import Json


def estimate_flops(record: Json, tokens: float, rated_tokens: float) -> float | None:
    """Counts two for each parameter and token, of the model and of any that rated its samples."""
    if not (parameters := record.get("parameters")):
        return None
    return 2 * (parameters * tokens + (record.get("reward_model_parameters") or 0) * rated_tokens)
