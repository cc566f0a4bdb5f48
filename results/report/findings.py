"""What a sweep shows besides its verdict, as sentences for the terminal and the report."""

import json

from results.analysis.summary import Summary
from results.report.cells import difference_with_interval

DEMONSTRATION = "This is a demonstration on generated images. Pass --data to test your own."
AXIS_LETTERS = "ca_x averages over the width, so it tells rows apart. ca_y averages over the height."


def findings(summary: Summary) -> list[str]:
    return [*axis_findings(summary), *frequency_findings(summary)]


def axis_findings(summary: Summary) -> list[str]:
    """A sentence for each axis, and for whether the gains of Coordinate Attention's two axes add up."""
    lines = []
    for effect in summary.axes:
        gap = f"{difference_with_interval(effect.gap)} points"
        if effect.gap.interval[0] > 0:
            lines.append(f"{effect.axis}: {effect.best} beats {effect.worst} by {gap}. That is more than seed noise.")
        else:
            lines.append(
                f"{effect.axis}: no value is shown to be better than another. "
                f"The largest gap is {gap}, and seed noise can explain it."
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
    return lines


def frequency_findings(summary: Summary) -> list[str]:
    """The finalist's frequencies, ready to paste, unless the verdict gives no reason to look at them again."""
    verdict = summary.verdict
    if verdict.outcome not in ("better", "inconclusive"):
        return []
    [judged] = [candidate for candidate in summary.candidates if candidate.name == verdict.candidate]
    pairs = judged.setting.get("frequencies")
    if judged.status != "finalist" or not isinstance(pairs, tuple):
        return []
    line = f"frequencies: [{json.dumps(pairs)}]"
    if verdict.outcome == "better":
        return [f"To use the finalist's frequencies in a space, write:  {line}"]
    return [f"The finalist's frequencies are not shown to help. To test them again in a space, write:  {line}"]
