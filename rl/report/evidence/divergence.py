from rl.report.paired import PairedEvaluation
from rl.report.report import Section


def divergence(pair: PairedEvaluation) -> Section | None:
    return None
