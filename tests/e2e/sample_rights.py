"""Whether this machine lets us sample."""

import ctypes
import os
import struct
from pathlib import Path

import pytest

PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())


def skip_if_forbidden(message):
    """Only where the kernel would refuse the plainest event too."""
    if "cannot sample" not in message:
        return
    software, size, clock, no_kernel = 1, 64, 0, 1 << 5
    event = struct.pack("IIQ24xQ16x", software, size, clock, no_kernel)
    descriptor = ctypes.CDLL(None).syscall(298, event, 0, -1, -1, 0)
    if descriptor < 0 or PARANOIA > 2:
        pytest.skip(message)
    os.close(descriptor)
