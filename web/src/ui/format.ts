// Quantities as the commands print them (src/text/units.c).

const MISSING = "–";
const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
] as const;

const unitOf = (ns: number, from = 1) => UNITS.find(([size]) => ns >= size * from) ?? UNITS[3];

const threeDigits = (value: number) => value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0);

export const count = (value: number | null | undefined): string =>
  value === null || value === undefined ? MISSING : GROUPED.format(value);

export const plural = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function time(ns: number | null): string {
  if (ns === null) return MISSING;
  if (ns >= 999.5e9) {
    const seconds = Math.round(ns / 1e9);
    return `${Math.floor(seconds / 60)}m ${String(seconds % 60).padStart(2, "0")}s`;
  }
  const [size, unit] = unitOf(ns, 0.9995);
  return `${size > 1 ? threeDigits(ns / size) : Math.round(ns)} ${unit}`;
}

/** For an axis: without trailing zeros. */
export function roundTime(ns: number): string {
  const [size, unit] = unitOf(ns, 0.9995);
  return `${Number((ns / size).toPrecision(3))} ${unit}`;
}

/** A moment up to `end`, with the digits that tell it from one `step` later. */
export function moment(ns: number, step: number, end: number): string {
  const [size, unit] = unitOf(end);
  return `${(ns / size).toFixed(Math.max(Math.ceil(Math.log10(size / step) - 1e-9), 0))} ${unit}`;
}

/** Rounded up, so that it stays a bound. */
export function bound(ns: number): string {
  const [size, unit] = unitOf(ns, 0.9901);
  const value = ns / size;
  if (size > 1 && value <= 9.9) return `±${(Math.ceil(value * 10) / 10).toFixed(1)}${unit}`;
  return `±${value <= 100 ? Math.ceil(value) : Math.ceil(value / 10) * 10}${unit}`;
}

export function share(part: number | null, whole: number): string {
  if (part === null) return MISSING;
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(percent < 99.95 ? 1 : 0)}%`;
}

export function mean(value: number | null): string {
  if (value === null) return "?";
  return value >= 100 || value === 0 ? count(value) : value < 0.005 ? "<0.01" : value.toFixed(2);
}

export function size(bytes: number): string {
  const power = bytes < 1000 ? 0 : Math.min(Math.floor(Math.log2(bytes / 999.5) / 10) + 1, 5);
  const unit = ["B", "KB", "MB", "GB", "TB", "PB"][power] ?? "";
  return `${power ? threeDigits(bytes / 1024 ** power) : Math.round(bytes)} ${unit}`;
}

export function signed(value: number | null, show: (magnitude: number) => string): string {
  return value === null ? MISSING : `${value < 0 ? "−" : "+"}${show(Math.abs(value))}`;
}

/** `+12%`, or `25×` where a percentage would be hard to read. */
export function growth(old: number | null, now: number | null): string {
  if (!old || now === null) return "";
  return now >= 10 * old ? `${count(now / old)}×` : signed(now - old, (delta) => share(delta, old));
}

export const shellWord = (text: string): string =>
  /^[\w./:+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

const FIRST_DEVICE_TID = 0x40000000; // As in src/trace/parallel.h.

/** Empty for a GPU's lane, whose number is made up. */
export const threadId = (tid: number): string => (tid < FIRST_DEVICE_TID ? String(tid) : "");

export const threadLabel = (name: string, tid: number): string =>
  threadId(tid) ? `${name} (${tid})` : name;
