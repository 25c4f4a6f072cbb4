"""The topics that every report has, and the order of these and the added ones."""

from rl.verdict.report.topic import TOPICS, Topic
from rl.verdict.report.topics import distribution, levels, prose, search, tokens


def all_topics() -> list[Topic]:
    """Returns every topic, in the order of their sections."""
    return [
        Topic(search.search),
        *(topic for topic in TOPICS if topic.bears_on_verdict),
        Topic(levels.levels, of_study=levels.side_by_side),
        *(topic for topic in TOPICS if not topic.bears_on_verdict),
        Topic(prose.from_prose),
        Topic(distribution.distribution),
        Topic(tokens.tokens),
    ]
