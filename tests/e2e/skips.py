"""Says at the end of a run what was skipped, and why."""

from collections import Counter, defaultdict
from pathlib import Path


def pytest_terminal_summary(terminalreporter):
    by_reason = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", []):
        topic = Path(report.location[0]).stem.removeprefix("test_")
        by_reason[report.longrepr[2].removeprefix("Skipped: ")][topic] += 1
    if by_reason:
        terminalreporter.section("skipped")
    for reason, topics in by_reason.items():
        terminalreporter.line(f"{sum(topics.values())} skipped: {reason}")
        terminalreporter.line("  " + ", ".join(f"{topic} ({count})" for topic, count in topics.items()))
