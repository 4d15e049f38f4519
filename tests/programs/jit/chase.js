// The marked line misses the cache, in an inlined method. Usage: node chase.js [SECONDS]
'use strict';
const { burn } = require('./burn.js');

const SIZE = 1 << 22;

class Ring {
  constructor() {
    this.links = new Int32Array(SIZE);
    for (let i = 0; i < SIZE; i++) this.links[i] = (Math.imul(i, 1664525) + 12345) & (SIZE - 1);
    this.at = 0;
  }

  after(index) {
    return this.links[index]; // HOT
  }
}

function walk(ring) {
  let at = ring.at;
  for (let hop = 0; hop < 5000; hop++) {
    at = ring.after(at);
  }
  ring.at = at;
}

burn(walk, new Ring());
