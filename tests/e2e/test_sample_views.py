"""The exports and the library on a real recording of samples, held against its views."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

pytest.register_assert_rewrite("exports")

import readers  # noqa: E402
from exports import export, folded_weights, notices_in, read_graph  # noqa: E402
from exports import reported, tree_paths  # noqa: E402

each_filter = pytest.mark.parametrize("options", [[], ["--under", "spin", "-x", "mix"]])


@pytest.fixture
def sampled(nanospan, build):
    def record(*options):
        program = shutil.copy(build("sample_views.c"), nanospan.directory)
        result = nanospan.run("record", "--sample=4000", *options, "--", program)
        if result.returncode and re.search("perf.event", result.stderr):
            pytest.skip("this machine allows no sampling")
        assert result.returncode == 0, result.stderr
        return Path(program)

    return record


def by_path(nanospan, options, key):
    sums = Counter()
    for names, node in tree_paths(nanospan, options):
        sums[names] += node[key]
    return +sums


@each_filter
def test_folded_stacks_weigh_samples(nanospan, sampled, options):
    sampled()
    path = export(nanospan, "folded", *options)
    assert folded_weights(path) == by_path(nanospan, options, "self_samples")
    assert ("all", nanospan.json("report", *options)["samples"]) in readers.flame_graph(path)


@each_filter
def test_pprof_has_the_figures_and_the_inlined_lines(nanospan, sampled, options):
    sampled("--off-cpu")
    path = export(nanospan, "pprof", *options)
    for sample, own, total in ("samples", "self_samples", "samples"), (
        "time",
        "self_ns",
        "total_ns",
    ):
        flat, cumulative = Counter(), Counter()
        for name, figures in readers.pprof_top(path, sample).items():
            plain = name.removesuffix(" (inline)").removesuffix(" (partial-inline)")
            flat[plain], cumulative[plain] = figures
        assert +flat == reported(nanospan, options, own)
        assert cumulative["spin"] == reported(nanospan, options, total)["spin"]
    assert "sampling error" in notices_in(path, "pprof")
    if not options:
        hottest = max(
            (
                row
                for row in nanospan.json("report", "--by", "line")["lines"]
                if row["inlined"] == "mix"
            ),
            key=lambda row: row["self_samples"],
        )
        name = f"mix {hottest['file']}:{hottest['line']} (inline)"
        assert readers.pprof_top(path, "samples", "-lines")[name][0] == hottest["self_samples"]


@pytest.mark.parametrize("format", ["perfetto", "chrome"])
def test_a_flame_chart_has_every_sample_at_every_level(nanospan, sampled, format):
    sampled("--off-cpu")
    path = export(nanospan, format)
    args = "args" if format == "chrome" else "debug"
    columns = f"name, extract_arg(arg_set_id, '{args}.samples'), dur"
    (rows,) = readers.perfetto(path, (columns, "from slice"))
    drawn, wanted = Counter(), Counter()
    for name, samples, width in rows:
        assert width >= 0
        drawn[name] += samples
    for names, samples in by_path(nanospan, [], "samples").items():
        wanted[names[-1]] += samples
    assert drawn.pop("(blocked)") > 0
    assert drawn == wanted
    assert sum(name == "descend" for name, _, _ in rows) > 300


@each_filter
def test_csv_has_a_row_for_each_sample(nanospan, sampled, options):
    sampled("--off-cpu")
    sql = "select stack, count(*) n, sum(weight_ns)::bigint ns from spans group by stack"
    rows = readers.duckdb(export(nanospan, "csv", *options), sql)
    for column, key in ("n", "self_samples"), ("ns", "self_ns"):
        sums = {tuple(row["stack"].split(";")): row[column] for row in rows}
        assert sums == by_path(nanospan, options, key)


def test_the_call_graph_has_samples_and_no_calls(nanospan, sampled):
    sampled()
    nodes, edges, lines = read_graph(export(nanospan, "dot", "--under", "worker", "--nodes", "0"))
    totals = reported(nanospan, ["--under", "worker"], "samples")
    assert int(nodes["spin"]["total_samples"]) == totals["spin"]
    assert int(edges["spin", "mix", None]["total_samples"]) == totals["mix"]
    assert "mix (inlined)" in lines and "calls" not in nodes["spin"]


def test_annotate_agrees_with_objdump_without_the_program(nanospan, sampled):
    program = sampled()
    listing = nanospan.execute("objdump", "-d", "--no-show-raw-insn", "--disassemble=spin", program)
    starts = [line.split(":")[0] for line in listing.stdout.splitlines() if line.startswith(" ")]
    program.unlink()
    (spin,) = nanospan.json("annotate", "spin")["functions"]
    assert [row["address"] for row in spin["code"]] == [int(start, 16) for start in starts]
    selves = reported(nanospan, [], "self_samples")
    assert sum(row["self_samples"] for row in spin["code"]) == selves["spin"] + selves["mix"]


def test_annotate_says_where_the_samples_of_a_mere_caller_are(nanospan, sampled):
    sampled()
    assert "tree --samples --root _start" in nanospan.view("annotate", "_start")
    assert "spin" in nanospan.view("tree", "--samples", "--root", "_start")


def test_annotate_takes_code_that_was_not_kept_from_an_unchanged_file(nanospan, sampled):
    program = sampled()

    def mnemonics():
        return {
            row["mnemonic"] for row in nanospan.json("annotate", "bulky")["functions"][0]["code"]
        }

    assert "nop" in mnemonics() and None not in mnemonics()
    shutil.copy("/bin/true", program)
    assert mnemonics() == {None}


def test_the_library_gives_the_same_stacks(nanospan, sampled, link):
    example = link(Path(__file__).parents[2] / "examples/stacks.c", "gcc -std=c99")
    sampled()
    times, stacks = [], []
    for line in nanospan.execute(example, "nanospan.data", "spin").stdout.splitlines():
        if line.startswith("\t"):
            _, name, _, *marks = line.split("\t")
            assert marks == ["inlined"] or name != "mix"
            stacks[-1].insert(0, name)
        else:
            times.append(int(line.split()[0]))
            stacks.append([])
    assert times == sorted(times)
    assert Counter(map(tuple, stacks)) == by_path(nanospan, ["--under", "spin"], "self_samples")
