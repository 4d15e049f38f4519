"""Each way to install, as an ordinary user finds it after the tree has been moved."""

import json
import os
import re
import shutil

import pytest

from building import PROGRAMS, ROOT, require, run_tool, sanitizer_flags

SCRIPTS = ROOT / "scripts"


@pytest.fixture(scope="module")
def packages(built, tmp_path_factory):
    if sanitizer_flags(built / "bin/nanospan"):
        pytest.skip("nobody ships a sanitized build")
    require("dpkg-shlibdeps")
    folder = tmp_path_factory.mktemp("packages")
    deb, tarball = sorted(run_tool(SCRIPTS / "package", built, folder).split(), reverse=True)
    return {"deb": deb, "tarball": tarball}


def install(built, stage):
    environment = {**os.environ, "DESTDIR": str(stage)}
    run_tool("cmake", "--install", built, "--prefix", "/opt/tools", env=environment)
    return stage / "opt/tools"


def unpack(request, way, stage):
    if way == "install":
        return install(request.getfixturevalue("built"), stage)
    package = request.getfixturevalue("packages")[way]
    run_tool(
        *(["dpkg-deb", "-x", package] if way == "deb" else ["tar", "xf", package, "-C"]), stage
    )
    (tree,) = stage.iterdir()
    return tree


@pytest.fixture(params=["install", "deb", "tarball"])
def moved(request, unprivileged):
    """The tool, the tree that it is in, and the options to run it without root."""
    copy, user = unprivileged
    stage = copy.directory / "stage"
    stage.mkdir()
    tree = unpack(request, request.param, stage).rename(copy.directory / "moved here")
    copy.executable = copy.directory / "link"
    copy.executable.symlink_to(tree / "bin/nanospan")
    return copy, tree, user


@pytest.fixture
def parallel(build):
    return build("openmp.c", "-fopenmp")


def test_it_traces_and_finds_its_own_adapters(moved, built, parallel):
    tool, tree, user = moved
    program = shutil.copy(parallel, tool.directory)
    result = tool.run("record", "--", program, "imbalance", **user)
    assert result.returncode == 0, result.stderr
    assert {"main", "omp:parallel"} <= set(tool.load().calls)
    checks = json.loads(tool.run("doctor", "--json", **user).stdout)["checks"]
    found = {c["detail"] for c in checks if "adapter" in c["name"] and c["status"] == "ok"}
    assert {str(path) for path in tree.glob("lib*/**/nanospan/*.so")} == found
    assert len(found) == len(list(built.glob("lib/nanospan/*.so")))
    for binary in tree / "bin/nanospan", *tree.glob("lib*/**/*.so"):
        assert not re.search("R(UN)?PATH", run_tool("readelf", "-d", binary))


def test_a_cmake_project_records_through_the_library(moved, parallel):
    tool, tree, user = moved
    project = tool.directory / "project"
    flags = "-DCMAKE_C_FLAGS=" + sanitizer_flags(tree / "bin/nanospan")
    search = f"-DCMAKE_PREFIX_PATH={tree}", "-DCMAKE_SKIP_RPATH=ON"
    run_tool("cmake", "-S", PROGRAMS / "consumer", "-B", project, flags, *search)
    run_tool("cmake", "--build", project)
    (tool.directory / "recorded").mkdir()
    (tool.directory / "recorded").chmod(0o777)
    (library,) = tree.glob("lib*/**/libnanospan.so.0")
    environment = {**os.environ, "LD_LIBRARY_PATH": str(library.parent.relative_to(tool.directory))}
    command = project / "recorder", shutil.copy(parallel, tool.directory), "imbalance"
    result = tool.execute(*command, env=environment, **user)
    assert result.returncode == 0, result.stderr
    assert "omp:parallel" in tool.load("recorded/nanospan.data").calls


def test_the_library_has_a_version_and_only_names_of_its_own(prefix):
    (library,) = prefix.glob("lib*/**/libnanospan.so")
    assert "soname: [libnanospan.so.0]" in run_tool("readelf", "-d", library)
    names = run_tool("nm", "-D", "--defined-only", "--just-symbols", library).split()
    assert [name for name in names if not re.fullmatch(r"(nsp_\w+@@)?NANOSPAN_0", name)] == []


def test_the_deb_follows_policy_and_needs_no_runtime(packages):
    fields = run_tool("dpkg-deb", "--field", packages["deb"], "Depends", "Recommends")
    assert "libzydis" in fields and not re.search("mpi|omp|cud|jdk|jre", fields)
    run_tool("lintian", "--fail-on", "error,warning", packages["deb"])


def test_uninstall_removes_only_its_own_files(built, tmp_path):
    tree = install(built, tmp_path)
    others = {tree / "bin/other", tree / "share/doc/nanospan/mine"}
    for other in others:
        other.touch()
    run_tool(SCRIPTS / "uninstall", built, tree)
    assert {path for path in tree.rglob("*") if not path.is_dir()} == others
    assert list(tree.rglob("*nanospan*")) == [tree / "share/doc/nanospan"]
