"""The token tree: sampling and scoring that compute each distinct prefix once, in plain torch."""
