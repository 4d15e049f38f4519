// One tooltip for the whole page. It is a live region, so it also reads out keyboard moves.
import { type Child, h, present } from "./dom";

export interface Tip {
  title: string;
  rows: ([label: string, value: string] | false)[];
  note?: Child;
}

const GAP = 14;
const element = h("div.tooltip", { role: "status" });

export function hideTip(): void {
  element.classList.remove("shown");
}

/** Beside a point of the window. */
export function showTip(tip: Tip | undefined, x: number, y: number): void {
  if (!tip) {
    hideTip();
    return;
  }
  if (!element.isConnected) document.body.append(element);
  const rows = tip.rows.map((row) => row && [h("dt", row[0]), h("dd", row[1])]);
  element.replaceChildren(
    ...present([h("b", tip.title), h("dl", rows), tip.note && h("p", tip.note)]),
  );
  element.classList.add("shown");
  const { offsetWidth, offsetHeight } = element;
  const left = Math.max(
    Math.min(x + GAP, document.documentElement.clientWidth - offsetWidth - 8),
    8,
  );
  const top = y + GAP + offsetHeight > innerHeight ? y - GAP - offsetHeight : y + GAP;
  element.style.transform = `translate(${Math.round(left)}px, ${Math.round(top)}px)`;
}
