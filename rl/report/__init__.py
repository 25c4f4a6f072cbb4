"""Evaluations in; a terminal summary, a web page, JSON, Markdown and figures out.

`rl.results` reads the files, `build` makes a `Report` of them with a section from each topic in
`evidence`, and `terminal` and `write` show it.
"""

from rl.report.build import build_report
from rl.report.report import Report
from rl.report.terminal import print_report
from rl.report.write import report_folder, write_report
from rl.results.options import ReadOptions

__all__ = ["ReadOptions", "Report", "build_report", "print_report", "report_folder", "write_report"]
