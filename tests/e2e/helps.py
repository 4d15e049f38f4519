"""Reads the commands' --help, apart from the parser that the manual and completion use."""

import re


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
