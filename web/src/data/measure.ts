// Reads figures in what the trace is weighed by: time, instructions or samples.
import { bound, count, time } from "../ui/format";
import type { Amounts, MeasureName } from "./types";

export type Part = "self" | "total";

export interface Measure {
  name: MeasureName;
  /** To follow an amount. A time has its own. */
  unit: string;
  value: (row: Amounts, part: Part) => number | null;
  /** `±1.2ms`, or nothing where the figure is exact or missing. */
  error: (row: Amounts, part: Part) => string;
  show: (amount: number | null) => string;
}

const KEYS = {
  time: { total: ["total_ns", "error_ns"], self: ["self_ns", "self_error_ns"] },
  instructions: { total: ["instructions"], self: ["self_instructions"] },
  samples: { total: ["samples", "samples_error"], self: ["self_samples", "self_samples_error"] },
} as const;

export function measureOf(name: MeasureName): Measure {
  return {
    name,
    unit: name === "time" ? "" : name,
    value: (row, part) => row[KEYS[name][part][0]] ?? null,
    error(row, part) {
      const key = KEYS[name][part].at(1);
      const error = key && row[key];
      return !error ? "" : name === "time" ? bound(error) : `±${count(error)}`;
    },
    show: name === "time" ? time : count,
  };
}
