"""Each page's Python blocks run top to bottom, in one namespace and an empty folder."""

import re
import sys
import textwrap
import types
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^ *```python *\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def blocks(page):
    """The compiled blocks, padded so that a traceback shows the page's own lines."""
    text = page.read_text(encoding="utf-8")
    for found in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, found.start(1))
        yield compile(padding + textwrap.dedent(found[1]), str(page), "exec")


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(page):
        # The blocks are the main module, as in a reader's script, because pickle looks there.
        script = types.ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", script)
        monkeypatch.chdir(tmp_path)
        for block in blocks(page):
            exec(block, vars(script))

    yield run
    pyplot.close("all")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_page_runs_without_a_warning(page, run):
    run(page)


def test_a_broken_block_fails_at_its_line_of_the_page(run, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nx = 1\n```\n```text\nno code\n```\n- a\n  ```python\n  assert x == 2\n  ```\n"
    )
    with pytest.raises(AssertionError) as failure:
        run(page)
    assert failure.traceback[-1].lineno + 1 == 9
