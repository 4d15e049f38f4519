// The parts about ranks and threads. The first is what `report --parallel --json` writes.

export interface Worker {
  rank: number | null;
  /** A rank has the first, and its times are sums over those; a thread has the others. */
  threads?: number;
  tid?: number;
  name?: string;
  computation_ns: number;
  communication_ns: number;
  waiting_ns: number;
}

export interface Traffic {
  from: number;
  to: number;
  messages: number;
  bytes: number;
}

export interface Lateness {
  caused_ns: number;
  directly_ns: number;
}

export interface Balance {
  elapsed_ns: number;
  parallel_efficiency: number;
  load_balance: number;
  communication_efficiency: number;
  ranks: Worker[];
  threads: Worker[];
  messages: number;
  message_bytes: number;
  matrix: Traffic[];
  late_senders: (Lateness & {
    name: string;
    paths: (Lateness & { path: string[]; waits: number })[];
  })[];
}

export interface Scales {
  /** How many ranks a row or a column of the matrix sums. */
  group: number;
  last_rank: number;
  /** By all late senders. */
  caused_ns: number;
}

/** The ranks of the row or column that starts at `first`. */
export const ranksFrom = (first: number, { group, last_rank }: Scales): string =>
  group > 1 ? `${first}–${Math.min(first + group - 1, last_rank)}` : String(first);
