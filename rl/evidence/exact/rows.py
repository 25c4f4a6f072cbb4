"""What exact pass@k stores in the trained model's evaluation."""

FILE = "exact.jsonl"
FAIR_FILE = "exact-fair.jsonl"  # with each model at the settings that its search chose
