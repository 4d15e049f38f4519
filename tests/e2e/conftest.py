"""The fixtures: `build` makes programs, and `nanospan` runs the tool in an empty directory."""

import os
import pwd
import resource
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("building", "jit", "running", "traces")

from building import ROOT, Builder, run_tool, sanitizer_flags  # noqa: E402
from java import java_classes, jdk  # noqa: E402, F401
from jit import node, python, toy_jit  # noqa: E402, F401
from running import Nanospan  # noqa: E402


def pytest_addoption(parser):
    default = ROOT / "build/bin/nanospan"
    parser.addoption("--nanospan", default=default, type=Path, help="the executable to test")


def pytest_configure():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Several programs crash on purpose.
    # A background job or nohup would hand these on ignored, and the tests send them.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="session")
def built(request):
    """The build directory of the nanospan that is tested."""
    return request.config.getoption("nanospan").resolve().parents[1]


@pytest.fixture(scope="session")
def prefix(built, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run_tool("cmake", "--install", built, "--prefix", prefix)
    return prefix


@pytest.fixture
def link(prefix, tmp_path):
    """Builds a source file against the installed library."""
    (description,) = prefix.glob("**/nanospan.pc")
    libraries = description.parents[1]
    flags = run_tool("pkg-config", "--cflags", "--libs", description).split()
    flags += ["-Wall", "-Wextra", "-Werror", f"-Wl,-rpath,{libraries}"]
    flags += sanitizer_flags(libraries / "libnanospan.so").split()

    def link(source, compiler="gcc"):
        run_tool(*compiler.split(), source, "-o", tmp_path / source.stem, *flags)
        return tmp_path / source.stem

    return link


@pytest.fixture
def pipeline(build):
    return build("pipeline.c")


@pytest.fixture
def nanospan(request, tmp_path):
    with Nanospan(request.config.getoption("nanospan").resolve(), tmp_path) as tool:
        yield tool


@pytest.fixture
def unprivileged(nanospan):
    """A moved copy of nanospan in a folder open to all, and the options to run it without root."""
    nobody = pwd.getpwnam("nobody")
    user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        with Nanospan(shutil.copy(nanospan.executable, folder), Path(folder)) as tool:
            yield tool, {} if os.geteuid() else user
