"""The page of `nanospan html` in Chromium. After each test, it must have asked for nothing but
itself, and logged nothing."""

import re

import pytest

from browser import Browser, find_chromium
from made_up_jobs import Host, Job
from mpi_jobs import Jobs
from pages import MARKUP, bounds, parts_of, record, shows, write_page


@pytest.fixture(scope="module")
def chromium():
    if not find_chromium():
        pytest.skip("chromium is not installed")
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(nanospan, chromium):
    chromium.requests.clear()
    chromium.complaints.clear()
    chromium.resize(1360, 860)
    chromium.prefer("light")
    yield chromium
    own = (nanospan.directory.resolve() / "page.html").as_uri()
    assert {url for url in chromium.requests if not url.startswith("data:")} <= {own}
    assert chromium.complaints == []


def stat(browser, label):
    return browser.texts(f'[data-stat="{label}"] .value')[0]


def rows_of(browser, within="main"):
    """Each row's cells by their headings, and its name as `Name`."""
    cells = """Object.fromEntries([
        ['Name', e.querySelector('.symbol')?.textContent],
        ...[...e.closest('table').rows[0].cells].map(
            (heading, i) => [heading.textContent, e.cells[i].textContent])])"""
    return browser.each(f"{within} tbody tr", cells)


def card(title):
    return f'[aria-label="{title}"]'


def fragment(browser):
    return browser.evaluate("location.hash.slice(1)")


def picture(browser):
    return browser.evaluate("document.querySelector('.surface canvas').toDataURL()")


def wait_until(browser, condition):
    while not browser.evaluate(condition):
        browser.settle()


def visit_every_tab(browser):
    """Returns their text. None may fail, hold an image, or overflow a phone."""
    texts = {}
    browser.resize(390, 800)
    for link in browser.each("nav a", "e.hash.slice(1)"):
        browser.go(link)
        texts[link] = browser.evaluate("document.querySelector('main').textContent")
        assert "cannot be shown" not in texts[link] and "NaN" not in texts[link]
        assert browser.evaluate(
            "[document.images.length, document.documentElement.scrollWidth]"
        ) == [0, 390]
    browser.resize(1360, 860)
    return texts


def test_overview_and_functions_show_the_reports_figures(nanospan, browser, build):
    record(nanospan, "--time-all", build("calculator.c", "-lm"))
    report = nanospan.json("report", "-f", "*")
    functions = {row["name"]: row for row in report["functions"]}
    browser.open(write_page(nanospan))
    assert stat(browser, "Calls") == f"{report['calls']:,}"
    assert shows(stat(browser, "Duration"), report["duration_ns"])
    assert shows(stat(browser, "Tracing overhead"), report["overhead_ns"])

    browser.press("3")
    rows = rows_of(browser)
    assert sorted(row["Name"] for row in rows) == sorted(functions)
    for row in rows:
        theirs = functions[row["Name"]]
        assert row["Calls"] == f"{theirs['calls']:,}"
        for title, key in ("Self", "self"), ("Total", "total"), ("p99", "p99"), ("Max", "max"):
            assert shows(row[title], theirs[f"{key}_ns"])
        assert bounds(row["Self"], theirs["self_error_ns"]) and bounds(
            row["Total"], theirs["error_ns"]
        )

    browser.click("#sort-Calls")
    calls = [functions[row["Name"]]["calls"] for row in rows_of(browser)]
    assert calls == sorted(calls, reverse=True)
    browser.press("/", *"main")
    found = rows_of(browser)
    assert "main" in [row["Name"] for row in found] and len(found) < len(rows)
    browser.open(nanospan.directory / "page.html", fragment(browser))
    assert rows_of(browser) == found

    browser.go(f"functions?id={functions['main']['id']}")
    shown = [(row["Name"], row["Calls"]) for row in rows_of(browser, card("Calls to"))]
    assert (
        shown == [(row["name"], f"{row['calls']:,}") for row in functions["main"]["callees"]][:10]
    )
    browser.press("Escape")
    assert fragment(browser) == "functions"


