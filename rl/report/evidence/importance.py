from rl.report.paired import PairedEvaluation
from rl.report.report import Section


def importance(pair: PairedEvaluation) -> Section | None:
    return None
