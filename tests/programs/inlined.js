// The three small functions are inlined into the loop of run.
const SLOWDOWN = 1;

function steady(x) {
  for (let i = 1; i < 20; i++) x = (x * 31 + i) % 100003;
  return x;
}

function culprit(x) {
  for (let i = 1; i < 5 * SLOWDOWN; i++) x = (x * 33 + i) % 100019;
  return x;
}

function other(x) {
  for (let i = 1; i < 20; i++) x = (x * 35 + i) % 100043;
  return x;
}

function run(x) {
  for (let turn = 0; turn < 2000; turn++) x = other(culprit(steady(x)));
  return x;
}

let value = 1;
for (let turn = 0; turn < 700; turn++) value = run(value);
