//! Small functions that branch to each other and to a few stubs, so that in a pack their targets
//! fall on each other's, on starts of functions and inside them. An outside assembler makes the code.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

const FUNCTIONS: u64 = 48;
/// Every branch lies in a step of its own, so that any step can be a target.
const STEP: u64 = 16;
const STEPS: u64 = 6;
/// Each function is followed by bytes that belong to none.
const SPACING: u64 = STEP * (STEPS + 2);

struct Machine {
    name: &'static str,
    number: u32,
    features: &'static str,
    objdump: &'static str,
    /// Each is followed by a label.
    branches: &'static [&'static str],
    /// Those that reach only a few functions far.
    short_branches: &'static [&'static str],
    /// As annotate shows the first of `branches`.
    mnemonic: &'static str,
}

const X86_64: Machine = Machine {
    name: "x86_64",
    number: machine::X86_64,
    features: "",
    objdump: "objdump",
    branches: &["call", "jmp", "jo"],
    short_branches: &["jne"],
    mnemonic: "call",
};

const AARCH64: Machine = Machine {
    name: "aarch64",
    number: machine::AARCH64,
    features: "",
    objdump: "aarch64-linux-gnu-objdump",
    branches: &["bl", "b", "b.ne", "cbz x1,", "cbnz w2,", "tbz x3, #40,", "tbnz w4, #1,"],
    short_branches: &["b.eq"],
    mnemonic: " bl ",
};

const RISCV64: Machine = Machine {
    name: "riscv64",
    number: machine::RISCV,
    features: "+c",
    objdump: "riscv64-linux-gnu-objdump",
    branches: &["call", "tail", "call t6,", "jal", "j"],
    short_branches: &["c.j", "c.beqz a0,", "c.bnez a1,", "blt t0, t1,"],
    mnemonic: "jalr",
};

/// The code of all functions, and the names that each one's branches must get.
fn assemble(machine: &Machine, scratch: &Scratch) -> (Vec<u8>, Vec<Vec<String>>) {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let steps_in_all = FUNCTIONS * (STEPS + 2);
    let mut source = String::new();
    let mut expected = vec![Vec::new(); FUNCTIONS as usize];
    for step in 0..steps_in_all {
        writeln!(source, ".p2align 4\n.L{step}: nop").unwrap();
        if step % (STEPS + 2) >= STEPS {
            continue;
        }
        let (choices, target) = if step > 0 && random.random() {
            let near = (step + random.random_range(0..14)).saturating_sub(7);
            (machine.short_branches, near.min(steps_in_all - 1))
        } else {
            (machine.branches, random.random_range(0..steps_in_all))
        };
        let branch = choices[if step == 0 { 0 } else { random.random_range(0..choices.len()) }];
        writeln!(source, "{branch} .L{target}").unwrap();
        let name = match (target / (STEPS + 2), target % (STEPS + 2)) {
            (_, STEPS..) => String::new(),
            (function, 0) => format!("f{function}"),
            (function, steps) => format!("f{function}+{:#x}", steps * STEP),
        };
        expected[(step / (STEPS + 2)) as usize].push(name);
    }
    scratch.write("code.s", source + ".p2align 4\n");
    let target = [format!("--triple={}", machine.name), format!("--mattr={}", machine.features)];
    let files = ["--filetype=obj", "-o=code.o", "code.s"];
    output_of(scratch.program("llvm-mc-19").args(target).args(files));
    output_of(scratch.program("llvm-objcopy-19").args(["--dump-section=.text=code", "code.o"]));
    (scratch.read("code"), expected)
}

