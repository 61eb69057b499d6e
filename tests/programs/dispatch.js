// drive -> middle -> the step that the argument names. Each call site has two targets, as in a
// real dispatcher, so V8 inlines none of them and all three have frames to unwind.
function hotLoop(seed) {
  let value = seed | 1;
  for (let step = 1; step < 20000; step++) value = (Math.imul(value, 31) + ((value & 0xffff) % step)) | 0; // the hot line
  return value & 0xffff;
}

// Goes on into V8's builtins and its C++ runtime.
function hotCalls(seed) {
  const copy = JSON.parse(JSON.stringify({ seed, list: [3, 1, 2, `x${seed}`] }));
  return (copy.seed + [3, 1, 2].map((item) => item + seed).sort((a, b) => a - b)[0]) & 0xffff;
}

function pass(seed) {
  return seed;
}

function middle(seed, step) {
  return step(seed) + 1;
}

function drive(step, rounds) {
  const callers = [middle, middle, pass];
  const steps = [step, pass, pass];
  let value = 1;
  for (let round = 0; round < 3 * rounds; round++) value = callers[round % 3](value, steps[round % 3]);
  return value;
}

if (process.argv[2] === 'hotLoop') drive(hotLoop, 6000);
else drive(hotCalls, 300000);
