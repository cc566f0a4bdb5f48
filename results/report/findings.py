"""What a sweep shows besides its verdict, as sentences for the terminal and the report."""

import json

from results.analysis.summary import Summary
from results.report.cells import difference_with_interval

DEMONSTRATION = "This is a demonstration on generated images. Pass --data to test your own."
AXIS_LETTERS = "ca_x averages over the width, so it tells rows apart. ca_y averages over the height."


def findings(summary: Summary) -> list[str]:
    """A sentence for each axis, for whether Coordinate Attention's two axes add up, and for found frequencies."""
    lines = []
    for effect in summary.axes:
        judgement = "more than" if effect.gap.interval[0] > 0 else "within"
        lines.append(
            f"{effect.axis}: the best value, {effect.best}, differs from the worst, {effect.worst}, by "
            f"{difference_with_interval(effect.gap)} points. That is {judgement} seed noise."
        )
    for pair in summary.additivity:
        low, high = pair.excess.interval
        judgement = "may add up" if low <= 0 <= high else "do not add up"
        lines.append(
            f"The gain of {pair.candidate} differs from the sum of its two axes' gains by "
            f"{difference_with_interval(pair.excess)} points, so the gains {judgement}."
        )
    if any(candidate.setting.get("variant") in ("ca_x", "ca_y") for candidate in summary.candidates):
        lines.append(AXIS_LETTERS)
    for candidate in summary.candidates:
        pairs = candidate.setting.get("frequencies")
        if summary.verdict.outcome and candidate.status == "finalist" and isinstance(pairs, tuple):
            lines.append(f"To use the finalist's pairs in a space, write:  frequencies: [{json.dumps(pairs)}]")
    return lines
