"""The manual's links, and the source's mentions of its pages, lead somewhere."""

import os
import re
from pathlib import Path

from programs import ROOT

SOURCE_SUFFIXES = {"", ".ac", ".am", ".c", ".conf", ".h", ".md", ".pml", ".py", ".sh"}
NOT_SOURCE = {".git", "autom4te.cache", "build", "node_modules"}


def sources():
    for folder, subfolders, names in os.walk(ROOT):
        subfolders[:] = set(subfolders) - NOT_SOURCE
        paths = (Path(folder, name) for name in names)
        yield from (path for path in paths if path.suffix in SOURCE_SUFFIXES and path.is_file())


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_leads_somewhere():
    links = [(page, link) for page in sources() if page.suffix == ".md"
             for link in re.findall(r"\]\(([^):]+)\)", prose(page))]
    assert links
    assert [f"{page}: {link}" for page, link in links if not leads_somewhere(page, link)] == []


def test_every_page_that_the_source_names_exists():
    mentions = [(path, name) for path in sources()
                for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(errors="replace"))]
    assert mentions
    assert [f"{path}: {name}" for path, name in mentions if not (ROOT / name).exists()] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / link for link in re.findall(r"\]\(([^)#]+)", prose(index))}
    assert set(index.parent.rglob("*.md")) - listed == {index}


def test_every_source_file_that_a_page_names_exists():
    folders = "|".join(path.name for path in ROOT.iterdir() if (path / "local.am").exists())
    mentions = [(page, name) for page in sources() if page.suffix == ".md"
                for name in re.findall(rf"`((?:{folders})/[\w/.]*)`", prose(page))]
    assert mentions
    assert [f"{page}: {name}" for page, name in mentions if not (ROOT / name).exists()] == []


def test_every_rule_names_code_in_the_core():
    rules = re.findall(r"^\| \d+ \|.*\| (.*) \|$", prose(ROOT / "docs/internals/protocol.md"), re.M)
    assert rules
    assert all(re.fullmatch(r"(`consensus/\w+\.c`(, )?)+", code) for code in rules)
