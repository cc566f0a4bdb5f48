"""The manual's commands and links. test_pretrained.py runs the quick start, and test_python_api.py the notebook."""

import re

import pytest
import typer

from orchestrator.cli.app import app
from tests.manual import commands_in
from tests.support import ROOT, invoke

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "k8s/README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_every_sweep_in_the_manual_plans(tiny_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    sweeps = [command for page in pages for command in commands_in(page) if command[0] == "run"]
    assert sweeps
    for command in sweeps:
        result = invoke(*command, "--data", tiny_data, "--model", "yolo11n.yaml", "--store", "store", "--dry-run")
        assert result.exit_code == 0, (command, result.output)


def options_of(verb):
    return {name for parameter in typer.main.get_group(app).commands[verb].params for name in parameter.opts}


def test_the_manuals_commands_use_only_real_options():
    for page in PAGES:
        for verb, *arguments in commands_in(page):
            if verb != "--version":
                used = {argument.partition("=")[0] for argument in arguments if argument.startswith("--")}
                assert used <= options_of(verb), (page, verb)


def test_the_reference_has_every_option():
    text = (ROOT / "docs/reference.md").read_text() + (ROOT / "docs/export.md").read_text()
    options = {option for verb in typer.main.get_group(app).commands for option in options_of(verb)}
    assert {option for option in options if option.startswith("--")} <= set(re.findall(r"--[a-z-]+", text))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}, anchor
