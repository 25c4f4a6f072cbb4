"""The files that a reward model's run writes in its folder."""

LABELS = "labels.jsonl"  # how often each prefix of a solution was completed rightly
RATINGS = "ratings.jsonl"  # the model's scores of held-out solutions
