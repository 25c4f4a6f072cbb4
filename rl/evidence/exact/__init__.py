"""Exact pass@k, from bounds on each problem's chance of success."""
