// One transaction, segment by segment.
import { type Instance, segmentName } from "../data/transactions";
import { remark } from "../ui/blocks";
import { h, percentOf, styled } from "../ui/dom";
import { plural, time } from "../ui/format";

export function waterfall(title: string, kind: string, instance: Instance): HTMLElement {
  const { steps, steps_left_out, longest_segment } = instance;
  const whole = steps.reduce((sum, step) => sum + step.duration_ns, 0);
  let elapsed = 0;
  const rows = steps.slice(1).map((step, i) => {
    const before = steps[i];
    const from = steps_left_out && i === steps.length - 2 ? "…" : (before?.name ?? "");
    const name = segmentName(kind, { from, to: step.name });
    const isLongest = from === longest_segment.from && step.name === longest_segment.to;
    const bar = styled(h(`i.${step.suspended_ns ? "waiting" : ""}.${isLongest ? "longest" : ""}`), {
      left: `min(${percentOf(elapsed, whole)}, 100% - 2px)`,
      width: percentOf(step.duration_ns, whole),
    });
    elapsed += step.duration_ns;
    const facts = [
      i === 0 && before?.data,
      step.data,
      step.off_cpu_ns && `${time(step.off_cpu_ns)} off the CPU`,
      step.tid !== before?.tid && `on thread ${step.tid}`,
    ];
    return h(
      "li",
      h("span.step", { title: name }, name),
      h("span.track", bar),
      h("span.length", time(step.duration_ns)),
      h("small", facts.filter(Boolean).join(" · ")),
    );
  });
  return h(
    "div.waterfall",
    h("h3", title, h("b", time(instance.duration_ns))),
    h("ol", rows),
    steps_left_out > 0 && remark(`Left out ${plural(steps_left_out, "step")} before the last.`),
  );
}
