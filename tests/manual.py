"""Reading the manual's examples, so that tests can run them."""

import re
import shlex


def blocks_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def commands_in(page):
    """The arguments of each `attnsweep` command."""
    lines = [line for block in blocks_in(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    matches = filter(None, (re.match(r"(?:\.venv/bin/)?attnsweep (.*)", line) for line in lines))
    return [shlex.split(match[1], comments=True) for match in matches]
