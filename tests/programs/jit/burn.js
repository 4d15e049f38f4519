// Calls `work` until the process has used as many seconds of CPU time as its argument says.
'use strict';

exports.burn = function burn(work, state) {
  const microseconds = 1e6 * Number(process.argv[2] || 2);
  while (process.cpuUsage().user < microseconds) {
    for (let i = 0; i < 20; i++) work(state);
  }
  console.log('done');
};
