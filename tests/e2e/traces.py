"""A trace as the JSON views show it, and the checks that most tests make of it."""

from collections import Counter

MS = 1_000_000


def slept(milliseconds):
    """The least that a sleep may be reported to take, in nanoseconds."""
    return 0.9 * milliseconds * MS


class Trace:
    def __init__(self, report, tree, info, recording):
        self.report, self.nodes, self.info = report, tree["nodes"], info
        self.stdout = recording and recording.stdout
        self.stderr = recording and recording.stderr
        self.skipped = {row["name"]: row["reason"] for row in report["skipped"]}
        self.notices = [notice["kind"] for notice in report["notices"]]
        self.notes = "\n".join(notice["message"] for notice in report["notices"])
        self.calls = Counter()
        for row in report["functions"]:
            self.calls[row["name"]] += row["calls"]
        names = {node["id"]: node["name"] for node in self.nodes}
        self.edges = Counter()  # By (caller, callee); a root's caller is None.
        for node in self.nodes:
            self.edges[names.get(node["parent"]), node["name"]] += node["calls"]

    def function(self, name):
        (row,) = (row for row in self.report["functions"] if row["name"] == name)
        return row

    def callers(self, name):
        return {caller: n for (caller, callee), n in self.edges.items() if callee == name and n}

    def modules_run(self):
        return {row["module"] for row in self.report["functions"]}

    def check_sound(self):
        """What holds of every whole trace."""
        assert self.info["complete"]
        assert self.report["lost_events"] == 0
        assert "Records were damaged" not in self.notes
        assert sum(self.calls.values()) == self.report["calls"]
        if "paths_folded" not in self.notices:
            assert sum(self.edges.values()) == self.report["calls"]
        assert all(self.skipped.values())
        for row in self.report["functions"]:
            if row["p50_ns"] is not None:
                assert 0 <= row["min_ns"] <= row["p50_ns"] <= row["p99_ns"] <= row["max_ns"], row
                assert row["self_ns"] >= 0 and row["error_ns"] >= 0, row

    def check_calls(self, expected=(), **more):
        expected = dict(expected, **more)
        assert {name: self.calls[name] for name in expected} == expected

    def check_callers(self, expected=(), **more):
        """Each function named has exactly the callers given."""
        expected = dict(expected, **more)
        assert {name: self.callers(name) for name in expected} == expected

    def check_tallies(self, rename=lambda name: name):
        """Compares the trace with the program's own counts; see tests/programs/tally.h."""
        calls, callers = Counter(), {}
        for line in self.stderr.splitlines():
            if line.startswith("tally "):
                _, caller, callee, count = line.split()
                calls[rename(callee)] += int(count)
                if caller != "*":
                    callers.setdefault(rename(callee), Counter())[rename(caller)] += int(count)
        assert calls, "the program tallied nothing"
        self.check_calls(calls)
        self.check_callers({callee: dict(counts) for callee, counts in callers.items()})