def test_each_row_has_explains_findings(nanospan, browser, build):
    record(nanospan, "--time-all", build("tails.c"), "more_often")
    browser.open(write_page(nanospan))
    verdicts = set()
    for row in nanospan.json("report")["functions"]:
        browser.go(f"functions?id={row['id']}")
        shown = " ".join(browser.texts(f"{card('Why the slow ones were slow')} .prose > *"))
        theirs = nanospan.json("explain", row["name"])
        verdicts.add(theirs["verdict"])
        assert f"{theirs['instances']:,} " in shown and "from a sample" not in shown
        assert ("too few" in shown) == (theirs["verdict"] == "too_few")
        if theirs["causes"]:
            assert f"{theirs['slow']:,} of {theirs['instances']:,} calls" in shown
            assert theirs["causes"][0]["worst"]["command"].split(" -t ")[0] in shown
    assert {"explained", "too_few"} <= verdicts


def test_overview_shows_the_recorders_pauses(nanospan, browser, build):
    record(nanospan, "--lib", "libm.so*", build("late_library.c"))
    browser.open(write_page(nanospan))
    assert shows(stat(browser, "Recorder's pauses"), nanospan.json("info")["paused_ns"])


def test_findings_from_a_sample_say_so(nanospan, browser, build):
    record(nanospan, build("markup.c"), "600000")
    theirs = nanospan.json("explain", "</script*")
    browser.open(write_page(nanospan, "--depth", "99"))
    browser.click(".finding:last-child")
    shown = browser.text(card("Why the slow ones were slow"))
    slow = int(re.search(r"([\d,]+) of 600,000 calls", shown)[1].replace(",", ""))
    # A call that is read in two pieces may come out a step different.
    assert slow == pytest.approx(theirs["slow"], abs=4) and MARKUP in shown
    assert "estimated from a sample" in shown and "nanospan explain --depth 99 " in shown


def test_the_command_for_a_transaction_has_only_its_own_filters(nanospan, browser, build):
    record(nanospan, "--time-all", build("pipeline.c"), "rows")
    chosen = "--txn", "*", "--from", "1ns"
    # Only the first three kinds are explained.
    name = nanospan.json("txn", *chosen)["transactions"][3]["name"]
    browser.open(write_page(nanospan, *chosen, "--depth", "1"), f"transactions?kind={name}")
    shown = browser.text(card("Why the slow ones were slow"))
    assert f"nanospan explain --txn '*' --from 1ns {name} " in shown


def test_flame_graph_zooms_searches_and_is_restored(nanospan, browser, build):
    record(nanospan, build("markup.c"), "300")
    page, nodes = write_page(nanospan), nanospan.json("tree")["nodes"]
    (work,) = (node for node in nodes if node["name"] == "work")
    whole = sum(node["total_ns"] or 0 for node in nodes if node["parent"] is None)
    browser.open(page, "flame")
    assert shows(browser.texts(".zoomed span")[0], whole)
    browser.press("/", *"work")
    assert float(browser.text(".matched").split()[-1][:-1]) == pytest.approx(
        100 * work["total_ns"] / whole, abs=0.051
    )

    browser.press("Enter", "ArrowDown")
    while browser.text(".tooltip b") != "work":
        browser.press("ArrowRight")
    total, _, calls = browser.texts(".tooltip dd")[1:]
    assert shows(total, work["total_ns"]) and bounds(total, work["error_ns"]) and calls == "1"
    browser.press("Enter")
    browser.open(page, fragment(browser))
    assert browser.text(".zoomed code") == "work" and browser.each("#search", "e.value") == ["work"]
    browser.click(".surface", x=0.001, y=50)
    assert browser.text(".zoomed code").startswith(MARKUP)

    browser.press("/", "s")
    browser.click("#order-inverted")
    assert fragment(browser) in ("flame?q=works&order=inverted", "flame?q=swork&order=inverted")
    light = picture(browser)
    browser.press("t")
    assert "theme=dark" in fragment(browser) and picture(browser) != light
    thread = next(it for it in parts_of(page)["tree-threads"]["threads"] if "img" in it["name"])
    browser.go(f"flame?order=inverted&thread={thread['id']}")
    tops = nanospan.json("tree", "-i", "-d", "1", "--thread", str(thread["tid"]))["nodes"]
    assert shows(browser.texts(".zoomed span")[0], sum(node["self_ns"] for node in tops))


