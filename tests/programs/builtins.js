// drive -> middle -> hotCalls -> V8's builtins -> its C++ runtime
function hotCalls(seed) {
  const copy = JSON.parse(JSON.stringify({ seed, list: [3, 1, 2, `x${seed}`] }));
  return copy.seed + [3, 1, 2].map((item) => item + seed).sort((a, b) => a - b)[0];
}

function middle(seed) {
  return hotCalls(seed) + 1;
}

function drive() {
  let sum = 0;
  for (let round = 0; round < 300000; round++) sum += middle(round);
  return sum;
}

drive();
