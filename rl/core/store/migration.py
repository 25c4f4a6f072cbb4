"""Brings what earlier releases stored up to today's format. No other code knows older formats."""

# Recipe keys that earlier releases had, with what a recipe that still sets one is told.
REMOVED_KEYS: dict[str, str] = {
    "eval.extra_samples": "eval.base_tries does its work.",
}
