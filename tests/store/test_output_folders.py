"""attnsweep changes only files that it wrote, and one sweep never costs another its report."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from results.output_folder import OutputFolder, Pointer
from search_spaces.errors import InputError
from search_spaces.variants import UserClass
from tests.store.sweeps import contents, finish, new_sweep, put_files, running
from tests.support import invoke


def status_of(out):
    result = invoke("status", out, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def folder_for(sweep, **options):
    with running(sweep, **options) as (_, folder):
        return folder.path


def test_a_folder_of_the_users_keeps_every_file_through_two_sweeps(project):
    paper, first = project / "paper", new_sweep("cats")
    put_files(
        paper,
        *("figures/search.pdf", "figures/curves.pdf", "tables.tex", "tables.attnsweep.tex", "report.html"),
        *("summary.json", "ray.log", "classes.json", "optuna.db", "models/best.pt", "runs.csv/old.csv"),
        f"earlier/{first.id[:8]}/sweep.json",
    )
    elsewhere = put_files(project / "thesis", "tables.md")
    (paper / "tables.md").symlink_to("../thesis/tables.md")
    (paper / "figures/curves.svg").symlink_to("../../thesis/not-yet-drawn.svg")
    (paper / "ray.attnsweep.log").symlink_to("../thesis/not-yet-written.log")
    theirs = contents(paper)

    published = finish(first, "paper")
    assert published.report == paper / "report.attnsweep.html"
    assert "\\begin{tabular}" in (paper / "tables.attnsweep-2.tex").read_text()
    assert any("tables.tex is yours" in note and "tables.attnsweep-2.tex" in note for note in published.notes)
    report = published.report.read_bytes()
    finish(new_sweep("dogs"), "paper")
    assert theirs.items() <= contents(paper).items()
    assert contents(project / "thesis") == elsewhere
    assert (paper / f"earlier/{first.id[:8]}.attnsweep/report.html").read_bytes() == report
    assert not any(b"my own" in data for data in contents(project / "sweeps/store").values())


def test_what_the_user_edits_or_copies_afterwards_is_theirs(project):
    sweep = new_sweep()
    out = finish(sweep).folder
    edited = ["tables.tex", "report.html", "summary.json", "runs.csv", "ray.log", "figures/curves.svg"]
    for name in edited:
        with (out / name).open("a") as file:
            file.write("my note")
    copies = ["figures/search.pdf", "figures/final.pdf"]
    for name in copies:
        shutil.copy(out / "figures/curves.pdf", out / name)
    theirs = {name: contents(out)[name] for name in edited + copies}

    finish(sweep)
    names = contents(out).keys()
    assert invoke("report", out).exit_code == 0
    assert contents(out).keys() == names  # the files beside the user's are used again
    folder_for(new_sweep("dogs"), out=out)
    assert theirs.items() <= contents(out).items()


def test_a_file_in_place_of_a_subfolder_is_kept(tmp_path):
    theirs, folder = put_files(tmp_path, "figures"), OutputFolder(tmp_path)
    assert folder.write("figures/cost.pdf", b"ours") == tmp_path / "figures.attnsweep/cost.pdf"
    folder.remove("figures/cost.pdf")
    assert {name: data for name, data in contents(tmp_path).items() if name[0] != "."} == theirs


@pytest.mark.parametrize(
    "text",
    ["", "[1]", '{"store": "wandb", "sweep": "x1y2"}', json.dumps({"store": "a", "sweep": "0" * 32, "note": "mine"})],
)
@pytest.mark.parametrize("was_ours", [False, True])
def test_a_sweep_json_of_the_users_is_refused_with_out_and_passed_over_without(project, text, was_ours):
    sweep, out = new_sweep(), project / "sweeps/mine"
    if was_ours:
        folder_for(sweep)
    out.mkdir(parents=True, exist_ok=True)
    (out / "sweep.json").write_text(text)
    with pytest.raises(InputError, match=r"sweep\.json is yours or has been edited"):
        folder_for(sweep, out=out)
    assert folder_for(sweep).name == "mine-2"
    assert (out / "sweep.json").read_text() == text


def test_an_out_that_cannot_be_a_folder_is_refused(project):
    put_files(project, "paper")
    with pytest.raises(InputError, match="Choose another output folder"):
        folder_for(new_sweep(), out="paper")


OUR_NAMES = st.sampled_from(["tables.tex", "figures/a.pdf", "ray.log"])
ANY_NAMES = OUR_NAMES | st.sampled_from(["tables.attnsweep.tex", "ray.attnsweep.log"])
OUR_EVENTS = st.tuples(st.sampled_from(["write", "remove", "log", "new sweep"]), OUR_NAMES)
THEIR_EVENTS = st.tuples(st.sampled_from(["edit", "link", "delete"]), ANY_NAMES)


@given(st.lists(OUR_EVENTS | THEIR_EVENTS, min_size=8, max_size=30))
def test_no_order_of_events_changes_a_file_of_the_users(events):
    with tempfile.TemporaryDirectory() as temporary:
        root, theirs = Path(temporary), {}
        (root / "figures").mkdir()
        folder = OutputFolder(root)
        for number, (action, name) in enumerate(events):
            text = f"{action} {number}".encode()
            if action in ("edit", "link", "delete"):
                (root / name).unlink(missing_ok=True)
                theirs.pop(name, None)
            match action:
                case "write":
                    assert folder.write(name, text).read_bytes() == text
                case "remove":
                    folder.remove(name)
                case "log":
                    folder.log_path().write_bytes(text)
                    folder.close_log()
                case "new sweep":
                    folder.point_at(Pointer("store", f"{number:02d}" * 16), archive_earlier=True)
                case "edit":
                    theirs[name] = text
                    (root / name).write_bytes(text)
                case "link":
                    theirs[name] = "missing"
                    (root / name).symlink_to("missing")
            assert theirs.items() <= contents(root).items()
            assert not list(root.rglob("missing"))


def with_module(sweep, source_digest):
    """The same sweep, with a class of the user's as its one candidate."""
    gate = UserClass(digest=source_digest, axes=())
    space = sweep.space.parse({"axes": {"variant": ["gate:Gate"], "stages": [["p3"]]}}, "space")
    return sweep.model_copy(
        update={"space": space, "host": sweep.host.model_copy(update={"classes": {"gate:Gate": gate}})}
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [(new_sweep("cats"), new_sweep("dogs")), (with_module(new_sweep(), "a" * 32), with_module(new_sweep(), "b" * 32))],
    ids=["another data set", "an edited module"],
)
def test_the_same_space_again_gets_a_folder_of_its_own(project, first, second):
    out = finish(first).folder
    before = contents(out)
    assert (out.name, folder_for(second).name) == ("mine", "mine-2")
    assert contents(out) == before
    assert (status_of("sweeps/mine")["id"], status_of("sweeps/mine-2")["id"]) == (first.id, second.id)
    assert (folder_for(second).name, folder_for(first).name) == ("mine-2", "mine")

    lines = invoke("status", "--store", "sweeps/store").stdout.splitlines()
    assert len({line for line in lines if line.startswith("Hashes of its inputs")}) == 2
    assert [line.split(":")[0] for line in lines if "finished" in line] == [
        f"mine on {sweep.data.source}" for sweep in (first, second)
    ]


