"""Reads the commands' --help, apart from the parser that the manual and completion use."""

import os
import re
import shlex

NO_PROCESS = "99999999"  # Above the kernel's largest pid.


def commands(nanospan):
    listing = nanospan.view("--help").split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def options(help):
    """From each long name to its letter and what it calls its value; either may be ''."""
    terms = re.findall(r"^  (?:-\w, |    )--.*?(?=  |$)", help, re.M)
    found = re.findall(r"(?:-(\w), )?--([\w-]+)(\[=\w+\]| [^-\s]\S*)?", "\n".join(terms))
    return {name: (letter, value.strip()) for letter, name, value in found}


def examples(help):
    return [re.split("  +", line.strip())[0] for line in help.split("Examples:\n")[1].splitlines()]


def invocations(example):
    """The arguments of each nanospan in a shell's command line."""
    lexer = shlex.shlex(example, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    found, words = [], None
    for word in lexer:
        if word in ("|", "&&", ";", ">"):
            words = None
        elif words is not None:
            words.append(NO_PROCESS if words[-1:] in (["-p"], ["--pid"]) else word)
        elif word == "nanospan":
            found.append(words := [])
    return found


def check_accepted(nanospan, words):
    """Nothing that an example names exists, so it gets no further than its command line."""
    result = nanospan.run(*words, env={**os.environ, "PATH": "/missing"})
    assert result.returncode in (0, 1, 127), (words, result.stderr)
    assert "--help" not in result.stderr, words
