// Usage: node fractions.js [SECONDS]
'use strict';
const { burn } = require('./burn.js');
const { refine } = require('./fraction.js');

function converge(values) {
  let x = values[0];
  for (let round = 0; round < 20000; round++) {
    x = refine(x);
  }
  values[0] = x;
}

burn(converge, Float64Array.of(0.375));
