"""Evaluations in; a terminal summary, a web page, JSON, Markdown and figures out.

`readers` reads the files, and `rows` makes one table of them. A `Report` is a selection of its
rows, with a section from each topic. `terminal` and `write` show it.
"""

from rl.verdict.readers.options import ReadOptions
from rl.verdict.report.report import Report, build_report
from rl.verdict.report.terminal import print_report
from rl.verdict.report.write import report_folder, write_report

__all__ = ["ReadOptions", "Report", "build_report", "print_report", "report_folder", "write_report"]
