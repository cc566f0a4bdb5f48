"""What other sweeps have already shown the user about a sweep's candidates.

Someone who tries a lucky candidate again must not be given the same lucky runs as new evidence.
Seeds come in blocks of a thousand. Screening has block 0, and a question confirms in one later block.
"""

from collections.abc import Callable, Collection, Sequence

from orchestrator.planning.design import Design, listed_candidates
from orchestrator.planning.planner import question_of
from results.store.records import FIRST_CONFIRMATION_SEED, EarlierUse, RunId
from results.sweep import Sweep
from search_spaces.candidates import BASELINE, Untrained

SEEDS_PER_BLOCK = FIRST_CONFIRMATION_SEED


def find_earlier_use(
    sweep: Sweep,
    design: Design,
    earlier: Sequence[Sweep],
    trained: Collection[RunId],
    found_better: Callable[[Sweep], bool],
) -> EarlierUse:
    """Choose a sweep's fresh seeds, and count the rivals from among which its candidates may have been picked.

    Args:
        sweep: The sweep that is about to start or to go on.
        design: Its design.
        earlier: The store's sweeps of the same experiment, the oldest first.
        trained: The store's finished runs of that experiment.
        found_better: Says whether one of the earlier sweeps has the outcome "better".
    """
    not_candidates = {BASELINE.network, Untrained(class_names=sweep.data.classes).network}
    seen = {run.network for run in trained} - not_candidates
    # A search for frequencies cannot list its candidates, so any network could be one of them.
    own = {candidate.network for candidate in design.listed} or seen
    rivals = len(seen - own) if seen & own else 0

    question = question_of(sweep.experiment, sweep.space, design.listed)
    same_question, sharing_candidates = [], []
    for other in earlier:
        listed = listed_candidates(other.space, other.host)
        if question_of(other.experiment, other.space, listed) == question:
            same_question.append(other)
        elif any(candidate.network in own for candidate in listed):
            sharing_candidates.append(other)

    for other in reversed(same_question):
        if other.rules.key_fields() == sweep.rules.key_fields() and other.data.test.digest == sweep.data.test.digest:
            return other.earlier_use  # the command is repeated, so nothing may change
    for other in reversed(same_question):
        if other.rules.confirms:  # its runs are this question's own, and the error budget allows for them
            return EarlierUse(first_fresh_seed=other.earlier_use.first_fresh_seed, rivals=rivals)

    # Another question may yet confirm a shared candidate in its block, even if it has not so far.
    taken_seeds = [run.seed for run in trained if run.network in own]
    taken_seeds += [other.earlier_use.first_fresh_seed for other in sharing_candidates if other.rules.confirms]
    first_seed = (max(taken_seeds, default=0) // SEEDS_PER_BLOCK + 1) * SEEDS_PER_BLOCK

    # The baseline's runs are shared between questions. But after a "better" they may be unlucky ones, and would
    # flatter the next candidate too.
    confirming = [other for other in earlier if other.rules.confirms]
    while any(other.earlier_use.first_fresh_seed == first_seed and found_better(other) for other in confirming):
        first_seed += SEEDS_PER_BLOCK
    return EarlierUse(first_fresh_seed=first_seed, rivals=rivals)


def needs_val_half(sweep: Sweep, design: Design) -> bool:
    """Whether the verdict would otherwise be reached on the images that chose its candidate."""
    is_chosen_on_val = design.screens or sweep.earlier_use.rivals > 0
    return sweep.rules.confirms and is_chosen_on_val and not sweep.has_test_split and sweep.data.val.images > 1
