//! Inlined stacks from V8's log, on a workload in which each function has one caller.

use super::*;

const MAIN: &str = "\
const { total } = require('./cart');
function checkout(items) {
  let sum = 0;
  for (let item = 0; item < items; item++)
    sum = (sum + total(item)) | 0;
  return sum;
}
for (let round = 0; round < ROUNDS; round++) checkout(2000);
";

const CART: &str = "\
const { round, lookUp } = require('./numbers');
function price(item) {
  const gross = Math.imul(item, 7919) % 1009;
  return round(gross) + 1;
}
function tax(item) {
  return lookUp(item & 255) % 13;
}
exports.total = function total(item) {
  const net = price(item);
  return net + tax(item);
};
";

/// `lookUp` is too large to be inlined, so its callers are found by a return address.
fn numbers() -> String {
    let steps: String =
        (1..60).map(|n| format!("  if (key === {}) key ^= {n};\n", 1000 * n)).collect();
    format!(
        "exports.round = function round(amount) {{\n  return (amount * 31 + 7) % ((amount & 7) + 3);\n}};\n\
         exports.lookUp = function lookUp(key) {{\n{steps}  return key;\n}};\n"
    )
}

/// The call that leads to each function, with its file and line.
const CALLS: [(&str, &str, &str); 5] = [
    ("total", "checkout", "main.js:5"),
    ("price", "total", "cart.js:10"),
    ("tax", "total", "cart.js:11"),
    ("round", "price", "cart.js:4"),
    ("lookUp", "tax", "cart.js:7"),
];

/// The function and the `FILE:LINE` of each frame of one sample.
fn frames(stack: &str) -> Vec<(&str, &str)> {
    let lines: Vec<_> = stack.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let frames = lines.chunks_exact(2).map(|frame| {
        let name = frame[0].split(' ').nth(1).unwrap_or_default();
        let function = name.rsplit([':', '*', '+', '\'', '^', '~']).next().unwrap();
        (function, frame[1].split(' ').next().unwrap())
    });
    frames.collect()
}

fn has_optimised_root(stack: &str) -> bool {
    stack.match_indices("checkout ").any(|(at, _)| stack[..at].ends_with(['*', '+', '\'']))
}

fn is_whole(frames: &[(&str, &str)]) -> bool {
    let Some(root) = frames.iter().position(|frame| frame.0 == "checkout") else { return false };
    frames[..=root].windows(2).all(|pair| CALLS.contains(&(pair[0].0, pair[1].0, pair[1].1)))
}

#[track_caller]
fn assert_whole_stacks(node: &Path, flags: &[&str], rounds: u32) {
    let perf = Perf::newest();
    let scratch = Scratch::new();
    scratch.write("main.js", MAIN.replace("ROUNDS", &rounds.to_string()));
    scratch.write("cart.js", CART);
    scratch.write("numbers.js", numbers());
    record_command(&scratch, node, &[&["node"], flags, &["main.js"]].concat());
    let asked = ["--inline", "--max-stack=5", "-F", "ip,sym,srcline"];
    let text = perf.run("script", &scratch.path("profile/perf.data"), &asked);
    // On a busy machine the optimiser can be late, and baseline code has no lines of calls.
    let warm = text.split("\n\n").skip_while(|stack| !has_optimised_root(stack));
    let mut stacks: Vec<_> = warm.map(frames).collect();
    stacks.retain(|stack| {
        stack.first().is_some_and(|leaf| CALLS.iter().any(|call| call.0 == leaf.0))
    });
    let (whole, broken): (Vec<_>, Vec<_>) = stacks.iter().partition(|stack| is_whole(stack));
    println!("{} of {} stacks are whole", whole.len(), stacks.len());
    assert!(whole.len() >= 100 && 100 * whole.len() >= 95 * stacks.len(), "{broken:?}");
    for leaf in ["round", "lookUp"] {
        assert!(whole.iter().any(|stack| stack[0].0 == leaf), "no sample in {leaf}");
    }
}

#[test]
fn stacks_are_whole_and_every_call_has_its_line() {
    assert_whole_stacks(&tool("node"), &[], 12_000);
}

#[test]
fn so_they_are_under_the_newest_node() {
    assert_whole_stacks(&newest_node(), &[], 12_000);
}

/// A long run spends too little of its time there to tell.
#[test]
fn and_in_maglevs_code_alone() {
    assert_whole_stacks(&newest_node(), &["--no-turbofan"], 12_000);
}
