// The timeline's part, and its marks sorted into rows for drawing.
import type { Thread } from "./types";

/** As in <nanospan/trace.h> and src/query/outline.h. */
export const KINDS = { call: 1, counted: 2, blocked: 3, preempted: 4, probe: 6, paused: 100 };
export const FLAGS = { beganEarlier: 2, endsLater: 4, endUnseen: 8 };

export interface Stretch {
  from_ns: number;
  to_ns: number;
  /** Shorter marks may be missing. */
  least_ns: number;
}

type MarkColumn =
  | "thread"
  | "gap_ns"
  | "width_ns"
  | "deducted_ns"
  | "error_ns"
  | "function"
  | "depth"
  | "kind"
  | "flags";

interface Outline extends Stretch {
  marks: Record<MarkColumn, number[]>;
}

export interface Arrow {
  from_thread: number;
  from_ns: number;
  to_thread: number;
  to_ns: number;
  /** A launch has none. */
  bytes?: number;
}

export interface Timeline {
  outline: Outline;
  close_ups: (Outline & { thread: number })[];
  names: string[];
  threads: (Thread & { rank: number | null; start_ns: number; end_ns: number })[];
  slowest: {
    name: string;
    thread: number;
    start_ns: number;
    end_ns: number;
    duration_ns: number;
  }[];
  arrows?: Arrow[];
  launches?: Arrow[];
  /** Its calls are runs of samples. */
  sampled: boolean;
  knows_off_cpu: boolean;
}

export interface Mark {
  start: number;
  end: number;
  duration: number;
  error: number;
  function: number;
  kind: number;
  flags: number;
}

/** Each list is in order of time, and its marks do not overlap. */
export interface Track {
  thread: Timeline["threads"][number];
  absences: Mark[];
  levels: { calls: Mark[]; ticks: Mark[] }[];
  closeUps: Stretch[];
}

function listFor(track: Track, kind: number, depth: number): Mark[] {
  if ([KINDS.blocked, KINDS.preempted, KINDS.paused].includes(kind)) return track.absences;
  while (track.levels.length <= depth) track.levels.push({ calls: [], ticks: [] });
  return track.levels[depth]?.[kind === KINDS.call ? "calls" : "ticks"] ?? [];
}

function addMarks(tracks: Map<number, Track>, { marks }: Outline): void {
  let start = 0;
  marks.thread.forEach((thread, i) => {
    const at = (column: number[]) => column[i] ?? 0;
    start = (marks.thread[i - 1] === thread ? start : 0) + at(marks.gap_ns);
    const track = tracks.get(thread);
    if (!track) return;
    listFor(track, at(marks.kind), at(marks.depth)).push({
      start,
      end: start + at(marks.width_ns),
      duration: at(marks.width_ns) - at(marks.deducted_ns),
      error: at(marks.error_ns),
      function: at(marks.function),
      kind: at(marks.kind),
      flags: at(marks.flags),
    });
  });
}

/** A close-up repeats the longer marks of the outline, whole or cut at its edges. */
function dropRepeats(marks: Mark[]): void {
  marks.sort((a, b) => a.start - b.start || b.end - a.end);
  let kept = 0;
  for (const mark of marks) if (mark.start >= (marks[kept - 1]?.end ?? 0)) marks[kept++] = mark;
  marks.length = kept;
}

export function tracksOf(timeline: Timeline): Track[] {
  const tracks = new Map<number, Track>(
    timeline.threads.map((thread) => [
      thread.id,
      { thread, absences: [], levels: [], closeUps: [] },
    ]),
  );
  addMarks(tracks, timeline.outline);
  for (const closeUp of timeline.close_ups) {
    addMarks(tracks, closeUp);
    tracks.get(closeUp.thread)?.closeUps.push(closeUp);
  }
  for (const { closeUps, absences, levels } of tracks.values())
    if (closeUps.length)
      [absences, ...levels.flatMap(({ calls, ticks }) => [calls, ticks])].forEach(dropRepeats);
  return [...tracks.values()].sort((a, b) => (a.thread.rank ?? 0) - (b.thread.rank ?? 0));
}

/** The index of the first mark from `low` on that ends at or after `time`. */
export function firstReaching(marks: Mark[], time: number, low = 0): number {
  for (let high = marks.length; low < high;) {
    const middle = (low + high) >> 1;
    if ((marks[middle]?.end ?? 0) < time) low = middle + 1;
    else high = middle;
  }
  return low;
}
