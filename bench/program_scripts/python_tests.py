"""Runs the quick ones of CPython's tests of processes, threads, signals and foreign calls, from the
folder given. Prints how each ended, since a few fail untraced too."""

import ctypes
import io
import sys
import unittest

TESTS = """
    ctypes.test
    test.test_thread.ThreadRunningTests
    test.test_threading.ThreadTests.test_various_ops_small_stack
    test.test_threading.ThreadTests.test_main_thread_after_fork_from_nonmain_thread
    test.test_threading.ThreadTests.test_finalize_running_thread
    test.test_threading.ThreadingExceptionTests.test_recursion_limit
    test.test_signal.WakeupSignalTests.test_pending
    test.test_signal.PendingSignalsTests.test_sigwaitinfo
    test.test_signal.PendingSignalsTests.test_pthread_kill_main_thread
    test.test_signal.ItimerTest.test_itimer_prof
    test.test_faulthandler.FaultHandlerTests.test_read_null
    test.test_faulthandler.FaultHandlerTests.test_sigfpe
    test.test_faulthandler.FaultHandlerTests.test_stack_overflow
    test.test_faulthandler.FaultHandlerTests.test_register_chain
    test.test_subprocess.POSIXProcessTestCase.test_preexec
    test.test_subprocess.POSIXProcessTestCase.test_run_abort
    test.test_subprocess.POSIXProcessTestCase.test_close_fds
    test.test_posix.TestPosixSpawn
    test.test_mmap.MmapTests
    test.test_resource
""".split()


def main() -> int:
    sys.path.insert(0, sys.argv[1])
    ctypes.__path__.append(f"{sys.argv[1]}/ctypes")
    loader = unittest.TestLoader()
    tests = loader.loadTestsFromNames(TESTS)
    result = unittest.TextTestRunner(io.StringIO(), buffer=True).run(tests)
    for outcome in "failures", "errors", "skipped":
        print(outcome, sorted(test.id() for test, _ in getattr(result, outcome)))
    print(result.testsRun, "ran", *loader.errors)
    return bool(loader.errors)


if __name__ == "__main__":
    sys.exit(main())
