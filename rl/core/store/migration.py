"""Brings what earlier releases stored up to today's format. No other code knows older formats."""

# Recipe keys that earlier releases had, with what a recipe that still sets one is told.
REMOVED_KEYS: dict[str, str] = {
    "eval.extra_samples": "eval.base_tries does its work.",
    "strategy.answer_tokens": "A forced answer has up to 64 tokens.",
    "strategy.block": "A block is an eighth of sampling.max_tokens, and at least 8 tokens.",
    "train.logged_rollouts": "Up to 16 samples of each step are kept in rollouts.jsonl.",
    "serve.queue": "Up to 256 completions wait in the queue.",
    "serve.max_bytes": "A request may have up to 1 MiB.",
}
