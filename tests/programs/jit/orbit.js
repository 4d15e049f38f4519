// Nearly all of the time goes to the marked line, which is inlined. Usage: node orbit.js [SECONDS]
'use strict';
const { burn } = require('./burn.js');

function pull(distance) {
  const near = distance + 0.75;
  const force = 4.25 / Math.sqrt(9.5 / Math.sqrt(near * near + 1.25)); // HOT
  return force + 0.5;
}

function advance(bodies) {
  let distance = bodies[0];
  for (let tick = 0; tick < 20000; tick++) {
    distance = pull(distance);
  }
  bodies[0] = distance;
}

burn(advance, Float64Array.of(2.25));
