"""The notebooks' tests run the manual's Python. These check its links and its shell commands."""

import json
import re
import shlex
from pathlib import Path

import pytest

from lowlm.cli.main import command_line

NBS = Path(__file__).parents[1] / "nbs"
MANUAL = [NBS / "index.ipynb", *sorted(NBS.glob("tutorials/*.ipynb")), *sorted(NBS.glob("guide/*.ipynb"))]
each_page = pytest.mark.parametrize("page", MANUAL, ids=lambda page: f"{page.parent.name}/{page.stem}")


def prose(notebook):
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def anchors(notebook):
    headings = re.findall(r"^#+ (.+)", prose(notebook), re.MULTILINE)
    return {re.sub(r"[^\w .-]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", prose(page)):
        # The index is also the README, whose links start at the top of the repository.
        target = page.parent / path
        if page.stem == "index" and not target.exists():
            target = NBS.parent / path
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_every_command_has_the_options_that_it_is_shown_with(page):
    text = prose(page).replace("\\\n", " ")
    in_blocks = re.findall(r"^lowlm (.+)", "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)), re.MULTILINE)
    in_tables = re.findall(r"\| `lowlm (\S+ [^`]+)` \|", text)
    for command in in_blocks + in_tables:
        command_line().parse_args(shlex.split(command, comments=True))
