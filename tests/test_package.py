"""The built wheel holds everything, and runs outside the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_by_itself(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    assert (site / "ridgekit" / "py.typed").exists()
    script = "import ridgekit.cli as c; print(c.__file__); c.run(['demo', '--report', 'page.html'])"
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert printed.startswith(str(site))
    assert "progression" in (tmp_path / "page.html").read_text(encoding="utf-8")
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{k % 7},{k % 7 + k % 3}\n" for k in range(30)))
    script = (
        "import ridgekit.cli as c; c.run('fit t.csv -t y --basis linear -o m'.split()); "
        "c.run('predict m t.csv --explain -o p.csv'.split()); c.run('export m -o m.sql'.split())"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert "prediction" in (tmp_path / "p.csv").read_text() and "SELECT" in (tmp_path / "m.sql").read_text()


def test_no_two_modules_or_classes_share_a_name():
    modules = [path for path in (ROOT / "src").rglob("*.py") if path.stem != "__init__"]
    classes = [
        name for path in modules for name in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.M)
    ]
    assert [
        name for name, count in Counter([path.stem for path in modules] + classes).items() if count > 1
    ] == []
