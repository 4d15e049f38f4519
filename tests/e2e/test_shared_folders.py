"""What another user plants in a shared folder is never written through."""

import os
import stat

import pytest

STRANGER = 4242
RANK = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


@pytest.fixture
def shared(nanospan, pipeline, tmp_path):
    """A folder like /tmp, beside `private`, which must stay as it is."""
    nanospan.view("record", "--", pipeline, "rows")
    (tmp_path / "private").mkdir()
    (tmp_path / "private/file").write_text("mine")
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o1777)
    yield tmp_path / "shared"
    assert os.listdir(tmp_path / "private") == ["file"]
    assert (tmp_path / "private/file").read_text() == "mine"


def plant(path, kind):
    if kind == "pipe":
        os.mkfifo(path, 0o666)
    elif kind == "folder":
        path.mkdir(0o777)
    else:
        path.symlink_to(kind)
    os.lchown(path, STRANGER, STRANGER)


def check_refused(result):
    assert result.returncode != 0
    assert f"of user {STRANGER}, in a shared folder" in result.stderr


def record_rank(nanospan, job):
    variables = {**os.environ, **RANK, "PMIX_NAMESPACE": job}
    return nanospan.run("record", "-o", "shared/job", "--", "true", env=variables)


@as_root
@pytest.mark.parametrize(
    "command, name, kind",
    [
        ("html -o shared/out", "out", "../private/file"),
        ("html -o shared/own", "out", "../private/file"),
        ("html -o shared/out", "out", "/dev/null"),
        ("merge nanospan.data -o shared/out", "out", "../private/file"),
        ("export --format paraver -o shared/out.prv", "out.pcf", "../private/file"),
        ("export --format otf2 -o shared/out", "out", "../private"),
        ("export --format otf2 -o shared/out/", "out", "../private"),
        ("export --format otf2 -o shared/out", "out", "folder"),
        ("export --format folded -o shared/out", "out", "pipe"),
        ("record -o shared/out -- true", "out", "pipe"),
    ],
)
def test_an_output_is_refused(nanospan, shared, command, name, kind):
    plant(shared / name, kind)
    (shared / "own").symlink_to(name)
    check_refused(nanospan.run(*command.split()))


@as_root
@pytest.mark.parametrize("name", ["out", "out.old"])
def test_a_trace_takes_the_place_of_a_link(nanospan, shared, name):
    plant(shared / name, "../private/file")
    for _ in range(2):
        nanospan.view("record", "-o", "shared/out", "--", "true")
    assert not any(path.is_symlink() for path in shared.iterdir())


@as_root
@pytest.mark.parametrize("kind", ["../private", "folder"])
def test_ranks_do_not_go_to_a_planted_folder(nanospan, shared, kind):
    plant(shared / "job", kind)
    check_refused(record_rank(nanospan, "first"))


@as_root
def test_earlier_ranks_do_not_go_to_a_planted_folder(nanospan, shared):
    assert record_rank(nanospan, "first").returncode == 0
    plant(shared / "job.old", "folder")
    check_refused(record_rank(nanospan, "second"))
    assert not os.listdir(shared / "job.old")


def test_all_is_private_whatever_the_umask(nanospan, shared):
    before = os.umask(0)
    try:
        for job in "first", "second":
            assert record_rank(nanospan, job).returncode == 0
        nanospan.view("record", "-o", "shared/trace", "--", "true")
        nanospan.view("html", "-o", "shared/page")
        nanospan.view("export", "--format", "paraver", "-o", "shared/out.prv")
        nanospan.view("export", "--format", "otf2", "-o", "shared/archive")
    finally:
        os.umask(before)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in shared.rglob("*")}
    assert {"rank-0", "job.old", "out.row", "traces.def"} <= modes.keys()
    assert set(modes.values()) == {0o600, 0o700}, modes
