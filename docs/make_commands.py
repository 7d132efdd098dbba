"""Write commands.md from the command line's own help."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from onesize.cli import onesize_app

PAGE = Path(__file__).with_name("commands.md")
HEAD = """# Commands

`python docs/make_commands.py` writes this page from each command's `--help`.
`deploy` is also a command of its own.

With `--json`, a command prints one JSON object on standard output, and progress on standard error.

| exit status | meaning |
|---|---|
| 0 | success |
| 1 | the robot fell, a safety stop fired or a check failed |
| 2 | bad input, a missing extra or a full disk |
"""


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def _sections(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, each in command.commands.items():
            yield from _sections(f"{name} {word}", each)
        return
    context = typer.Context(command)
    records = (parameter.get_help_record(context) for parameter in command.params)
    rows = [f"| `{_cell(words)}` | {_cell(meaning)} |\n" for words, meaning in records]
    yield f"## `{name}`\n\n{command.help}\n\n| argument | meaning |\n|---|---|\n{''.join(rows)}"


def page() -> str:
    return "\n".join([HEAD, *_sections("onesize", typer.main.get_command(onesize_app()))])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
