"""The stacks of sampled Java programs, against those that the JVM itself gives."""

import re
from collections import Counter

import pytest
from java import (
    HOT_LINE,
    SOURCES,
    ends_at_hot_line,
    having,
    is_complete,
    marked_line,
    share,
    stacks_of,
    system_jdk,
)


def sample(nanospan, *command, rate=1000):
    result = nanospan.run("record", f"--sample={rate}", "--", *command)
    assert result.returncode == 0, result.stderr
    return result.stdout


def own_frames(frames):
    """From round() inwards. The JVM's own stack traces leave out the classes of lambdas."""
    own = [(name, line) for name, line in frames if re.match(r"chains\.(?!.*\$\$Lambda)", name)]
    return tuple(own[[name for name, _ in own].index("chains.Main.round") :])


def printed_chains(output):
    for text in output.splitlines()[:-1]:
        frames = (word.rsplit(":", 1) for word in text.split())
        yield own_frames((name, int(line)) for name, line in frames)


@pytest.mark.parametrize("option", ["-Xmixed", "-Xint", "-XX:-Inline"])
def test_every_stack_is_one_that_the_jvm_gives(nanospan, jdk, java_classes, option):
    output = sample(nanospan, jdk / "java", option, *java_classes, "chains.Main", "600", rate=3000)
    # A sample may be at any line of its innermost method, but its callers are at their calls.
    possible = {
        (chain[:depth], name)
        for chain in printed_chains(output)
        for depth, (name, _) in enumerate(chain)
    }
    stacks = having(having(stacks_of(nanospan), "support.Work.repeat"), "chains.Main.round")
    assert stacks.total() > 300 and share(stacks, is_complete) > 0.97
    seen = Counter()
    for stack, count in stacks.items():
        *callers, (name, _) = own_frames((frame.name, frame.line) for frame in stack)
        seen[tuple(callers), name] += count
    # Code may be replaced between a sample and its unwinding.
    strange = Counter({chain: count for chain, count in seen.items() if chain not in possible})
    assert strange.total() <= 3, strange
    assert {"chains.Main.dispatch", "chains.Main.cross"} <= {name for _, name in seen}

    for stack in having(stacks, "spin_in_c"):
        names = [frame.name for frame in stack]
        at = names.index("spin_in_c")
        assert names[at - 2 : at] == ["chains.Main.cross", "Java_chains_Main_cross"]
        assert "JavaMain" in names[:at] or not is_complete(stack)
    assert having(stacks, "spin_in_c")


def test_slow_arithmetic_keeps_the_line_that_the_compiler_drops(nanospan, jdk, java_classes):
    sample(nanospan, jdk / "java", "-Xbatch", *java_classes, "hot.Formulas", rate=3000)
    stacks = stacks_of(nanospan)
    for name in ("root", "quotient"):
        hot = (f"hot.Formulas.{name}", marked_line("hot/Formulas.java", name.upper()))
        loop = having(stacks, f"hot.Formulas.{name}s")
        assert share(loop, lambda stack: (stack[-1].name, stack[-1].line) == hot) > 0.2


def test_an_inlined_line_is_under_its_own_file_and_its_callers(nanospan, jdk, java_classes):
    sample(nanospan, jdk / "java", "-Xbatch", *java_classes, "hot.Main", "700")
    stacks = having(stacks_of(nanospan), "hot.Main.batch")
    assert stacks.total() > 200 and share(stacks, ends_at_hot_line) > 0.6
    hottest = nanospan.json("report", "--by", "line")["lines"][0]
    assert (hottest["file"], hottest["line"]) == ("hot/Mixer.java", HOT_LINE)

    (nanospan.directory / "hot").symlink_to(SOURCES / "hot")
    listing = nanospan.view("annotate", "hot.Main.batch")
    assert "// HOT" in listing and "idiv" in listing


def test_memory_that_is_used_again_gets_its_new_name(nanospan, jdk, java_classes):
    sample(nanospan, jdk / "java", "-Xbatch", *java_classes, "churn.Main", "10")
    stacks = stacks_of(nanospan)
    for own, other in ("Aaaa", "Bbbb"), ("Bbbb", "Aaaa"):
        called = having(stacks, f"churn.Main.call{own}")
        assert having(called, f"churn.Main${own}.run").total() > 0.3 * called.total()
        # A recorder that is kept from running reads some samples' methods too late.
        assert having(called, f"churn.Main${other}.run").total() < 0.2 * called.total()


def test_javac_has_whole_stacks_in_java_and_in_the_jvms_own_threads(nanospan):
    sample(nanospan, system_jdk() / "javac", "-d", "out", *SOURCES.glob("*/*.java"))
    stacks = stacks_of(nanospan)
    assert share(stacks, is_complete) > 0.9
    assert having(stacks, "com.sun.tools.javac.main.JavaCompiler.compile").total() > 30
    names = {frame.name for stack in stacks for frame in stack}
    assert any("CompileBroker::compiler_thread_loop" in name for name in names)
