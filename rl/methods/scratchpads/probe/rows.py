"""What the probe stores in the trained model's evaluation."""

FILE = "probe.jsonl"
