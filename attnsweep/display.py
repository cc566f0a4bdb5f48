"""Showing a command's messages and progress, in a notebook or on standard error."""

import sys
from typing import Any


class Display:
    """With `verbose` off, it shows nothing."""

    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        self.is_notebook = hasattr(shell, "kernel")
        self._progress: Any = None  # the notebook's handle on what we have drawn

    def write(self, text: str) -> None:
        if self.verbose:
            stream = sys.stdout if self.is_notebook else sys.stderr  # a notebook shows standard error in red
            print(text, end="", file=stream, flush=True)

    def show_progress(self, html: str) -> None:
        """Draw this in place of the last. Outside a notebook, progress comes as text."""
        if not self.verbose or not self.is_notebook:
            return
        from IPython.display import HTML, display

        if self._progress is None:
            self._progress = display(HTML(html), display_id=True)
        else:
            self._progress.update(HTML(html))
