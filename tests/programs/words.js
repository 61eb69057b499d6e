// Counts words. With the argument `slower`, the inlined function `hash` does more work.
const ROUNDS = process.argv[2] === "slower" ? 4 : 1;

function hash(word) {
  let sum = 0;
  for (let i = 0; i < word.length * ROUNDS; i++) sum = (sum * 31 + word.charCodeAt(i % word.length)) % 65521;
  return sum;
}

function split(text) {
  return text.toLowerCase().split(" ");
}

function count(words, counts) {
  for (const word of words) counts[hash(word)]++;
}

function commonest(counts) {
  let best = 0;
  for (let i = 1; i < counts.length; i++) if (counts[i] > counts[best]) best = i;
  return best;
}

function main(text) {
  const counts = new Uint32Array(65521);
  for (let page = 0; page < 1500; page++) {
    count(split(text), counts);
    commonest(counts);
  }
}

main("Compilers inline small functions into their callers ".repeat(800));
