"""How the agent gets into a JVM, and what that leaves behind."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from attaching import Resident, mappings, read_memory, wait_until
from building import symbol_addresses
from java import agent_of, system_jdk


def has_agent(pid):
    return any(path.endswith("libnanospan-jvm.so") for *_, path in mappings(pid))


def is_agent_idle(nanospan, pid):
    """By the time in its link, which a recorder clears when it leaves."""
    agent = agent_of(nanospan).resolve()
    base = min(start for start, *_, path in mappings(pid) if path == str(agent))
    return not any(read_memory(pid, base + symbol_addresses(agent)["nanospan_jvm_link"] + 8, 8))


def leftovers(pid):
    return [
        path for path in Path("/tmp").iterdir() if path.name.endswith((f"pid{pid}", f"-{pid}.dump"))
    ]


def samples_in(nanospan, name):
    rows = nanospan.json("report")["functions"]
    return sum(row["samples"] for row in rows if row["name"] == name)


def visit(nanospan, resident):
    """Samples it while it works for a moment. Returns what the recorder said."""
    command = nanospan.executable, "record", "--sample", "-p", str(resident.pid)
    recorder, said = nanospan.start(*command), ""
    while "sampling process" not in said:
        line = recorder.stderr.readline()
        assert line, said
        said += line
    assert resident.ask("200") == "done"
    recorder.send_signal(signal.SIGINT)
    result = nanospan.finish(recorder)
    assert result.returncode == 0, result.stderr
    assert samples_in(nanospan, "hot.Main.main") > 40
    return said + result.stderr


def test_a_script_starts_a_jvm_whose_streams_and_folders_stay_clean(nanospan, jdk, java_classes):
    agent_of(nanospan)
    home = nanospan.directory / "home"
    home.mkdir()
    script = 'exec 2>stderr; env >/dev/null; "$@"; true'
    command = "sh", "-c", script, "sh", jdk / "java", *java_classes, "hot.Main"
    recorder = Resident(
        nanospan, nanospan.executable, "record", "--sample", "--", *command,
        env={**os.environ, "HOME": str(home)},
    )  # fmt: skip
    assert recorder.ask("200") == "done"
    result = nanospan.finish(recorder.process, "")
    assert (result.returncode, result.stdout) == (0, "") and "agent" not in result.stderr
    assert (nanospan.directory / "stderr").read_text() == ""
    assert sorted(os.listdir(nanospan.directory)) == ["home", "nanospan.data", "stderr"]
    assert not os.listdir(home)
    assert samples_in(nanospan, "hot.Main.batch") > 40
    assert "DebugNonSafepoints" not in nanospan.view("report")


@pytest.mark.parametrize("tool", ["java", "jar"])
def test_a_launcher_behaves_as_it_does_alone(nanospan, jdk, tool):
    for arguments in ["--version"], ["--no-such-option"]:
        alone = nanospan.execute(jdk / tool, *arguments)
        sampled = nanospan.run("record", "--sample", "--", jdk / tool, *arguments)
        assert (sampled.returncode, sampled.stdout) == (alone.returncode, alone.stdout)
        assert alone.stderr in sampled.stderr and "agent" not in sampled.stderr


def test_a_jvm_that_archives_classes_runs_without_the_agent(nanospan, jdk):
    (nanospan.directory / "options").write_text("-XX:ArchiveClassesAtExit=app.jsa")
    result = nanospan.run("record", "--sample", "--", jdk / "java", "@options", "--version")
    assert result.returncode == 0 and (nanospan.directory / "app.jsa").exists()
    assert "-XX:ArchiveClassesAtExit does not allow one" in result.stderr


def test_a_missing_agent_is_reported_and_methods_still_have_names(nanospan, java_classes):
    (nanospan.directory / "bin").mkdir()
    moved = shutil.copy(nanospan.executable, nanospan.directory / "bin")
    java = system_jdk() / "java", *java_classes, "hot.Main", "500"
    result = nanospan.execute(moved, "record", "--sample", "--", *java)
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert "libnanospan-jvm.so is missing; install a JDK" in result.stderr
    assert samples_in(nanospan, "hot.Main.batch") > 0


def test_attaching_can_be_repeated_and_leaves_no_file(nanospan, jdk, java_classes):
    agent_of(nanospan)
    resident = Resident(nanospan, jdk / "java", *java_classes, "hot.Main")
    for _ in range(2):
        assert "agent" not in visit(nanospan, resident)
        assert is_agent_idle(nanospan, resident.pid) and not leftovers(resident.pid)
    assert "-XX:+DebugNonSafepoints" in nanospan.view("report")
    assert nanospan.execute(jdk / "jcmd", str(resident.pid), "VM.uptime").returncode == 0
    visit(nanospan, resident)
    result = nanospan.finish(resident.process, "")
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize(
    "option", ["-XX:+DisableAttachMechanism", "-XX:-EnableDynamicAgentLoading"]
)
def test_a_jvm_that_refuses_agents_is_sampled_without_a_signal(nanospan, java_classes, option):
    agent_of(nanospan)
    resident = Resident(nanospan, system_jdk() / "java", option, *java_classes, "hot.Main")
    assert f"it runs with {option}" in visit(nanospan, resident)
    assert not has_agent(resident.pid)
    result = nanospan.finish(resident.process, "")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_stopped_jvm_is_left_no_signal(nanospan, java_classes):
    agent_of(nanospan)
    resident = Resident(nanospan, system_jdk() / "java", *java_classes, "hot.Main")
    resident.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: "(stopped)" in Path(f"/proc/{resident.pid}/status").read_text())
    result = nanospan.run("record", "--sample", "-p", str(resident.pid), "--duration", "10ms")
    resident.process.send_signal(signal.SIGCONT)
    assert result.returncode == 0 and "it is stopped" in result.stderr
    assert resident.ask("1") == "done"
    assert nanospan.finish(resident.process, "").stdout == ""


def test_a_process_that_only_maps_the_jvms_library_gets_no_signal(nanospan):
    agent_of(nanospan)
    library = system_jdk().parent / "lib/server/libjvm.so"
    script = "echo ready; read line; echo alive"
    resident = Resident(
        nanospan, "sh", "-c", script, env={**os.environ, "LD_PRELOAD": str(library)}
    )
    result = nanospan.run("record", "--sample", "-p", str(resident.pid), "--duration", "10ms")
    assert result.returncode == 0 and "it has not started Java" in result.stderr
    assert resident.ask("") == "alive" and not leftovers(resident.pid)
