"""Stores and output folders that version 0.1 wrote."""

import json

import pytest

from results.store.ledger import Ledger
from tests.store.sweeps import FIXTURES, contents, copy_release_store, new_sweep, running, unpack_release_project
from tests.support import invoke, rows_of

PROJECT_SWEEP = "f7b0cd349e97b70d51a3b863ed9ce831"


def report_of(*arguments):
    result = invoke("report", *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def release_columns(rows, released_rows):
    return [{column: row[column] for column in released_rows[0]} for row in rows]


def test_a_store_opens_whole(tmp_path):
    store, out, released_rows = copy_release_store(tmp_path), tmp_path / "out", rows_of(FIXTURES / "store_v1")
    before = contents(store)
    [status] = json.loads(invoke("status", "--store", store, "--json").stdout)["sweeps"]
    assert (status["stage"], status["counts"]["done"], status["notes"]) == ("finished", 4, [])
    assert f"sweeps/{status['id']}.json" in before
    sentence = report_of(out, "--store", store)["verdict"]["sentence"]
    assert all(words in sentence for words in ("inconclusive", "-0.93", "+9.93"))
    assert release_columns(rows_of(out), released_rows) == released_rows
    assert contents(store) == before


def test_a_moved_project_opens_whole_and_its_report_is_written_in_place(project):
    out = unpack_release_project(project)
    released_rows, old_page = rows_of(out), (out / "report.html").read_bytes()
    status = json.loads(invoke("status", out, "--json").stdout)
    assert (status["id"], status["stage"], status["counts"]["done"]) == (PROJECT_SWEEP, "finished", 4)
    # The release's own `report` changed these counts, and left the store's copy as it was.
    summary = (out / "summary.json").read_text()
    (out / "summary.json").write_text(
        summary.replace('"trained": 4', '"trained": 0').replace('"reused": 0', '"reused": 4')
    )

    sentence = report_of(out)["verdict"]["sentence"]
    assert all(words in sentence for words in ("inconclusive", "+0.73", "+28.80"))
    assert release_columns(rows_of(out), released_rows) == released_rows
    assert (out / "report.html").read_bytes() != old_page
    assert not list(out.rglob("*.attnsweep.*"))


@pytest.mark.parametrize("next_command", ["report", "another sweep"])
def test_what_the_user_changed_in_its_folder_is_kept(project, next_command):
    out = unpack_release_project(project)
    names = [
        "tables.tex",
        "report.html",
        "summary.json",
        "runs.csv",
        "ray.log",
        "figures/cost.svg",
        "figures/search.pdf",
    ]
    for name in [*names, "optuna.db", "classes.json"]:
        with (out / name).open("a") as file:
            file.write("my note")
    theirs = {name: data for name, data in contents(out).items() if data.endswith(b"my note")}
    if next_command == "report":
        report_of(out)
    else:
        with running(new_sweep(), out):
            assert (out / "earlier" / PROJECT_SWEEP[:8] / "tables.md").exists()
    assert theirs.items() <= contents(out).items()


def test_a_sweep_of_the_users_module_still_exports_after_another_has_taken_its_folder(project):
    out = unpack_release_project(project)
    (project / "gate.py").write_text("# edited since")
    with running(new_sweep(), out) as (_, folder):
        folder.write("classes.json", b"{}")
    result = invoke("export", out / "earlier" / PROJECT_SWEEP[:8], "--candidate", "gate:Gate", "--to", "shipped")
    assert result.exit_code == 0, result.output
    assert len(list(project.glob("shipped/gate_Gate-*.pt"))) == 1


def test_an_output_folder_is_made_from_the_store_alone(tmp_path):
    store, out = copy_release_store(tmp_path), tmp_path / "out"
    ledger = Ledger.open(str(store))
    [first] = ledger.sweeps()
    rules = first.rules.model_copy(update={"min_gain": 9.0})
    ledger.save_sweep(later := first.model_copy(update={"name": "later", "rules": rules, "started": first.started + 1}))
    for choice, sweep in (([], later), (["--sweep", first.name], first), (["--sweep", later.id[:8]], later)):
        report_of(out, "--store", store, *choice)
        assert json.loads((out / "sweep.json").read_text())["sweep"] == sweep.id
    result = invoke("report", out, "--store", store, "--sweep", "latter")
    assert (result.exit_code, "Did you mean 'later'?" in result.output) == (2, True)
