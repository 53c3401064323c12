"""What the manual names exists, and what exists is named."""

import re

from shoal.cli.commands import commands
from shoal.settings import Settings
from tests.manual.pages import ROOT

DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = [*ROOT.glob("*.md"), *DOCS, *ROOT.glob("examples/*/README.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_relative_link_and_anchor_resolves():
    dead = [
        f"{page.relative_to(ROOT)} -> {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert dead == []


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in DOCS} <= {file for file, _ in links(ROOT / "README.md")}


def test_the_table_of_settings_has_just_those_that_there_are():
    table = prose(ROOT / "docs" / "operating.md").partition("## Settings")[2]
    assert set(re.findall(r"SHOAL_(\w+)", table)) == set(map(str.upper, Settings.model_fields))


def test_the_table_of_commands_has_just_those_that_there_are():
    table = prose(ROOT / "docs" / "client.md").partition("| `shoal` |")[2].partition("\n\n")[0]
    first_column = "".join(re.findall(r"^\| (.*?) \|", table, re.M))
    assert set(re.findall(r"`([a-z]+)", first_column)) == set(commands.commands)