def test_timeline_goes_to_the_slowest_call(nanospan, browser, build):
    record(nanospan, build("markup.c"), "300")
    page, explanation = write_page(nanospan), nanospan.json("explain", "</script*")
    browser.open(page)
    browser.click(".finding:last-child")
    assert len(browser.texts(".plot canvas")) == 2
    assert len(browser.texts(".prose h3")) == len(explanation["causes"])
    browser.click(f"{card('Why the slow ones were slow')} .action")
    bottom = browser.each(".surface > div", "Number.parseInt(e.style.height)")[0]
    for y in range(bottom - 14, bottom - 60, -17):  # Its lane is the last.
        browser.mouse("mouseMoved", ".surface", 0.5, y)
        if browser.text(".tooltip.shown b").startswith(MARKUP):
            break
    assert shows(browser.texts(".tooltip.shown dd")[0], explanation["slowest"]["duration_ns"])

    before, start = browser.text(".zoomed"), "+location.hash.match(/from=(\\d+)/)[1]"
    browser.evaluate("document.querySelector('.surface').focus()")
    for key in "+", "ArrowRight":
        earlier = browser.evaluate(start)
        browser.press(key)
        wait_until(browser, f"{start} > {earlier}")
    after = browser.text(".zoomed")
    browser.open(page, fragment(browser))
    assert browser.text(".zoomed") == after != before


def test_transactions_against_a_baseline(nanospan, browser, build):
    for name, extra in ("old.data", "0"), ("nanospan.data", "3000"):
        record(
            nanospan,
            "--probes",
            "*",
            "-f",
            "spin",
            "--allocations",
            build("exchange.c"),
            "500",
            extra,
            to=name,
        )
    (kind,) = nanospan.json("txn", "--show", "2")["transactions"]
    browser.open(write_page(nanospan, "--baseline", "old.data"), "transactions?slow=1")
    assert stat(browser, "Transactions") == f"{kind['count']:,}" and shows(
        stat(browser, "p99"), kind["p99_ns"]
    )
    for row, segment in zip(
        rows_of(browser, card("Segments")), [*kind["segments"], kind], strict=True
    ):
        assert row["Count"] == f"{segment['count']:,}" and shows(row["p50"], segment["p50_ns"])
    assert len(rows_of(browser, card("Counters"))) == len(kind["segments"]) + 1
    lengths = browser.texts(".waterfall:first-child .length")
    assert all(
        shows(text, step["duration_ns"])
        for text, step in zip(lengths, kind["shown"]["steps"][1:], strict=True)
    )
    assert browser.texts(f"{card('Histogram')} .legend li") == ["Baseline", "This run"]

    browser.go("compare")
    pairs = nanospan.json("diff", "--by", "function", "old.data", "nanospan.data")["functions"]
    for row, pair in zip(rows_of(browser, card("Functions")), pairs[:15], strict=True):
        assert row["Name"] == pair["name"] and row["Change"].endswith(pair["change"])
        assert shows(row["New self"], pair["self"]["new_ns"])
    assert browser.texts(f"{card('Differential flame graph')} canvas")
    visit_every_tab(browser)


def test_share_off_the_cpu_is_the_commands(nanospan, browser, build):
    record(nanospan, build("markup.c"), "200000")
    if nanospan.json("txn", "--txn", "work")["transactions"][0]["off_cpu_ns"] is None:
        pytest.skip("the kernel does not tell of time off the CPU")
    lines = nanospan.view("txn", "--txn", "work").splitlines()
    theirs = next(line for line in lines if line.endswith(" work") and "%" in line)
    browser.open(write_page(nanospan, "--txn", "work"), "transactions")
    ours = rows_of(browser, card("Segments"))[-1]["Off CPU"]
    assert float(ours[:-1]) == pytest.approx(float(re.search(r"([\d.]+)%", theirs)[1]), abs=0.11)


