"""Evaluations in; a terminal summary, a web page, JSON, Markdown and figures out.

It reads files, never a model. `inputs` finds the evaluations, a reader such as `samples` turns each
into an `Evaluation`, `build` makes a `Report` of them, and `terminal` and `write` show it.
"""

from rl.report.build import build_report
from rl.report.inputs import report_folder
from rl.report.options import ReadOptions
from rl.report.results import Report
from rl.report.terminal import print_report
from rl.report.write import write_report

__all__ = ["ReadOptions", "Report", "build_report", "print_report", "report_folder", "write_report"]
