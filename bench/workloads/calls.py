"""Python code with many calls, or few. It prints the CPU time of the part that it is given."""

import ast
import copy
import difflib
import inspect
import sys
import time


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def calls() -> None:
    fibonacci(33)


def library() -> None:
    source = inspect.getsource(difflib)
    for _ in range(3):
        rewritten = ast.unparse(copy.deepcopy(ast.parse(source)))
        list(difflib.unified_diff(source.splitlines(), rewritten.splitlines()))


def loops() -> None:
    total = 0
    for i in range(8_000_000):
        total += i * i % 7


start = time.process_time_ns()
globals()[sys.argv[1]]()
print("cpu_ns", time.process_time_ns() - start, file=sys.stderr)
