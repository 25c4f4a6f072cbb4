"""What reach and divergence store in the trained model's evaluation."""

REACH_FILE = "reach.jsonl"
DIVERGENCE_FILE = "divergence.jsonl"
