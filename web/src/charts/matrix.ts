// Who sent how much to whom: a row for each sender, and a column for each receiver.
import { ranksFrom, type Scales, type Traffic } from "../data/parallel";
import { token } from "../theme";
import { h, styled } from "../ui/dom";
import { count, size } from "../ui/format";
import { showTip } from "../ui/tooltip";
import { Surface } from "./surface";

const MARGIN = 34;
const FAINTEST = 0.14;
const LABEL_SPACING = 34;
const LEAST_LABELLED_CELL = 58;

export function matrix(
  pairs: Traffic[],
  scales: Scales,
  key: "bytes" | "messages",
  signal: AbortSignal,
): HTMLElement {
  const { group, last_rank } = scales;
  const side = Math.floor(last_rank / group) + 1;
  const show = key === "bytes" ? size : count;
  const most = Math.max(...pairs.map((pair) => pair[key]));
  const [empty, full, faint, text, paper] = [
    token("sunken"),
    token("series-1"),
    token("faint"),
    token("text"),
    token("card"),
  ];
  const cellSize = () => (Math.min(surface.width, surface.height) - MARGIN) / side;

  const surface = new Surface(
    "Matrix of messages. The table beside it has the largest.",
    signal,
    () => {
      const [{ context }, cell] = [surface, cellSize()];
      const at = (rank: number) => MARGIN + (rank / group) * cell;
      const inner = cell > 8 ? cell - 1 : cell;
      context.fillStyle = empty;
      context.fillRect(MARGIN, MARGIN, side * cell, side * cell);
      context.textAlign = "center";
      for (const pair of pairs) {
        const strength = FAINTEST + (1 - FAINTEST) * Math.sqrt(pair[key] / (most || 1));
        context.globalAlpha = strength;
        context.fillStyle = full;
        context.fillRect(at(pair.to), at(pair.from), inner, inner);
        context.globalAlpha = 1;
        context.fillStyle = strength > 0.7 ? paper : text;
        if (cell >= LEAST_LABELLED_CELL)
          context.fillText(
            show(pair[key]),
            at(pair.to) + cell / 2,
            at(pair.from) + cell / 2,
            cell - 4,
          );
      }
      context.fillStyle = faint;
      const stride = group * 2 ** Math.max(Math.ceil(Math.log2(LABEL_SPACING / cell)), 0);
      for (let rank = 0; rank <= last_rank; rank += stride) {
        context.fillText(String(rank), at(rank) + cell / 2, MARGIN - 10);
        context.fillText(String(rank), MARGIN / 2, at(rank) + cell / 2);
      }
    },
  );

  const nameOf = (rank: number) => ranksFrom(rank, scales);
  surface.element.onpointermove = (event) => {
    const [to, from] = surface
      .pointOf(event)
      .map((at) => Math.floor((at - MARGIN) / cellSize()) * group);
    const pair = pairs.find((it) => it.from === from && it.to === to);
    showTip(
      pair && {
        title: `Rank ${nameOf(pair.from)} → ${nameOf(pair.to)}`,
        rows: [
          ["Messages", count(pair.messages)],
          ["Size", size(pair.bytes)],
        ],
      },
      event.clientX,
      event.clientY,
    );
  };
  const ramp = styled(h("i"), {
    background: `linear-gradient(90deg, ${full}24, ${full}a0 30%, ${full})`,
  });
  return h("div.matrix", surface.element, h("div.ramp", show(0), ramp, show(most)));
}
