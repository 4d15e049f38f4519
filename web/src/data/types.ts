// The parts about the run and its functions. docs/views.md and docs/explain.md describe the keys that
// they share with --json.

export type MeasureName = "time" | "instructions" | "samples";

export interface Notice {
  kind: string;
  warning: boolean;
  message: string;
}

export interface ProseLine {
  style: "plain" | "heading" | "remark" | "command" | "warning";
  text: string;
}

export interface Amounts {
  calls: number | null;
  total_ns: number | null;
  error_ns: number | null;
  self_ns: number | null;
  self_error_ns: number | null;
  instructions?: number;
  self_instructions?: number;
  samples?: number;
  self_samples?: number;
  samples_error?: number;
  self_samples_error?: number;
  overhead_dominates?: boolean;
}

export interface Figures extends Amounts {
  name: string;
  module: string | null;
  iterations?: number;
  min_ns: number | null;
  p50_ns: number | null;
  p90_ns: number | null;
  p99_ns: number | null;
  max_ns: number | null;
  off_cpu_ns: number | null;
  timed: boolean;
  self_includes_leaves: boolean;
  inlined?: boolean;
  interpreted?: boolean;
  probe?: boolean;
  unpatched?: boolean;
}

export interface FunctionRow extends Figures {
  id: number;
  source: string;
  line: number | null;
}

export interface Edge extends Figures {
  function_id: number | null;
}

export type Bin = { from_ns: number; to_ns: number } & ({ calls: number } | { count: number });

export interface FunctionDetails {
  typed_name: string;
  file: string | null;
  callers: Edge[];
  callees: Edge[];
  /** The lists have only the largest. */
  caller_count: number;
  callee_count: number;
  folded_calls: number;
  histogram: Bin[];
  baseline?: FunctionRow & { histogram: Bin[] };
}

export interface Skipped {
  name: string;
  module: string;
  reason: string;
}

export interface TreeNode extends Amounts {
  parent: number | null;
  function_id: number | null;
  name: string;
  recursive?: boolean;
  cut?: boolean;
}

export interface Tree {
  whole: number;
  hidden: number;
  cutoff: number;
  nodes: TreeNode[];
}

export interface Thread {
  id: number;
  pid: number;
  tid: number;
  name: string;
}

export interface Findings {
  sampled?: boolean;
  window_from_ns?: number | null;
  window_to_ns?: number | null;
  slowest?: { tid: number; start_ns: number; end_ns: number } | null;
  prose: ProseLine[];
}

export interface Explanation extends Findings {
  name: string;
  function_id: number | null;
}

export interface Overview {
  version: string;
  command: string[];
  command_line: string;
  quoted_path: string;
  /** The options that chose the transactions. */
  query: string | null;
  /** The part of the filter that applies to them. */
  transaction_filter: string | null;
  baseline: string | null;
  start_unix_ns: number | null;
  duration_ns: number;
  status: number | null;
  signal: string | null;
  threads: number;
  functions: number;
  probes: number;
  skipped: number;
  calls: number | null;
  instructions?: number;
  samples?: number;
  lost_samples?: number;
  lost_events: number;
  traced_ns: number | null;
  overhead_ns: number | null;
  overhead_error_ns: number | null;
  overhead_subtracted: boolean;
  /** What threads waited for the recorder, or spent on recording values. */
  paused_ns: number | null;
  complete: boolean;
  filter: string | null;
  notices: Notice[];
  measure: MeasureName;
  /** The sum of the functions' self figures. */
  whole: number;
  hottest: (FunctionRow & { on_cpu: number })[];
  /** The function with the most self time on a CPU, and that of all functions. */
  busiest?: FunctionRow & { on_cpu: number; all_on_cpu: number };
  tails: (FunctionRow & { excess_ns: number })[];
  prose: ProseLine[];
  tabs: string[];
  /** What the page leaves out. Their kinds name tabs. */
  page: { notices: Notice[] };
}
