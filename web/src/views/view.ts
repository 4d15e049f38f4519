import type { Overview } from "../data/types";
import type { Child } from "../ui/dom";

export interface Context {
  overview: Overview;
  params: URLSearchParams;
  /** Aborted when another view takes this one's place. */
  signal: AbortSignal;
}

export type View = (context: Context) => Promise<Child[]>;
