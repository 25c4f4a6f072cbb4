from rl.report.paired import PairedEvaluation
from rl.report.report import Section


def exact(pair: PairedEvaluation) -> Section | None:
    return None
