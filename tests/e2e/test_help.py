"""Every command's help, examples and manual page, and what a mistyped one is told."""

import os
import re
from collections import defaultdict

import pytest

from building import require
from helps import check_accepted, commands, examples, invocations, options


@pytest.fixture
def helps(nanospan):
    return {name: nanospan.view(name, "--help") for name in commands(nanospan)}


def test_examples_are_accepted(nanospan, helps):
    for name, help in {**helps, None: nanospan.view("--help")}.items():
        calls = [words for example in examples(help) for words in invocations(example)]
        assert name is None or name in (words[0] for words in calls)
        for words in calls:
            check_accepted(nanospan, words)


def test_help_fits_a_terminal(helps):
    assert [line for help in helps.values() for line in help.splitlines() if len(line) > 80] == []


def test_each_option_in_the_help_exists_with_that_letter_and_value(nanospan, helps):
    for name, help in helps.items():
        for option, (letter, value) in options(help).items():
            if value and not value.startswith("["):
                for word in [f"--{option}"] + [f"-{letter}"] * bool(letter):
                    assert f"'{word}' needs a value" in nanospan.run(name, word).stderr, name
            elif not value:
                assert "takes no value" in nanospan.run(name, f"--{option}=1").stderr, option


def is_exempt(command, option):
    """dump has LLDB's options, and list shows the things that record's options choose among."""
    if command == "dump":
        return option not in ("thread", "output", "no-pager", "help")
    return command == "list" and option in ("loops", "blocks", "probes", "counters", "config")


def test_an_option_means_the_same_in_every_command(helps):
    forms, names = defaultdict(dict), defaultdict(dict)
    for name, help in helps.items():
        for option, (letter, value) in options(help).items():
            if is_exempt(name, option):
                continue
            value = {"OUT": "FILE", "DATUM": "WHAT"}.get(value, value)
            forms[option].setdefault((letter, value), name)
            if letter:
                names[letter].setdefault(option, name)
    assert {key: uses for key, uses in (forms | names).items() if len(uses) > 1} == {}


@pytest.mark.parametrize(
    "typed, answer",
    [
        ("reprot", "did you mean 'report'?"),
        ("help recrod", "did you mean 'record'?"),
        ("Tree", "did you mean 'tree'?"),
        ("--verison", "did you mean '--version'?"),
        ("--json report", "the command comes first"),
        ("./server", "nanospan record -- ./server"),
        ("trace ./server", "did you mean 'nanospan record -- PROGRAM'?"),
        ("attach 1234", "did you mean 'nanospan record -p PID'?"),
        ("record -o -- true", "option '-o' needs a value before '--'"),
        ("record --output --quiet true", "option '--output' needs a value before '--quiet'"),
        ("report -f --json", "option '-f' needs a value before '--json'"),
        ("export flame.svg", "to write flame.svg, put -o before it"),
        ("export -o page.html", "'nanospan html'"),
        ("import perf.data -o -", "name a file or a pipe"),
        ("annotate main --source-dir missing", "missing is not a folder"),
        ("html --source-dir missing", "missing is not a folder"),
        ("report --jsno", "did you mean '--json'?"),
        ("report --srot=calls", "did you mean '--sort'?"),
        ("report -from 1s", "did you mean '--from'?"),
        ("record --smaple -- true", "did you mean '--sample'?"),
        ("record --max 5 -- true", "could be '--max-saves' or '--max-size' or '--max-paths'"),
        ("dump --forward=1", "takes no value"),
        ("report --frobnicate", "unknown option '--frobnicate'\n"),
    ],
)
def test_a_slip_gets_a_suggestion(nanospan, typed, answer):
    result = nanospan.run(*typed.split())
    assert (result.returncode, result.stdout) == (2, "") and answer in result.stderr


@pytest.mark.parametrize(
    "typed, answer",
    [
        ("report parse_row", "put -f before it\n"),
        ("report missing.data", "No such file or directory\n"),
        ("html page.html", "put -o before it\n"),
        ("report perf.data", "nanospan import perf.data\n"),
        ("diff perf.data nanospan.data", "nanospan import perf.data\n"),
        ("tree program", "nanospan record -- ./program\n"),
        ("explain nanospan.data", "name a function before it\n"),
        ("annotate nanospan.data parse_row", "name a function before it\n"),
    ],
)
def test_a_name_in_the_wrong_place_gets_a_suggestion(nanospan, pipeline, tmp_path, typed, answer):
    nanospan.record(pipeline, "rows")
    (tmp_path / "program").symlink_to(pipeline)
    (tmp_path / "perf.data").write_bytes(b"PERFILE2" + bytes(100))
    result = nanospan.run(*typed.split())
    assert result.returncode == 1 and result.stderr.endswith(answer)


def test_help_on_help_is_the_list_of_commands(nanospan):
    assert nanospan.view("help", "help") == nanospan.view("--help")


def test_a_value_or_a_traced_command_may_look_like_a_slip(nanospan):
    result = nanospan.run("record", "-x", "-quiet", "--exclude=--", "echo", "-quiet")
    assert (result.returncode, result.stdout) == (0, "-quiet\n")


def words_of(text):
    return re.findall(r"\S+", re.sub(r":$", "", text, flags=re.M).lower())


def test_manual_pages_have_all_of_the_help_and_no_warnings(nanospan, helps, prefix):
    require("man")
    environment = {"PATH": os.environ["PATH"], "MANWIDTH": "80", "LC_ALL": "C.UTF-8"}
    pages = {f"nanospan-{name}": help for name, help in helps.items()}
    for page, help in {**pages, "nanospan": nanospan.view("--help")}.items():
        result = nanospan.execute(
            "man", "--warnings=w", "-M", prefix / "share/man", page, env=environment
        )
        assert (result.returncode, result.stderr) == (0, ""), page
        shown = iter(words_of(result.stdout))
        assert [word for word in words_of(help)[1:] if word not in shown] == [], page
