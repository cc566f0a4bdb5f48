"""The shape of a sweep: its candidates or its search, and how its runs are shared out."""

from typing import TYPE_CHECKING

from orchestrator.planning import race
from results.sweep import Rules
from search_spaces.candidates import Candidate, HostModel, expand
from search_spaces.errors import InputError
from search_spaces.space import Space

if TYPE_CHECKING:
    from orchestrator.planning.search import SearchStrategy


def listed_candidates(space: Space, host: HostModel) -> list[Candidate]:
    """Every candidate of a space. It is empty for a search for frequencies, which makes its own."""
    return [] if space.searches_frequencies else expand(space.axes, host)


class Design:
    """It follows from the space, the model and the rules alone, so it is known before the hardware or the store.

    Attributes:
        listed: See `listed_candidates`.
        search: What proposes candidates, unless all the listed ones are tried.
        screens: False for a lone candidate, which goes straight to confirmation.
        baseline_seeds: How many screening seeds the baseline gets.
        confirmation_seeds: How many fresh seeds the finalist and the baseline each get.
    """

    def __init__(self, space: Space, host: HostModel, rules: Rules) -> None:
        """Raises InputError if a setting is impossible, or if --max-runs leaves too few runs."""
        if rules.grid and space.searches_frequencies:
            raise InputError("--grid needs a list of candidates, and this space searches for its frequencies.")
        self.space = space
        self.host = host
        self.rules = rules
        self.listed = listed_candidates(space, host)
        self.search = None if rules.grid else self._make_search()
        self.confirmation_seeds = rules.seeds if rules.confirms else 0
        self.screens = len(self.listed) != 1 or not self.confirmation_seeds
        self.baseline_seeds = self._baseline_seeds()
        if rules.max_runs and rules.max_runs < self.fewest_runs:
            raise InputError(f"This sweep takes at least {self.fewest_runs} runs. Raise --max-runs, or lower --seeds.")

    def _make_search(self) -> "SearchStrategy | None":
        search, axes = self.space.search, self.space.axes
        if search is None or 0 < len(self.listed) <= search.trials:
            return None
        from orchestrator.planning import axis_search, frequency_search  # Optuna is slow to import

        if search.method == "optuna":
            return axis_search.AxisSearch(search, axes, self.host, self.listed)
        if search.method == "two_step":
            return frequency_search.TwoStep(axes, self.host)
        return frequency_search.FrequencySearch(search, axes, self.host)

    def _baseline_seeds(self) -> int:
        """The baseline's screening runs are only for comparison, so under a limit it gets no more than others."""
        rules = self.rules
        if not self.screens:
            return 0
        if rules.grid or not (rules.max_hours or rules.max_runs):
            return rules.seeds
        if rules.max_hours or not rules.max_runs:
            return 1
        fair_share = (rules.max_runs - 2 * self.confirmation_seeds) // (self._most_candidates + 1)
        return min(max(fair_share, 1), rules.seeds)

    @property
    def _most_candidates(self) -> int:
        return self.search.most_runs if self.search else len(self.listed)

    @property
    def known_candidates(self) -> list[Candidate]:
        """The candidates that can be named before any run has finished."""
        return self.listed or (self.search.first_candidates if self.search else [])

    @property
    def reserved_runs(self) -> int:
        """The runs of the baseline and of confirmation, which screening may not use up."""
        return self.baseline_seeds + 2 * self.confirmation_seeds

    @property
    def fewest_runs(self) -> int:
        if not self.screens:
            return self.reserved_runs
        if self.rules.grid:
            return self.reserved_runs + len(self.listed) * self.rules.seeds
        return self.reserved_runs + (self.search.fewest_runs if self.search else len(self.listed))

    @property
    def most_runs(self) -> int:
        """For a search or a race that drops nobody early."""
        candidates = self._most_candidates
        later_rounds = race.cost(race.schedule(candidates, self.rules.seeds), candidates, seeds_so_far=1)
        return self.reserved_runs + candidates + later_rounds

    @property
    def opening_runs(self) -> int:
        """How many runs can train side by side at the start."""
        if self.rules.grid or not self.screens:
            return self.fewest_runs
        return 1 + (self.search.first_batch if self.search else len(self.listed))
