"""Access to the real tables that may lie beside the checkout. `.ci/run` requires them."""

import os
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "data"


def shared(name):
    path = FOLDER / name
    if not path.exists():
        give_up = pytest.fail if os.environ.get("REQUIRE_SHARED_DATA") else pytest.skip
        give_up(f"../shared/data/{name} is not beside this checkout")
    return path
