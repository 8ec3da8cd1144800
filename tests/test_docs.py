"""The manual's examples run, and its links lead somewhere.

A page's `sh` and `python` blocks run in order, in a folder that holds a small `my-cohort/`. A block that starts with
`# NAME.yaml` or `# NAME.py` is saved under that name instead.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT, simulated_cohort, write_cohort

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RUNNABLE = [page for page in PAGES if {"sh", "python"} & {language for language, _ in BLOCK.findall(page.read_text())}]


def run(*line):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(line, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    write_cohort(tmp_path / "my-cohort", simulated_cohort(100))
    script = ["import subprocess"]
    for language, text in BLOCK.findall(page.read_text()):
        if saved := re.match(r"# ([\w/-]+\.(?:yaml|py))\n", text):
            script.append(f"with open({saved[1]!r}, 'w') as _file: _file.write({text!r})")
        elif language == "sh":
            script.append(f"subprocess.run(['bash', '-euo', 'pipefail', '-c', {text!r}], check=True)")
        elif language == "python":
            script.append(text)
    (tmp_path / "examples.py").write_text("\n".join(script))
    run(sys.executable, "examples.py")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
