"""Numbers as people read them. Scores are shown in points, from 0 to 100."""

from collections.abc import Iterable, Sequence

from results.analysis.statistics import Difference, Interval, Spread
from results.sweep import SplitName
from search_spaces.text import counted

NOTHING = "–"
SPLIT_NAMES: dict[SplitName, str] = {"test": "the test split", "val half": "the held-out half of val", "val": "val"}


def points(score: float | None) -> str:
    """Write a score, such as `41.20`."""
    return NOTHING if score is None else f"{100 * score:.2f}"


def signed_points(difference: float) -> str:
    """Write a difference, such as `+0.35`."""
    return f"{100 * difference:+z.2f}"


def span(interval: Interval) -> str:
    return f"{signed_points(interval[0])} to {signed_points(interval[1])}"


def percent(level: float) -> str:
    return f"{100 * level:.4g}%"


def seeds_of(count: int, total: int) -> str:
    """Write `on 2 of 5 seeds`."""
    return f"on {count} of {counted(total, 'seed')}"


def per_seed(scores: Iterable[float | None]) -> str:
    return " ".join(map(points, scores))


def mean_and_sd(spread: Spread | None) -> str:
    if spread is None:
        return NOTHING
    return points(spread.mean) if spread.sd is None else f"{points(spread.mean)} ± {points(spread.sd)}"


def difference_with_interval(difference: Difference | None) -> str:
    return f"{signed_points(difference.mean)} ({span(difference.interval)})" if difference else ""


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def listed(names: Sequence[str], most: int = 8) -> str:
    """Join names as a sentence does: `a, b and c`. A long list ends with how many more there are."""
    if len(names) > most:
        return f"{', '.join(names[: most - 1])} and {len(names) - most + 1} more"
    if len(names) > 1:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return "".join(names)
