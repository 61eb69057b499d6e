// drive -> middle -> hotLoop
function hotLoop(count, seed) {
  let value = seed | 1;
  for (let step = 1; step < count; step++) value = (Math.imul(value, 31) + ((value & 0xffff) % step)) | 0;
  return value & 0xffff;
}

function middle(seed) {
  return hotLoop(20000, seed) + 1;
}

function drive() {
  let value = 1;
  for (let round = 0; round < 6000; round++) value = middle(value);
  return value;
}

drive();
