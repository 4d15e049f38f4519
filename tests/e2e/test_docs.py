"""The command lines and the links in the docs."""

import re

import pytest

from building import ROOT
from helps import check_accepted, commands, invocations

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def typed_lines(page):
    for language, block in FENCED.findall(page.read_text()):
        for line in block.splitlines():
            is_synopsis = re.search(r"\[(options|FILE)", line)
            if (language == "sh" or line.startswith("$ ")) and not is_synopsis:
                yield line


@pytest.fixture
def nanospan(nanospan):
    """In a folder with the files that are read as part of a command line."""
    for name in "server.ini", "team.ini", "app.ini":
        (nanospan.directory / name).write_text("[record]\nquiet = yes\n")
    (nanospan.directory / "functions.txt").write_text("main\n")
    return nanospan


def test_command_lines_are_accepted(nanospan):
    known = commands(nanospan)
    lines = [line for page in PAGES for line in typed_lines(page) if "--libs nanospan" not in line]
    calls = {tuple(words) for line in lines for words in invocations(line)}
    assert len(calls) > 50
    for words in calls:
        assert words[0] in known, words
        check_accepted(nanospan, words)


def test_what_other_tools_users_are_told_to_type_is_accepted(nanospan):
    known = commands(nanospan)
    answers = re.findall(r"^\|.*\|(.*)\|$", (ROOT / "docs/coming-from.md").read_text(), re.M)
    lines = {code for answer in answers for code in re.findall("`(.*?)`", answer)}
    lines = [line for line in lines if line.split()[0] in known]
    assert len(lines) > 50
    for line in lines:
        check_accepted(nanospan, *invocations(f"nanospan {line}"))


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def test_links_lead_somewhere():
    broken = [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()
