// Two workers call two methods named parse and two anonymous functions, all through one call site.
const cluster = require("node:cluster");

const SLOWDOWN = 1;
const ROUNDS = 20000;

class Header {
  parse(x) {
    for (let i = 1; i < ROUNDS; i++) x = (x * 31 + (x % i)) & 0xffff;
    return x;
  }
}

class Body {
  parse(x) {
    for (let i = 1; i < ROUNDS * SLOWDOWN; i++) x = (x * 33 + (x % i)) & 0xffff;
    return x;
  }
}

const steps = [Header.prototype.parse, Body.prototype.parse];

// V8 would name a function in a list or an assignment after something nearby.
function addFirst() {
  steps.push((x) => {
    for (let i = 1; i < ROUNDS; i++) x = (x * 35 + (x % i)) & 0xffff;
    return x;
  });
}

function addSecond() {
  steps.push((x) => {
    for (let i = 1; i < ROUNDS; i++) x = (x * 37 + (x % i)) & 0xffff;
    return x;
  });
}

addFirst();
addSecond();
if (cluster.isPrimary) {
  cluster.fork();
  cluster.fork();
} else {
  let x = 1;
  for (let turn = 0; turn < 4000; turn++) x = steps[turn % steps.length](x) + 1;
  cluster.worker.disconnect();
}
