import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.awkward_log import SCRIPT, awkward_log
from tests.support.cli import turntape
from tests.support.paths import SAMPLES

# The page forbids scripts, so another page holds it in a frame and takes the measurements.
INSPECTOR = """<iframe src="page.html" width="{width}" height="800"></iframe><script>
onload = () => {{
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const size = (parent, side) => [...parent.querySelectorAll("i")]
    .reduce((sum, segment) => sum + box(segment)[side], 0);
  document.body.textContent = JSON.stringify({{
    title: page.title,
    text: page.body.textContent,
    active: all("script, img, link, iframe, [src], [href]").length,
    lanes: all(".head span").map((lane) => box(lane).x + box(lane).width / 2),
    arrows: all(".arrow").map((arrow) => [box(arrow).left, box(arrow).right]),
    bars: all(".bar").map((bar) => size(bar, "width")),
    columns: all("figure:first-child .column").map((column) => size(column, "height")),
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  }});
}};
</script>"""
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)


def opened(source, folder, width=1100):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("needs Chromium")
    assert turntape("export", source, "-o", folder / "page.html").exit_code == 0
    (folder / "inspector.html").write_text(INSPECTOR.format(width=width))
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    profile, url = f"--user-data-dir={folder / 'profile'}", (folder / "inspector.html").as_uri()
    dom = subprocess.check_output([chromium, *FLAGS.split(), *as_root, profile, url], timeout=120)
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom.decode(), re.S)[1]))


def test_recorded_text_stays_text_in_a_browser(tmp_path):
    page = opened(awkward_log(tmp_path), tmp_path, width=600)

    assert page["active"] == 0
    assert page["title"].startswith("[/INST] ␛[2J")
    assert SCRIPT in page["text"]
    assert '"name": "森川 遥"' in page["text"]
    assert not page["overflows"]


def test_arrows_join_the_lanes_and_bars_are_in_proportion(tmp_path):
    source = SAMPLES / "contacts.jsonl"
    shown = turntape("show", source, "--json").stdout.splitlines()
    counts = [json.loads(line)["input_tokens"] for line in shown]

    page = opened(source, tmp_path)

    user, app, model, tools = page["lanes"]
    expected = [[user, app], [app, model], [app, model], [app, tools]]
    assert page["arrows"][:4] == [pytest.approx(ends, abs=1) for ends in expected]
    for sizes in (page["bars"], page["columns"]):
        assert [size / max(sizes) for size in sizes] == pytest.approx(
            [count / max(counts) for count in counts], abs=0.01
        )
