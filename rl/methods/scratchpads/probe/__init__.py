"""The probe: whether a model's answer follows its chain of thought when that is edited."""
