import type { Overview } from "./data/types";
import { compareView } from "./views/compare";
import { flameView } from "./views/flame";
import { functionsView } from "./views/functions";
import { linesView } from "./views/lines";
import { overviewView } from "./views/overview";
import { parallelView } from "./views/parallel";
import { timelineView } from "./views/timeline";
import { transactionsView } from "./views/transactions";
import type { View } from "./views/view";

export interface Tab {
  name: string;
  title: string;
  view: View;
}

const OPTIONAL_TABS: Tab[] = [
  { name: "compare", title: "Compare", view: compareView },
  { name: "flame", title: "Flame graph", view: flameView },
  { name: "functions", title: "Functions", view: functionsView },
  { name: "timeline", title: "Timeline", view: timelineView },
  { name: "transactions", title: "Transactions", view: transactionsView },
  { name: "parallel", title: "Parallel", view: parallelView },
  { name: "lines", title: "Hot lines", view: linesView },
];

/** Those that the trace has data for. */
export const tabsOf = (overview: Overview): [Tab, ...Tab[]] => [
  { name: "overview", title: "Overview", view: overviewView },
  ...OPTIONAL_TABS.filter(({ name }) => overview.tabs.includes(name)),
];
