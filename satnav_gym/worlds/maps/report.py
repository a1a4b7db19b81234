"""The count of what a map gave, and of what was left out and why."""

from collections import Counter, defaultdict

MOST_EXAMPLES = 6


class MapReport:
    """Counts of features by what became of them, and within that by kind."""

    def __init__(self) -> None:
        self._used = Counter[str]()
        self._left_out: dict[str, Counter[str]] = defaultdict(Counter)

    def use(self, kind: str, count: int) -> None:
        self._used[kind] += count

    def leave_out(self, reason: str, kind: str, count: int = 1) -> None:
        if count:
            self._left_out[reason][kind] += count

    def lines(self) -> list[str]:
        """
        >>> report = MapReport()
        >>> report.leave_out("underground", "highway=primary", 2)
        >>> report.lines()
        ['Left out, underground: highway=primary (2)']
        """
        used = ", ".join(f"{count:,} {kind}" for kind, count in self._used.items())
        lines = [f"Used: {used}"] if used else []
        for reason, kinds in self._left_out.items():
            listed = [f"{kind} ({count:,})" for kind, count in kinds.most_common(MOST_EXAMPLES)]
            if others := sum(count for _, count in kinds.most_common()[MOST_EXAMPLES:]):
                listed.append(f"others ({others:,})")
            lines.append(f"Left out, {reason}: {', '.join(listed)}")
        return lines
