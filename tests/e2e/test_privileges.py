"""Set-user-ID programs and their kin gain and leak nothing. Root sets them up for others."""

import os
import shutil
import struct
from pathlib import Path
from subprocess import PIPE

import pytest

from building import sanitizer_flags

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")

OWNER = 4242  # Of the programs. It owns nothing else.
NET_BIND_SERVICE = 1 << 10
PRIVILEGED = "it is set-user-ID, set-group-ID or has file capabilities"
KINDS = {"user": 0o4755, "group": 0o2755, "unreadable": 0o4711, "capability": 0o755}


def install(tool, user, program, kind="user"):
    """A privileged copy, or a script that has one for its interpreter."""
    path = Path(shutil.copy(program, tool.directory / "privileged"))
    os.chown(path, OWNER, OWNER)
    path.chmod(KINDS.get(kind, KINDS["user"]))
    if kind == "capability":
        try:
            value = struct.pack("<5I", 0x02000001, NET_BIND_SERVICE, 0, 0, 0)
            os.setxattr(path, "security.capability", value)
        except OSError:
            pytest.skip("files cannot have capabilities here")
    told = tool.execute(path, "tell", **user).stdout
    if str(OWNER) not in told.split("\n")[0] and f"{NET_BIND_SERVICE:016x}" not in told:
        pytest.skip("an exec grants nothing here")
    if kind != "script":
        return path
    script = tool.directory / "script"
    script.write_text(f"#! {path} tell\n")
    script.chmod(0o755)
    return script


@pytest.fixture
def plain(build):
    return build("privileged.c")


@pytest.fixture
def linked(build, built, unprivileged):
    """With a copy of libnanospan that any user can load."""
    lib = built / "lib"
    folder = unprivileged[0].directory
    for library in lib.glob("libnanospan.so*"):
        shutil.copy(library, folder)
    flags = f"-DWITH_LIBRARY -L{lib} -Wl,-rpath,{folder} -lnanospan "
    return build("privileged.c", flags + sanitizer_flags(lib / "libnanospan.so"))


@pytest.mark.parametrize("kind", [*KINDS, "script"])
def test_as_the_command_it_is_refused(unprivileged, plain, kind):
    tool, user = unprivileged
    name = install(tool, user, plain, kind).name
    result = tool.run("record", "--", name, "tell", env={"PATH": str(tool.directory)}, **user)
    assert result.returncode != 0 and PRIVILEGED in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    "kind, options",
    [*((kind, "") for kind in [*KINDS, "script"]), ("user", "--instructions"), ("user", "--auto")],
)
def test_started_by_a_traced_shell_it_is_as_untraced(unprivileged, plain, kind, options):
    tool, user = unprivileged
    name = install(tool, user, plain, kind).name
    command = "sh", "-c", f"./{name} tell; true"
    traced = tool.run("record", *options.split(), "--", *command, **user)
    assert traced.stdout == tool.execute(*command, **user).stdout
    assert f"./{name} is left untraced: {PRIVILEGED}" in tool.load().notes


def test_started_by_a_sampled_shell_it_is_as_untraced(unprivileged, plain):
    tool, user = unprivileged
    if tool.run("record", "--sample", "--", "true", **user).returncode:
        pytest.skip("an ordinary user may not sample here")
    command = "sh", "-c", f"{install(tool, user, plain)} tell; true"
    traced = tool.run("record", "--sample", "--", *command, **user)
    assert traced.stdout == tool.execute(*command, **user).stdout


def test_it_does_not_share_the_pool_of_a_confined_process(unprivileged, plain):
    tool, user = unprivileged
    command = plain, "confine_and_exec", install(tool, user, plain), "tell"
    if tool.execute(*command).returncode == 77:
        pytest.skip("a seccomp filter needs CAP_SYS_ADMIN")
    assert PRIVILEGED in tool.record(*command).notes


def test_with_nothing_to_gain_it_is_traced(unprivileged, plain):
    tool, user = unprivileged
    path = install(tool, user, plain)
    result = tool.execute("setpriv", "--nnp", tool.executable, "record", "--", path, "tell", **user)
    assert result.returncode == 0, result.stderr
    assert str(OWNER) not in result.stdout.split("\n")[0]
    tool.load().check_calls(tell=1)


@pytest.mark.parametrize("options", ["", "--sample"])
def test_it_cannot_be_attached_to(unprivileged, plain, options):
    tool, user = unprivileged
    process = tool.start(install(tool, user, plain), "wait_for_input", stdin=PIPE, **user)
    assert process.stdout.readline() == "ready\n"
    result = tool.run("record", "-p", str(process.pid), *options.split(), **user)
    assert result.returncode != 0 and "nanospan: " in result.stderr
    assert not (tool.directory / "nanospan.data").exists()
    assert tool.finish(process, "\n").returncode == 0


def test_linked_with_the_library_it_starts_nothing(unprivileged, linked):
    tool, user = unprivileged
    path = install(tool, user, linked)
    result = tool.execute(path, "start_recorders", env={"PATH": str(tool.directory)}, **user)
    refusals = result.stdout.splitlines()
    assert len(refusals) == 4 and all("set-user-ID" in line for line in refusals), result


def test_root_writes_a_clip_with_the_rights_of_the_program(unprivileged, linked):
    tool, _ = unprivileged
    closed = tool.directory / "closed"
    closed.mkdir(0o755)
    (closed / "kept").write_text("kept")
    command = linked, "clip_as_user", "closed/kept", "closed/new", "clip"
    lines = tool.run("record", "--on-request", "--", *command).stdout.splitlines()
    assert ["Permission denied" in line for line in lines] == [True, True, False], lines
    assert os.listdir(closed) == ["kept"] and (closed / "kept").read_text() == "kept"
    assert (tool.directory / "clip").stat().st_uid == 1
    assert tool.json("info", "clip")["complete"]
