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
    print(os.getpid(), sorted(os.environ), sys.orig_argv, flush=True)
    if "fork" in sys.argv:
        child = os.fork()
        if not child:
            in_child()
            os._exit(0)
        os.waitpid(child, 0)
        print(child)
    if "spawn" in sys.argv:  # As multiprocessing starts a worker, from version 3.14 on.
        options = [
            word for name, value in sys._xoptions.items() for word in ("-X", f"{name}={value}")
        ]
        os.execv(sys.executable, [sys.executable, *options, __file__])
    Outer().call()


main()
