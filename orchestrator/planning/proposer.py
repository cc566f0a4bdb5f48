"""Optuna as a pure function: the same results so far always give the same next batch."""

import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import optuna
from optuna.distributions import BaseDistribution

from results.plan import Proposal
from search_spaces.candidates import Candidate

ASKS = 12  # for each place in a batch, after which the sampler has only repeats to offer and chance takes over


class Proposer:
    """Builds a new Optuna study from the history for every batch, so that a restarted search proposes the same."""

    def __init__(
        self,
        suggest: Callable[[optuna.Trial], Candidate],
        distributions: Mapping[str, BaseDistribution],
        sampler: Callable[[int], optuna.samplers.BaseSampler],
    ) -> None:
        """`suggest` turns an Optuna trial into a candidate. `sampler` makes a sampler from a seed."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.suggest = suggest
        self.distributions = distributions
        self.sampler = sampler
        self._batches: dict[object, list[Proposal]] = {}

    def _study(self, history: Sequence[Proposal], **options: Any) -> optuna.Study:
        study = optuna.create_study(direction="maximize", **options)
        for candidate, parameters, value in history:
            trial = optuna.trial.create_trial(
                state=optuna.trial.TrialState.FAIL if value is None else optuna.trial.TrialState.COMPLETE,
                value=value,
                params=parameters,
                distributions={name: self.distributions[name] for name in parameters},
                user_attrs={"candidate": candidate.name, "setting": dict(candidate.settings[0])},
            )
            study.add_trial(trial)
        return study

    def to_sqlite(self, history: Sequence[Proposal], name: str) -> bytes:
        """Return the study as an SQLite file, for optuna-dashboard."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "study.db")
            storage = optuna.storages.RDBStorage(f"sqlite:///{quote(str(file))}")
            self._study(history, storage=storage, study_name=name)
            storage.engine.dispose()
            return file.read_bytes()

    def batch(self, history: Sequence[Proposal], size: int) -> list[Proposal]:
        """Up to `size` networks that are not in `history`. Fewer means that no new one was found."""
        key = (size, *((proposal.candidate.network, proposal.value) for proposal in history))
        if key not in self._batches:
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                self._batches[key] = self._ask(history, size)
        return self._batches[key]

    def _ask(self, history: Sequence[Proposal], size: int) -> list[Proposal]:
        study = self._study(history, sampler=self.sampler(len(history)))
        seen = {proposal.candidate.network for proposal in history}
        found: list[Proposal] = []
        for asked in range(10 * ASKS * size):
            if asked == ASKS * size:
                study.sampler = optuna.samplers.RandomSampler(len(history))
            trial = study.ask()
            candidate = self.suggest(trial)
            if candidate.network in seen:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)  # which the sampler ignores
                continue
            seen.add(candidate.network)
            found.append(Proposal(candidate, trial.params, None))
            if len(found) == size:
                break
        return found
