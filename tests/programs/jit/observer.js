// Prints what a program can see of how it was started, also in a worker and in a child.
'use strict';
const { execFileSync } = require('child_process');
const fs = require('fs');
const { Worker, isMainThread } = require('worker_threads');

function spin() {
  const end = process.cpuUsage().user + 150000;
  while (process.cpuUsage().user < end) for (let i = 0; i < 1e4; i++);
}
const inWorker = () => spin();
const inChild = () => spin();

const files = fs.readdirSync('.').filter((name) => !name.startsWith('nanospan.data'));
const seen = JSON.stringify([process.execArgv, process.argv.slice(2), process.env, files]);
fs.writeSync(1, seen + '\n');
if (!isMainThread) {
  inWorker();
} else if (process.argv[2] === 'child') {
  inChild();
} else {
  execFileSync(process.execPath, [__filename, 'child'], { stdio: 'inherit' });
  execFileSync('ls', ['/proc/self/fd'], { stdio: 'inherit' });
  new Worker(__filename, { execArgv: process.execArgv });
}
