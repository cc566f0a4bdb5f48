"""A store that has lost or damaged any one file mends itself, or says how."""

import json
import re
from pathlib import Path

import pytest

from results.store.ledger import Ledger
from tests.store.sweeps import contents, make_runs, new_sweep, running
from tests.support import invoke

# The advice of a verdict, to repeat the command with more seeds, is no remedy.
REMEDY = re.compile(r"repeat (the sweep's|its) command|repeat the command(?! with)", re.IGNORECASE)
NEEDS_A_RUN = {"runs", "tests", "weights", "matches"}
KINDS = [*sorted(NEEDS_A_RUN), "sweeps", "halves", "looks", "costs", "setups", "format.json"]


def begin(kind):
    """Store a finished sweep. Returns its state, its folder, and a file of this kind on which its verdict rests."""
    with running(new_sweep(candidates=2, halved=kind == "halves")) as (state, folder):
        run = state.plan.confirmation[-1]
    names = {
        "weights": state.evidence.runs[run.id].weights_sha256,
        "matches": state.evidence.held_out_score(run).matches,
        **dict.fromkeys(("runs", "tests", "halves"), run.id.key(state.sweep.experiment)),
    }
    store = Path(state.ledger.store.address)
    [name] = [name for name in contents(store) if name.startswith(kind) and names.get(kind, "") in name]
    return state, folder.path, store / name


def status_of(out):
    return json.loads(invoke("status", out, "--json").stdout)


@pytest.mark.parametrize("kind", KINDS)
def test_a_lost_file_is_mended_or_the_remedy_is_given_and_works(project, kind):
    state, out, file = begin(kind)
    before = status_of(out)
    file.unlink()
    for command in ("status", "report"):
        result = invoke(command, out)
        assert result.exit_code == (2 if kind == "sweeps" else 0)
        assert bool(REMEDY.search(result.output)) == (kind in NEEDS_A_RUN | {"sweeps"}), result.output

    state.ledger.save_sweep(state.sweep)
    mended, asked = make_runs(state.ledger, state.sweep)
    assert len(asked) == (kind in NEEDS_A_RUN)
    assert (status_of(out), mended.judge()) == (before, state.judge())


@pytest.mark.parametrize("kind", ["runs", "tests", "matches", "sweeps", "halves", "looks", "costs", "format.json"])
def test_a_damaged_file_is_named_with_the_remedy(project, kind):
    _, out, file = begin(kind)
    file.write_bytes(file.read_bytes()[:9])
    assert invoke("status", out).exit_code in (0, 1)
    output = " ".join(invoke("report", out).output.split())
    assert f"{file} is damaged" in output
    assert REMEDY.search(output)


def test_scores_on_the_halves_of_val_that_are_lost_with_their_matches_are_asked_for_again(project):
    state, out, file = begin("halves")
    run = state.plan.confirmation[-1]
    file.unlink()
    state.ledger.store.delete(f"matches/{state.evidence.runs[run.id].matches}")
    status = status_of(out)
    assert (status["counts"]["waiting"], bool(REMEDY.search(status["notes"][0]))) == (1, True)
    assert make_runs(Ledger(state.ledger.store), state.sweep)[1] == {run.id}


def test_a_folder_that_has_lost_its_pointer_says_how_to_make_it_again(project):
    _, out, _ = begin("runs")
    (out / "sweep.json").unlink()
    result = invoke("status", out)
    assert (result.exit_code, "attnsweep report FOLDER --store STORE" in result.output) == (2, True)
    assert invoke("report", out, "--store", "sweeps/store").exit_code == 0
    assert status_of(out)["stage"] == "finished"
