// The marked line is inlined from here into fractions.js, and ends with its slowest instruction.
'use strict';

exports.refine = function refine(x) {
  const shifted = x + 1.125;
  return 2.5 / (1.5 + 3.5 / (0.5 + 4.5 / (2.5 + 5.5 / shifted))); // HOT
};
