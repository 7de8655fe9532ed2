"""Where results go."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from ridgekit.errors import RidgekitError
from ridgekit.report.wording import printable


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | Path]) -> None:
    """Refuses, before any work is done, a path that cannot be written or that would destroy something."""
    taken = {Path(path): "an input" for path in inputs}
    for path in (Path(output) for output in outputs if output is not None):
        for other, role in taken.items():
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise RidgekitError(f"the output {str(path)!r} is also {role}; choose another name")
        if path.is_dir():
            raise RidgekitError(f"the output {str(path)!r} is a folder; give a file's name")
        if not path.resolve().parent.is_dir():
            raise RidgekitError(
                f"there is no folder {str(path.parent)!r} to write {path.name!r} in; create it first"
            )
        taken[path] = "another output"


def print_json(data: dict[str, Any]) -> None:
    click.echo(json.dumps(_strict(data), indent=2))


def print_notices(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line, None), err=True)


def _strict(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
