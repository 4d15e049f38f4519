// Links from one view into another.
import { withMargin } from "../charts/timeline";
import { linkTo } from "../route";

export const functionLink = (id: number | null): string | undefined =>
  id === null ? undefined : linkTo("functions", { id });

export function timelineLink(instance: { tid: number; start_ns: number; end_ns: number }): string {
  const [from, to] = withMargin(instance.start_ns, instance.end_ns);
  return linkTo("timeline", { from, to, tid: instance.tid });
}
