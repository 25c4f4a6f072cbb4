"""From stored samples to the verdict and its report. It needs no torch."""
