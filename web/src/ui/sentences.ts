// Sets the commands' sentences, which are written for any terminal, in the page's typography.
import { type Child, h } from "./dom";

const QUOTED_COMMAND = /'(nanospan [^']*)'/;

export function sentence(text: string): Child {
  return text
    .split(QUOTED_COMMAND)
    .map((piece, i) =>
      i % 2 ? h("code", piece) : piece.replace(/\+-(?=\d)/g, "±").replace(/(?<=\b\d+ )us\b/g, "µs"),
    );
}
