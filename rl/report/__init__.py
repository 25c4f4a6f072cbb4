"""Evaluations in; a terminal summary, a web page, JSON, Markdown and figures out.

`rl.results` reads the files, and `rows` makes one table of them. A `Report` is a selection of its
rows, with a section from each topic in `evidence`. `terminal` and `write` show it.
"""

from rl.report.report import Report, build_report
from rl.report.terminal import print_report
from rl.report.write import report_folder, write_report
from rl.results.options import ReadOptions

__all__ = ["ReadOptions", "Report", "build_report", "print_report", "report_folder", "write_report"]