fn check_machine(machine: &Machine) {
    need(&["llvm-mc-19", "llvm-objcopy-19", "llvm-addr2line", machine.objdump]);
    let scratch = Scratch::new();
    let (code, expected) = assemble(machine, &scratch);
    let mut dump = Dump { machine: machine.number, ..Dump::new(PID) };
    // Neither in the order of their addresses, nor all sampled.
    let order: Vec<_> = (0..FUNCTIONS).map(|index| index * 7 % FUNCTIONS).collect();
    for function in &order {
        let own = &code[(function * SPACING) as usize..][..(STEPS * STEP) as usize];
        dump.load(at(1), CODE + function * SPACING, format!("f{function}"), own);
    }
    scratch.write(dump.file_name(), dump.bytes());
    let sampled: Vec<_> = (0..FUNCTIONS).filter(|function| function % 5 != 4).collect();
    for (fields, mode) in [
        (0, &[][..]),
        (0, &["--pack"]),
        (0, &["--pack", "--only-sampled"]),
        (field::REGS_USER | field::STACK_USER, &["--pack"]),
    ] {
        let events = vec![Event::new(field::USUAL | fields)];
        let layout = Layout { arch: Some(machine.name), events, ..Layout::default() };
        let mut recording = Recording::with(layout);
        recording.jit_process(PID);
        let mut names = Vec::new();
        for (function, step) in sampled.iter().flat_map(|it| (0..STEPS).map(move |step| (it, step)))
        {
            recording.sample(PID, at(2), CODE + function * SPACING + step * STEP);
            names.push(format!("f{function}"));
        }
        recording.write(scratch.path("perf.data"));
        scratch.elves().iter().for_each(|path| std::fs::remove_file(path).unwrap());
        let data = scratch.inject(mode).output;

        let text = output_of(scratch.program(machine.objdump).arg("-d").args(scratch.elves()));
        let shown = branches_by_function(&text);
        for &function in &sampled {
            let own = format!("f{function}");
            let (_, shown) = shown.iter().find(|(name, _)| *name == own).unwrap();
            assert_eq!(*shown, expected[function as usize], "{mode:?} {fields}: {own}");
        }
        if fields == 0 && mode == ["--pack"] {
            check_llvm(&scratch, &order);
        }
        for perf in perfs_for(mode) {
            assert_eq!(perf.names(&data), names, "{mode:?} {perf:?}");
            if perf.can_annotate_calls() {
                let args = ["--stdio", "--objdump", machine.objdump, "-s", "f0"];
                let text = perf.run("annotate", &data, &args);
                let first = text.lines().find(|row| row.contains(machine.mnemonic)).unwrap();
                assert_eq!(name_in(first), expected[0][0], "{mode:?} {perf:?}: {text}");
            }
        }
    }
}

/// The names in each function's instructions, in what objdump printed.
fn branches_by_function(text: &str) -> Vec<(&str, Vec<&str>)> {
    let mut functions: Vec<(&str, Vec<&str>)> = Vec::new();
    for row in text.lines().filter(|row| row.contains('<')) {
        if !row.ends_with(">:") {
            functions.last_mut().unwrap().1.push(name_in(row));
        } else {
            functions.push((name_in(row), Vec::new()));
        }
    }
    functions
}

/// perf 6.12 asks LLVM for names, and it must take no label for a function.
fn check_llvm(scratch: &Scratch, order: &[u64]) {
    let pack = scratch.elves().remove(0);
    let listed = output_of(scratch.program("llvm-nm-19").args(["-n", "-g"]).arg(&pack));
    let starts = listed.lines().map(|row| u64::from_str_radix(&row[..16], 16).unwrap());
    let asked = starts.flat_map(|start| (0..STEPS).map(move |step| start + step * STEP));
    let mut command = scratch.program("llvm-addr2line");
    let text = output_of(command.arg("-fe").arg(pack).args(asked.map(|it| format!("{it:#x}"))));
    let expected = order.iter().flat_map(|function| vec![format!("f{function}"); STEPS as usize]);
    assert_eq!(text.lines().step_by(2).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn every_branch_has_its_own_target_on_x86_64() {
    check_machine(&X86_64);
}

#[test]
fn every_branch_has_its_own_target_on_aarch64() {
    check_machine(&AARCH64);
}

#[test]
fn every_branch_has_its_own_target_on_riscv64() {
    check_machine(&RISCV64);
}
