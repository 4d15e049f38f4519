#!/bin/sh
# shellcheck disable=SC2016
node -e '
    const text = require("fs").readFileSync(process.argv[1]);
    const words = text.toString().match(/\w+/g);
    const sorted = JSON.parse(JSON.stringify(words)).sort();
    const packed = require("zlib").gzipSync(sorted.join());
    console.log(require("crypto").createHash("sha256").update(packed).digest("hex"));
    try { (function recurse() { recurse() })() } catch (error) { console.log(error.name) }
    const source = "require(`worker_threads`).parentPort.postMessage(`worker`)";
    new (require("worker_threads").Worker)(source, { eval: true }).on("message", console.log);
' "$INPUTS/text"
