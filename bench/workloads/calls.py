"""Python code with many calls, or few. It prints the CPU time of the part that it is given."""

import ast
import copy
import ctypes
import difflib
import inspect
import mmap
import os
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


def set_evaluator() -> mmap.mmap:
    """One that only jumps to Python's own, which then no longer inlines calls."""
    api = ctypes.pythonapi
    default = bytes(ctypes.cast(api._PyEval_EvalFrameDefault, ctypes.c_void_p))
    code = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(b"\x48\xb8" + default + b"\xff\xe0")  # movabs $default, %rax; jmp *%rax
    api.PyInterpreterState_Main.restype = ctypes.c_void_p
    interpreter = ctypes.c_void_p(api.PyInterpreterState_Main())
    api._PyInterpreterState_SetEvalFrameFunc(
        interpreter, ctypes.byref(ctypes.c_char.from_buffer(code))
    )
    return code


evaluator = set_evaluator() if "--evaluator" in sys.argv else None
start = time.process_time_ns()
globals()[sys.argv[1]]()
print("cpu_ns", time.process_time_ns() - start, file=sys.stderr, flush=True)
os._exit(0)  # Finalizing would unmap the evaluator, and go on calling it.
