// The parts about a baseline. They are what `diff --json` writes: see docs/diff.md.
import type { Ends } from "./transactions";
import type { Notice } from "./types";

/** Keys end in `_ns`, or in `_instructions`. */
type InMeasure<Name extends string> = Partial<
  Record<`${Name}_${"ns" | "instructions"}`, number | null>
>;

export type Change = InMeasure<"old" | "new" | "delta"> & {
  change: string;
  noise_ns: number | null;
};

export interface Side {
  calls: number | null;
}

export interface Pair {
  id: number;
  parent?: number | null;
  name: string;
  module: string | null;
  change: string;
  significant: boolean;
  delta_calls: number | null;
  old: Side | null;
  new: Side | null;
  self: Change;
  total: Change;
}

export interface Comparison {
  old: InMeasure<"compared"> & { path: string };
  new: InMeasure<"compared"> & { path: string };
  notices: Notice[];
}

export type FunctionComparison = Comparison & { functions: Pair[] };
export type PathComparison = Comparison & { paths: Pair[] };

export interface Shifts {
  change: string;
  significant: boolean;
  p50: Change;
  p99: Change;
}

export interface TransactionComparison {
  notices: Notice[];
  transactions: (Shifts & { name: string; segments: (Shifts & Ends)[] })[];
}

export const amountOf = <Name extends string>(
  of: InMeasure<Name> | null,
  name: Name,
): number | null => of?.[`${name}_ns`] ?? of?.[`${name}_instructions`] ?? null;

/** 1 for worse, -1 for better, and 0 for no change in cost. */
export function directionOf(change: string): number {
  if (["slower", "more", "added"].includes(change)) return 1;
  return ["faster", "fewer", "removed"].includes(change) ? -1 : 0;
}
