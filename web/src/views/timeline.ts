// Each thread's calls, absences and messages, in time.
import { TimelineChart } from "../charts/timeline";
import { timelineColours } from "../charts/timeline_painter";
import type { Range } from "../charts/viewport";
import { load } from "../data/parts";
import { type Arrow, FLAGS, KINDS, type Mark, type Timeline } from "../data/timeline";
import { legend, remark } from "../ui/blocks";
import { button, menu, type Option, searchBox, toolbar } from "../ui/controls";
import { h } from "../ui/dom";
import { bound, moment, size, threadLabel, time } from "../ui/format";
import type { Tip } from "../ui/tooltip";
import type { View } from "./view";

const MOST_THREADS_IN_VIEW = 6;

function describeMark({ names, outline, sampled }: Timeline, mark: Mark): Tip {
  const start: [string, string] = ["At", moment(mark.start, 1, outline.to_ns)];
  const name = names[mark.function] ?? "";
  if (mark.kind === KINDS.blocked || mark.kind === KINDS.preempted)
    return {
      title: mark.kind === KINDS.blocked ? "Blocked" : "Preempted",
      rows: [["For", time(mark.duration)], start],
    };
  if (mark.kind === KINDS.paused)
    return {
      title: "Paused by the recorder",
      rows: [["For", time(mark.duration)], start],
      note: "It widens the calls around it, but is not in their durations.",
    };
  if (mark.kind !== KINDS.call)
    return {
      title: name,
      rows: [start],
      note: mark.kind === KINDS.probe ? "A probe." : "Counted, not timed.",
    };
  if (sampled)
    return {
      title: name,
      rows: [["On the stack for", `about ${time(mark.duration)}`], start],
      note: "From samples, so it may be several calls.",
    };
  const notes = [
    mark.flags & FLAGS.beganEarlier && "It began earlier.",
    mark.flags & FLAGS.endsLater && "It ends later.",
    mark.flags & FLAGS.endUnseen && "It ended unseen, at or before this.",
  ];
  return {
    title: name,
    rows: [
      ["Duration", `${time(mark.duration)} ${mark.error ? bound(mark.error) : ""}`],
      ["As measured", time(mark.end - mark.start)],
      start,
    ],
    note: notes.filter(Boolean).join(" "),
  };
}

function describeArrow({ threads }: Timeline, arrow: Arrow): Tip {
  const nameOf = (thread: number) => threads.find(({ id }) => id === thread)?.name ?? "?";
  return {
    title: arrow.bytes === undefined ? "Launch" : "Message",
    rows: [
      ["From", nameOf(arrow.from_thread)],
      ["To", nameOf(arrow.to_thread)],
      arrow.bytes !== undefined && ["Size", size(arrow.bytes)],
      [
        arrow.bytes === undefined ? "Began after" : "Took",
        time(Math.max(arrow.to_ns - arrow.from_ns, 0)),
      ],
    ],
  };
}

/** What is missing from the time in view. */
function detailIn({ outline, close_ups, threads, sampled }: Timeline, [from, to]: Range): string {
  if (!outline.least_ns)
    return sampled ? "From samples: a bar may be several calls" : "Every call is shown";
  const coarse = `only what took ${time(outline.least_ns)} or more`;
  const margin = (to - from) / 16;
  const [closeUp] = close_ups
    .filter((it) => it.from_ns <= from + margin && to - margin <= it.to_ns)
    .sort((a, b) => a.least_ns - b.least_ns);
  if (!closeUp) return `Thinned: ${coarse}`;
  const fine = closeUp.least_ns ? `calls from ${time(closeUp.least_ns)}` : "every call";
  return `Close-up: ${fine}${threads.length > 1 ? `; on other threads ${coarse}` : ""}`;
}

export const timelineView: View = async ({ params, signal }) => {
  const timeline = await load<Timeline>("timeline");
  const [span, detail] = [h("span.zoomed"), h("span.matched")];
  const chart = new TimelineChart({
    timeline,
    params,
    signal,
    describeMark: (mark) => describeMark(timeline, mark),
    describeArrow: (arrow) => describeArrow(timeline, arrow),
    onMove(range) {
      span.textContent = `${time(Math.round(range[1]) - Math.round(range[0]))} in view`;
      detail.textContent = detailIn(timeline, range);
    },
  });
  const options = timeline.slowest.map(({ name, duration_ns }, i): Option => [
    String(i),
    `${time(duration_ns)} · ${name}`,
  ]);
  const jump = menu(
    "slowest",
    "Go to a slow call",
    [["", "Go to a slow call…"], ...options],
    (value) => {
      const call = value ? timeline.slowest[Number(value)] : undefined;
      if (call) chart.focusOn(call.start_ns, call.end_ns, call.thread);
    },
  );
  const lanes = timeline.threads.map(({ name, tid }, i): Option => [
    String(i),
    threadLabel(name, tid),
  ]);
  const toThread =
    lanes.length > MOST_THREADS_IN_VIEW &&
    menu("thread", "Go to a thread", [["", "Go to a thread…"], ...lanes], (value) => {
      const thread = value ? timeline.threads[Number(value)] : undefined;
      if (thread) chart.focusOn(thread.start_ns, thread.end_ns, thread.id);
    });
  const zooming = h(
    "div.switcher",
    button("+", () => chart.zoom(0.5), "Zoom in"),
    button("−", () => chart.zoom(2), "Zoom out"),
    button("All", () => chart.reset(), "Show all"),
  );
  const colours = timelineColours();
  const key: [string, string][] = [
    [timeline.knows_off_cpu ? "Running" : "Alive, on or off the CPU", colours.running],
  ];
  if (timeline.knows_off_cpu || timeline.outline.marks.kind.includes(KINDS.blocked))
    key.push(["Blocked", colours.blocked]);
  if (timeline.knows_off_cpu) key.push(["Preempted", colours.preempted]);
  if (timeline.outline.marks.kind.includes(KINDS.paused))
    key.push(["Paused by the recorder", colours.paused]);
  if (timeline.close_ups.length) key.push(["Close-up", colours.closeUp]);
  if (timeline.arrows?.length) key.push(["Message", colours.arrow]);
  if (timeline.launches?.length) key.push(["Launch", colours.arrow]);
  return [
    h(
      "section.card",
      toolbar(
        zooming,
        options.length > 0 && jump,
        toThread,
        searchBox(params, "Search calls", (matches) => chart.highlight(matches)),
      ),
      h("div.status", span, detail),
      chart.element,
      legend(key),
      remark(
        "Drag to pan. Pinch, Ctrl-scroll or click a call to zoom. Click a thread's name for all its levels.",
        !timeline.sampled && " Widths are as measured, with the overhead and pauses of tracing.",
      ),
    ),
  ];
};
