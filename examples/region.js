// Counts one warm call: icount run --instr-at-start=no --jit-names node examples/region.js
const fs = require("node:fs");

function mark(name) {
  try {
    fs.closeSync(fs.openSync(`/dev/icount/${name}`));
  } catch {
    // Not under icount.
  }
}

function sumOfSquares(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum = (sum + Math.imul(i, i)) | 0;
  return sum;
}

for (let round = 0; round < 50; round++) sumOfSquares(200_000);
mark("start");
const sum = sumOfSquares(200_000);
mark("stop");
console.log(sum);
