"""Runs each page's sh and python blocks, in order, on a cell of its own."""

import re
import runpy
import sys

import pytest
from support import MPI_AS_ROOT, REPOSITORY, needs_root

from sgetools.sandbox import Sandbox

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
FOR_ROOT = {"services.md", "ready-made-services.md", "service-names.md"}
BLOCK = re.compile(r"(?ms)(?<!<!-- not run -->\n)^```(sh|python)\n(.*?)^```$")


def program_of(page):
    """One Python program, so that a page's python blocks share their variables."""
    lines = ["import subprocess"]
    for language, code in BLOCK.findall(page.read_text()):
        shell = f"subprocess.run(['sh', '-exc', {code!r}], check=True)"
        lines.append(code if language == "python" else shell)
    return "\n".join(lines)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[needs_root] if page.name in FOR_ROOT else [])
        for page in PAGES
        if BLOCK.search(page.read_text())
    ],
)
def test_examples(page):
    with Sandbox.start() as sandbox:
        program = sandbox.root / "examples.py"
        program.write_text(program_of(page))
        environ = {**MPI_AS_ROOT, "HOME": str(sandbox.work)}
        done = sandbox.run([sys.executable, program], cwd=sandbox.work, env=environ, input="")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_reference_is_current():
    for path, text in runpy.run_path(str(REPOSITORY / "scripts/reference.py"))["pages"]().items():
        assert path.read_text() == text, "run: make docs"


def test_the_readme_names_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
