// The parts about transactions. docs/transactions.md describes the keys that they share with --json.
import type { Bin, Notice } from "./types";

export interface Counted {
  counters: { name: string; total: number | null; known: number }[];
  metrics: Record<string, number | null>;
  allocations: number | null;
  allocated_bytes: number | null;
  frees: number | null;
}

export interface Spread extends Counted {
  count: number;
  p50_ns: number | null;
  p99_ns: number | null;
  p999_ns: number | null;
  max_ns: number | null;
  total_ns: number;
  error_ns: number | null;
  overhead_ns: number;
  off_cpu_ns: number | null;
  histogram: Bin[];
}

export interface Ends {
  from: string;
  to: string;
}

export type Segment = Spread & Ends & { wait: boolean; passes: number };

export interface Route extends Spread {
  pooled?: boolean;
  segments: Segment[];
}

export interface Kind extends Route {
  name: string;
  incomplete: number;
  routes: Route[];
}

export interface Transactions {
  notices: Notice[];
  transactions: Kind[];
}

export interface Step {
  name: string;
  tid: number;
  duration_ns: number;
  suspended_ns: number;
  off_cpu_ns: number | null;
  data: string | null;
}

export interface Instance {
  tid: number;
  start_ns: number;
  end_ns: number;
  duration_ns: number;
  longest_segment: Ends;
  replay: string;
  steps: Step[];
  steps_left_out: number;
}

export interface Period {
  start_ns: number;
  count: number;
  p50_ns: number | null;
  p99_ns: number | null;
  max_ns: number | null;
}

export interface KindDetails {
  period_ns: number;
  periods: Period[];
  typical: Instance | null;
  slowest: (Instance | null)[];
}

/** Without the kind's name, which its own points start with. */
export const pointName = (kind: string, point: string): string =>
  point.startsWith(`${kind}:`) ? point.slice(kind.length + 1) : point;

export const segmentName = (kind: string, { from, to }: Ends): string =>
  `${pointName(kind, from)} → ${pointName(kind, to)}`;
