"""The statistics: counts in, pass@k, bands and verdicts out. It reads no files."""
