// node build.js OUT: bundles src/ into the head of the file that `nanospan html` writes.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

import { buildSync } from "esbuild";

const root = dirname(fileURLToPath(import.meta.url));
const read = (...path) => readFileSync(join(root, ...path), "utf8");

const { outputFiles, metafile } = buildSync({
  absWorkingDir: root,
  entryPoints: ["src/main.ts", "src/styles/page.css"],
  outdir: "unwritten",
  write: false,
  bundle: true,
  minify: true,
  metafile: true,
  target: ["chrome112", "firefox115", "safari16.5"],
});

function licenceOf(name) {
  const { version } = JSON.parse(read("node_modules", name, "package.json"));
  const file = readdirSync(join(root, "node_modules", name)).find((f) => /^licen[cs]e/i.test(f));
  return `${name} ${version}\n\n${read("node_modules", name, file)}`;
}

const bundled = Object.keys(metafile.inputs).flatMap(
  (path) => /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? [],
);
const licences = [`nanospan\n\n${read("..", "LICENSE")}`, ...[...new Set(bundled)].map(licenceOf)];

const output = (extension) => outputFiles.find((file) => file.path.endsWith(extension)).text;
const hash = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
const [script, style] = [output(".js"), output(".css")];
const slots = {
  policy:
    `default-src 'none'; script-src ${hash(script)}; style-src ${hash(style)}; img-src data:; ` +
    "base-uri 'none'; form-action 'none'",
  style: `<style>${style}</style>`,
  script: `<script>${script}</script>`,
  licences: licences.join("\n\n").replaceAll("&", "&amp;").replaceAll("<", "&lt;"),
};
writeFileSync(
  process.argv[2],
  read("src", "page.html").replace(/\{\{(\w+)\}\}/g, (_, name) => slots[name]),
);
