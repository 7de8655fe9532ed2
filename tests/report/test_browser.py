import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)
# Frames give exact widths, which a headless window does not below 500 pixels.
PROBE = """<script>
const pages = () => [...document.querySelectorAll("iframe")];
onload = () => document.body.textContent = JSON.stringify(pages().map(frame => {
  const page = frame.contentDocument, root = page.documentElement;
  return {
    overflow: root.scrollWidth - root.clientWidth,
    title: page.title,
    scripts: page.querySelectorAll("script, [onerror]").length,
    images: [...page.images].map(image => image.naturalWidth && image.width),
  };
}));
</script>"""


@pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
def test_the_page_fits_narrow_and_wide_screens_and_names_run_no_script(hostile, tmp_path):
    hostile.report(tmp_path / "page.html")
    page = html.escape((tmp_path / "page.html").read_text("utf-8"))
    frames = "".join(f'<iframe width="{width}" srcdoc="{page}"></iframe>' for width in (360, 1400))
    (probe := tmp_path / "probe.html").write_text(f'<meta charset="utf-8">{PROBE}{frames}', "utf-8")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * as_root]
    shown = subprocess.run([CHROMIUM, *flags, probe.as_uri()], capture_output=True, check=True, timeout=60)
    narrow, wide = json.loads(html.unescape(re.search("<body>(.*)</body>", shown.stdout.decode(), re.S)[1]))
    for seen in (narrow, wide):
        assert (seen["overflow"], seen["scripts"]) == (0, 0)
        assert seen["title"].startswith("Predicting </title><script>")
        assert len(seen["images"]) == 10
        assert min(seen["images"]) >= 300