def test_names_stay_text(nanospan, browser, build):
    record(nanospan, "--txn", "</script*", "-f", "*", build("markup.c"), "300", MARKUP)
    browser.open(write_page(nanospan, "--baseline", "nanospan.data"))
    texts = visit_every_tab(browser)
    assert all(
        f"{MARKUP}\ufffd" in texts[tab]
        for tab in ("overview", "compare", "functions", "timeline", "transactions")
    )
    assert (
        "<img src=x>\ufffd" in texts["flame"]
        and "<img src=x onerror=alert(2)>.c" in texts["functions"]
    )
    assert MARKUP in browser.text("header")


def test_instructions_have_hot_lines_with_their_source(nanospan, browser, build):
    record(nanospan, "--instructions", build("calculator.c", "-lm"))
    lines = nanospan.json("report", "--by", "line")["lines"]
    browser.open(write_page(nanospan, "--source"), "lines")
    assert [row["Self"] for row in rows_of(browser)] == [
        f"{line['self_instructions']:,}" for line in lines[:25]
    ]
    index, line = next(
        (i, it) for i, it in enumerate(lines) if "calculator.c" in (it["file"] or "")
    )
    browser.go(f"lines?line={index}")
    with open(line["file"]) as source:
        assert browser.texts(".listing [aria-current=true] code") == [
            source.read().splitlines()[line["line"] - 1]
        ]
    visit_every_tab(browser)


def test_samples(nanospan, browser, build):
    if nanospan.run("record", "--sample=4000", build("stages.c")).returncode:
        pytest.skip("the kernel allows no sampling")
    report = nanospan.json("report")
    browser.open(write_page(nanospan))
    assert stat(browser, "Samples") == f"{report['samples']:,}"
    assert list(visit_every_tab(browser)) == ["overview", "flame", "functions", "timeline", "lines"]


def test_ranks(nanospan, browser, build):
    jobs = Jobs("openmpi", nanospan, build)
    jobs.record(3, jobs.build("messages.c"))
    page, report = write_page(nanospan), nanospan.json("report", "--parallel")
    assert parts_of(page)["parallel"]["matrix"] == report["matrix"]
    assert len(parts_of(page)["timeline"]["arrows"]) == report["messages"]
    browser.open(page, "parallel")
    assert float(stat(browser, "Load balance")[:-1]) == pytest.approx(
        100 * report["load_balance"], abs=0.051
    )
    for row, rank in zip(rows_of(browser, card("Balance")), report["ranks"], strict=True):
        assert shows(row["Waiting"], rank["waiting_ns"] / rank["threads"])
    (pair,) = (it for it in report["matrix"] if (it["from"], it["to"]) == (0, 1))
    browser.mouse("mouseMoved", ".matrix .surface", 0.55, 60)
    assert browser.texts(".tooltip dd")[0] == f"{pair['messages']:,}"
    visit_every_tab(browser)


def test_empty_trace_profile_and_cut_off_file_say_so(nanospan, browser, pipeline):
    record(nanospan, "--no-sched", "-f", "nothing", pipeline, "rows")
    browser.open(write_page(nanospan), "flame?zoom=7")
    assert "This trace is empty" in browser.text() and browser.texts("nav a") == ["Overview"]

    record(nanospan, pipeline, "rows")
    trace = nanospan.directory / "nanospan.data"
    trace.write_bytes(trace.read_bytes()[:-30])
    browser.open(write_page(nanospan))
    assert stat(browser, "Lost") == "The end" and "cut off" in browser.text(".warnings")

    record(nanospan, "--profile", pipeline, "rows")
    page = write_page(nanospan)
    browser.open(page, "flame?zoom=99999&thread=x")
    assert list(visit_every_tab(browser)) == ["overview", "flame", "functions"]
    page.write_bytes(page.read_bytes()[:-100])
    browser.open(page)
    assert "cut off" in browser.text()


def test_a_gpus_lane_is_named_without_its_made_up_number(nanospan, browser):
    job = Job([Host()])
    job.call(0, 1000, 5000, "kernel", tid=0x40000000)
    job.call(0, 500, 900, "launch")
    job.write(nanospan)
    browser.open(write_page(nanospan), "flame")
    _, *threads = browser.texts("option")
    assert sorted(name.endswith(" (100)") for name in threads) == [False, True]
    assert str(0x40000000) not in "".join(threads)
