"""The manual's Python runs, and its links lead somewhere."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON = re.compile(r"^(<!-- not run -->\n+)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)

# What a page takes its reader to have already.
PRELUDES = {
    "report.md": """
import numpy as np, pandas as pd, ridgekit as rk
area, noise = np.random.default_rng(0).normal(100, 20, (2, 50))
model = rk.RidgeRegressor("linear").fit(pd.DataFrame({"area": area}), 3 * area + noise)
model.save("houses.ridge")
"""
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_python_blocks_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    text, namespace = read(page), {"__name__": "__main__"}
    exec(PRELUDES.get(page.name, ""), namespace)
    for block in PYTHON.finditer(text):
        # The blank lines make a traceback name the page's own line.
        code = compile("\n" * text.count("\n", 0, block.start(2)) + block[2], str(page), "exec")
        if not block[1]:
            exec(code, namespace)


@each_page
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def prose(page):
    return CODE.sub(lambda code: "" if code[0].startswith("```") else code[0].replace("](", ""), read(page))


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
