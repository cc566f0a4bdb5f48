"""The command line, which only parses options and prints."""


def main(verb: str | None = None) -> None:
    """The `attnsweep` program. With a `verb`, that one command is the whole program."""
    try:
        from orchestrator.cli.app import run_program  # here, so that even a very early Ctrl-C ends quietly

        run_program(verb)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
