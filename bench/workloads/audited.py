"""audited.py COUNT: each request runs from Python's own probe `audit` to its probe `gc__done`."""

import gc
import posixpath
import sys

gc.disable()
for number in range(int(sys.argv[1])):
    sys.audit("request")
    for depth in range(number % 3 + (20 if number % 97 == 0 else 0)):
        posixpath.join("/srv", *["files"] * depth)
    gc.collect(0)
