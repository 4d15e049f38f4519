"""Spends its time in `inner`, under `Outer.call`. With "fork", half of it is in a child."""

import os
import sys
import time


def inner():
    return sum(i * i for i in range(2000))


class Outer:
    def call(self):
        end = time.process_time() + 0.3
        while time.process_time() < end:
            inner()


def in_child():
    Outer().call()


def main():
    print(os.getpid(), sorted(os.environ), sys.orig_argv, sys._xoptions)
    print(os.listdir("/proc/self/fd"), os.path.exists(f"/tmp/perf-{os.getpid()}.map"), flush=True)
    if "activate" in sys.argv:
        Outer().call()
        sys.activate_stack_trampoline("perf")
    if "fork" in sys.argv:
        child = os.fork()
        if not child:
            in_child()
            os._exit(0)
        os.waitpid(child, 0)
        print(child)
    if "spawn" in sys.argv:
        os.execv(sys.executable, [sys.executable, __file__])
    Outer().call()


main()