def test_the_same_sweep_in_another_store_leaves_the_first_whole(project):
    sweep = new_sweep()
    out = finish(sweep).folder
    report = (out / "report.html").read_bytes()
    assert folder_for(sweep, store="second").name == "mine-2"
    folder_for(sweep, out=out, store="second")
    archive = OutputFolder(out / "earlier" / sweep.id[:8])
    assert (archive.pointer().store, contents(archive.path)["report.html"]) == (str(project / "sweeps/store"), report)


def test_more_seeds_stay_in_the_folder_and_the_earlier_report_is_kept(project):
    first = new_sweep(seeds=3)
    out = finish(first).folder
    before = {name: data for name, data in contents(out).items() if name[0] != "."}
    assert folder_for(new_sweep(seeds=4)) == out
    archive = out / "earlier" / first.id[:8]
    assert before.items() <= contents(archive).items()
    assert not (out / "report.html").exists()  # it would pass for the new sweep's
    assert (status_of(archive)["counts"]["done"], status_of(out)["counts"]["done"]) == (6, 8)


def test_the_folder_of_a_running_sweep_cannot_be_taken(project):
    first, second = new_sweep("cats"), new_sweep("dogs")
    with running(first) as (_, folder):
        before = contents(folder.path)
        assert folder_for(second).name == "mine-2"
        assert folder_for(new_sweep("cats", seeds=4)).name == "mine-3"
        with pytest.raises(InputError, match="Another sweep is running"):
            folder_for(second, out=folder.path)
        result = invoke("report", folder.path, "--store", "sweeps/store", "--sweep", second.id[:8])
        assert (result.exit_code, "Another sweep is running" in result.output) == (2, True)
        assert contents(folder.path) == before
        assert invoke("report", folder.path, "--store", "sweeps/store", "--sweep", first.id[:8]).exit_code == 0


@pytest.mark.parametrize(("out", "store"), [("sweeps/mine", "sweeps/store"), ("a/b/out", "kept/runs"), (".", ".")])
@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_project_that_is_moved_or_copied_goes_on_in_its_folder(project, monkeypatch, out, store, transfer):
    sweep = new_sweep()
    folder_for(sweep, out=out, store=store)
    monkeypatch.chdir(project.parent)
    moved = Path(transfer(project, project.parent / "new place"))
    assert status_of(moved / out)["stage"] == "finished"
    monkeypatch.chdir(moved)
    assert folder_for(sweep, out=None if out == "sweeps/mine" else out, store=store) == moved / out
    assert OutputFolder(moved / out).pointer() == (str(moved / store), sweep.id)
    assert not (moved / out / "earlier").exists()


@pytest.mark.parametrize("old_place", ["C:\\Users\\me\\project\\sweeps\\store", "/dev/null/project/sweeps/store"])
def test_a_project_opens_when_its_old_place_is_on_windows_or_cannot_be_read(project, old_place):
    sweep = new_sweep()
    out = folder_for(sweep)
    (out / "sweep.json").write_text(json.dumps({"store": old_place, "sweep": sweep.id}))
    assert status_of(out)["stage"] == "finished"


def test_a_store_that_moved_alone_is_found_by_the_command_that_the_message_gives(project):
    sweep = new_sweep()
    out = folder_for(sweep)
    shutil.move("sweeps/store", project.parent / "disk")
    result = invoke("status", out)
    assert (result.exit_code, f"--store NEW_PLACE --sweep {sweep.id[:8]}" in result.output) == (2, True)
    assert invoke("report", out, "--store", project.parent / "disk", "--sweep", sweep.id[:8]).exit_code == 0
    assert (status_of(out)["stage"], (out / "earlier").exists()) == ("finished", False)
