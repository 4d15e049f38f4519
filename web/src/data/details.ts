// Unpacks what the page holds for each row of the function table. src/cli/html/details.c and
// findings.c write it.
import { load, loadIfPresent } from "./parts";
import type { Bin, Edge, Findings, FunctionDetails, FunctionRow, ProseLine } from "./types";

const ROWS_IN_A_PART = 256;

interface Bins {
  step_ns: number;
  gap: number[];
  width: number[];
  calls: number[];
}

type PackedEdge = Omit<Edge, "name" | "module"> & { name?: string };

interface PackedDetails extends Pick<
  FunctionDetails,
  "file" | "caller_count" | "callee_count" | "folded_calls"
> {
  typed_name?: string;
  after_name?: string;
  callers: PackedEdge[];
  callees: PackedEdge[];
  bins: Bins;
  baseline?: FunctionRow & { bins: Bins };
}

async function entryOf<Entry>(name: string, key: string, index: number) {
  const part = await loadIfPresent<Record<string, Entry[]>>(
    `${name}-${Math.floor(index / ROWS_IN_A_PART)}`,
  );
  return part?.[key]?.[index % ROWS_IN_A_PART];
}

function histogramOf({ step_ns, gap, width, calls }: Bins): Bin[] {
  let end = 0;
  return calls.map((count, i) => {
    const first = end + (gap[i] ?? 0);
    end = first + (width[i] ?? 0);
    return { from_ns: Math.round(first * step_ns), to_ns: Math.round(end * step_ns), calls: count };
  });
}

export async function loadDetails(
  rows: FunctionRow[],
  index: number,
): Promise<FunctionDetails | undefined> {
  const packed = await entryOf<PackedDetails>("details", "functions", index);
  if (!packed) return undefined;
  const byId = new Map<number | null, FunctionRow>(rows.map((row) => [row.id, row]));
  const named = (edge: PackedEdge): Edge => {
    const { name = "", module = null, probe } = byId.get(edge.function_id) ?? {};
    return { name, module, probe, ...edge };
  };
  const { baseline } = packed;
  return {
    ...packed,
    typed_name: packed.typed_name ?? `${rows[index]?.name ?? ""}${packed.after_name ?? ""}`,
    callers: packed.callers.map(named),
    callees: packed.callees.map(named),
    histogram: histogramOf(packed.bins),
    baseline: baseline && { ...baseline, histogram: histogramOf(baseline.bins) },
  };
}

const STYLES: ProseLine["style"][] = ["plain", "heading", "remark", "command", "warning"];

export async function loadFindings(index: number): Promise<Findings | undefined> {
  type Packed = Omit<Findings, "prose"> & { text: string };
  const packed = await entryOf<Packed | null>("findings", "findings", index);
  if (!packed) return undefined;
  const { words } = await load<{ words: string[] }>("glossary");
  const prose = packed.text.split("\n").map((line) => ({
    style: STYLES.find((style) => style.startsWith(line.charAt(0))) ?? "plain",
    text: line.slice(1).replace(/\t(\d+)/g, (_, number: string) => words[Number(number)] ?? ""),
  }));
  return { ...packed, prose };
}
