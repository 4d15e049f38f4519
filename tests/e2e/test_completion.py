"""Presses Tab in real shells, with the installed scripts."""

import fcntl
import os
import pty
import re
import termios

import pytest

from building import require
from helps import commands, options

# Each makes Ctrl-T print the line as it stands, and start a new one.
SETUPS = {
    "bash": r"""
        . /usr/share/bash-completion/bash_completion
        show() { printf '\n<%s|%s>\n' line "$READLINE_LINE"; READLINE_LINE=; }
        bind -x '"\C-t": show'
    """,
    "zsh": r"""
        fpath=($XDG_DATA_DIRS/zsh/site-functions $fpath)
        autoload compinit; compinit -u -D
        show() { printf '\n<%s|%s>\n' line "$BUFFER"; BUFFER=; }
        zle -N show; bindkey -e; bindkey '^T' show
    """,
}
SETUPS["bare bash"] = (
    SETUPS["bash"].replace(
        "/usr/share/bash-completion/bash_completion",
        "$XDG_DATA_DIRS/bash-completion/completions/nanospan",
    )
    + "unset -f _init_completion\n"
)
BASH = ["bash", "--rcfile", ".zshrc", "-i"]
SHELLS = {"bash": BASH, "bare bash": BASH, "zsh": ["zsh", "-d", "-i"]}

LINES = {
    "nanospan repo": "nanospan report",
    "nanospan help doc": "nanospan help doctor",
    "nanospan --v": "nanospan --version",
    "nanospan report --min-t": "nanospan report --min-time",
    "nanospan report --sort ov": "nanospan report --sort overhead",
    "nanospan report --sort=ov": "nanospan report --sort=overhead",
    "nanospan report -s ov": "nanospan report -s overhead",
    "nanospan export --format pe": "nanospan export --format perfetto",
    "nanospan tree -d 3 firs": "nanospan tree -d 3 first.data",
    "nanospan tree -f firs": "nanospan tree -f firs",
    "nanospan record -qo firs": "nanospan record -qo first.data",
    "nanospan record --output=firs": "nanospan record --output=first.data",
    "nanospan html --baseline firs": "nanospan html --baseline first.data",
    "nanospan import --sysroot fi": "nanospan import --sysroot files",
    "nanospan record -- nanosp": "nanospan record -- nanospan",
    "nanospan record -f a::b --last=1s nanospan ann": "nanospan record -f a::b --last=1s nanospan annotate",  # noqa: E501
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(nanospan, prefix, shell):
    require(SHELLS[shell][0])
    if shell == "bash" and not os.path.exists("/usr/share/bash-completion/bash_completion"):
        pytest.skip("bash-completion is not installed")
    home = nanospan.directory
    (home / "first.data").touch()
    (home / "files").mkdir()
    (home / ".zshrc").write_text(SETUPS[shell] + "PS1=ready:\n")
    environment = {
        "HOME": str(home),
        "PATH": f"{prefix}/bin:/usr/bin:/bin",
        "XDG_DATA_DIRS": f"{prefix}/share",
        "TERM": "vt100",
    }
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    control = {"preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    nanospan.start(*SHELLS[shell], env=environment, **streams, **control)
    os.close(terminal)

    def await_output(pattern):
        output = ""
        while not (found := re.search(pattern, output, re.S)):
            output += os.read(keyboard, 4096).decode(errors="replace")
        return found

    await_output("ready:")
    lines = LINES
    if shell == "bare bash":
        lines = {
            typed: line for typed, line in LINES.items() if not re.search("=|-- |sysroot", typed)
        }
    completed = {}
    for typed in lines:
        os.write(keyboard, f"{typed}\t\x14".encode())
        completed[typed] = await_output(r"<line\|(.*?)>")[1].rstrip(" /")
    os.close(keyboard)
    assert completed == lines


def offered(nanospan, *words):
    kind, *rows = nanospan.view("--complete", *words).splitlines()
    assert kind == "words"
    return {row.split("\t")[0] for row in rows}


def test_all_commands_and_options_are_offered(nanospan):
    assert offered(nanospan, "") == set(commands(nanospan))
    for name in commands(nanospan):
        documented = {f"--{option}" for option in options(nanospan.view(name, "--help"))}
        assert offered(nanospan, name, "--") == documented | {"--help"}


def test_choices_are_those_that_the_option_takes(nanospan):
    assert offered(nanospan, "tree", "--color", "") == {"always", "never", "auto"}
    assert offered(nanospan, "top", "-s", "") == {"total", "calls", "p50", "p99", "max"}
    assert nanospan.view("--complete", "top", "-p", "") == "pids\n"


def test_completing_any_value_runs_and_writes_nothing(nanospan):
    for name in commands(nanospan):
        for option, (_, value) in options(nanospan.view(name, "--help")).items():
            if value and name in ("record", "export", "dump", "import"):
                result = nanospan.run("--complete", name, f"--{option}=")
                assert (result.returncode, result.stderr) == (0, ""), option
    assert not list(nanospan.directory.iterdir())
