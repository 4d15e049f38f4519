"""--lib: libraries loaded at the start or later, and the C library itself."""

import shutil

import pytest

SHARED = "-shared -fPIC"


def make_host(build, compiler=None):
    codec = build("codec.c", SHARED, compiler, name="libcodec.so.1")
    return build("host.c", f"-Wl,--no-as-needed {codec}", compiler)


def make_plugins(build, compiler=None):
    return [
        build("codec.c", f"{SHARED} -DPREFIX={name}", compiler, name=f"lib{name}.so")
        for name in ("zip", "rot")
    ]


@pytest.fixture
def host(build):
    return make_host(build)


def check_reloaded(trace, name):
    callers = {"encode": 60, f"{name}_load": 6, f"{name}_unload": 6}
    trace.check_callers({f"{name}_step": callers})
    assert trace.function(f"{name}_step")["module"].startswith("lib")


def test_libraries_are_left_out_by_default(nanospan, host):
    trace = nanospan.record(host, "linked")
    assert trace.modules_run() == {"host"}
    trace.check_callers(progress={"linked": 4})


@pytest.mark.parametrize("glob", ["libcodec*", "libcodec.so", "libcodec.so.1", "*"])
def test_linked_library_is_traced_from_its_constructor(nanospan, host, glob):
    trace = nanospan.record(host, "linked", options=f"--lib {glob}")
    trace.check_callers(
        codec_step={"encode": 100, "codec_load": 1, "codec_unload": 1}, progress={"encode": 4}
    )
    assert trace.function("encode")["module"] == "libcodec.so.1"


@pytest.mark.parametrize("options", ["--lib libzip* --lib librot*", "--lib *"])
@pytest.mark.parametrize("scenario", ["reload", "reload_in_threads", "reload_in_processes"])
def test_plugins_are_traced_each_time_they_load(build, nanospan, host, scenario, options):
    trace = nanospan.record(host, scenario, *make_plugins(build), options=options)
    check_reloaded(trace, "zip")
    check_reloaded(trace, "rot")


def test_unchosen_plugin_takes_the_place_of_a_chosen_one(build, nanospan, host):
    trace = nanospan.record(host, "reload", *make_plugins(build), options="--lib librot*")
    check_reloaded(trace, "rot")
    trace.check_calls(zip_step=0, progress=12)


def test_plugin_replaced_on_disk(build, nanospan, host):
    trace = nanospan.record(host, "reload_replaced", *make_plugins(build), options="--lib libcur*")
    check_reloaded(trace, "zip")
    check_reloaded(trace, "rot")


def test_many_plugins_come_and_go(build, nanospan, host):
    """Only the first of so many mappings are read, unless a plugin fills a hole among the rest."""
    plugin = make_plugins(build)[0]
    copies = [shutil.copy(plugin, nanospan.directory / f"libcopy{n}.so") for n in range(60)]
    trace = nanospan.record(host, "load_many", *copies, options="--lib libcopy*")
    steps = [row["calls"] for row in trace.report["functions"] if row["name"] == "zip_step"]
    assert sorted(steps) == [3] * 30 + [6] * 30


def test_plugin_in_a_new_namespace(build, nanospan, host):
    plugin = make_plugins(build)[0]
    trace = nanospan.record(host, "reload_in_new_namespace", plugin, options="--lib libzip*")
    check_reloaded(trace, "zip")


def test_musl_libraries(build, nanospan):
    compiler = "musl-gcc -O2"
    command = [make_host(build, compiler), "reload", *make_plugins(build, compiler)]
    trace = nanospan.record(*command, options="--lib libcodec* --lib libzip*")
    trace.check_calls(codec_load=1, zip_load=1, zip_step=62, rot_step=0)  # musl never unloads.


def test_libc(nanospan, host):
    trace = nanospan.record(host, "use_libc", options="--lib libc.so*")
    trace.check_callers(strtol={"use_libc": 321}, getpgrp={"use_libc": 321})
    (libc,) = (module for module in trace.info["modules"] if module["name"].startswith("libc.so"))
    assert libc["functions_skipped"] <= 0.005 * libc["functions_traced"]


@pytest.mark.parametrize(
    "source, scenario",
    [
        ("threads.c", "key_destructors"),
        ("threads.c", "raw_clone_thread"),
        ("frames.c", "nested_longjmp"),
        ("signals.c", "timer"),
        ("coroutines.c", "between_threads"),
    ],
)
def test_hard_programs_with_every_library_traced(build, nanospan, source, scenario):
    nanospan.record(build(source), scenario, options="--lib *").check_tallies()


def test_system_program_with_every_library_traced(nanospan, tmp_path):
    (tmp_path / "numbers").write_text("".join(f"{n * 7919 % 1000}\n" for n in range(1000)))
    trace = nanospan.record("sort", "-n", "numbers", options="--lib *")
    assert {"sort", "libc.so.6"} <= trace.modules_run()


def test_the_hint_prefers_a_library_that_is_named_after_the_program(nanospan, build):
    namesake = build("codec.c", "-shared -fPIC", name="libtiny.so")
    larger = build("resident.c", "-shared -fPIC", name="liblarger.so")
    program = build("segment.c", f"-Wl,--no-as-needed {namesake} {larger}", name="tiny")
    assert "add --lib libtiny.so" in nanospan.run("record", "--", program).stderr
