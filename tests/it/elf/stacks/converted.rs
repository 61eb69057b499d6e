//! Stacks that jitinject unwinds itself.

use super::*;

/// The stacks that `--by-function` gives.
fn converted(scratch: &Scratch) -> Vec<Vec<String>> {
    whole_stacks(perf(), &scratch.inject(&["--by-function"]).output)
}

fn record_unwound(scratch: &Scratch) {
    let mut record = recorder().record_command(scratch);
    Run::of(record.args(["--call-graph", "dwarf,16384", "./unwound"])).success();
}

#[test]
fn native_stacks_are_those_that_the_program_had() {
    const PATHS: [&[&str]; 6] = [
        &["in_handler", "handler", "raises", "main", "_start"],
        &["in_callback", "compare", "sorts", "main", "_start"],
        &["in_grown", "grows", "main", "_start"],
        &["in_thread", "thread"],
        &["asks_time", "main", "_start"],
        &["in_last", "ends", "main", "_start"],
    ];
    // The second build has only `.debug_frame`.
    for tables in ["-fasynchronous-unwind-tables", "-fno-asynchronous-unwind-tables"] {
        let scratch = Scratch::new();
        build_unwound(&scratch, &["-O2", "-g", "-fomit-frame-pointer", tables]);
        record_unwound(&scratch);
        let stacks = converted(&scratch);
        for path in PATHS {
            let on_path = stacks.iter().filter(|stack| stack.iter().any(|name| name == path[0]));
            assert!(on_path.clone().count() > 0, "{tables}: {path:?}");
            for stack in on_path {
                let own = stack.iter().filter(|name| PATHS.concat().contains(&name.as_str()));
                assert_eq!(own.collect::<Vec<_>>(), path, "{tables}: {stack:?}");
            }
        }
        // Of frames of just over 1 KiB, the copy holds the return addresses of 15.
        let deep = stacks.iter().find(|stack| stack[0] == "in_deep").unwrap();
        assert!(
            matches!(deep.len(), 17 | 18) && deep[1..].iter().all(|it| it == "descends"),
            "{deep:?}"
        );
    }
}

#[test]
fn a_stack_ends_at_a_binary_that_was_rebuilt_and_a_warning_names_it() {
    let scratch = Scratch::new();
    build_unwound(&scratch, &["-O2", "-fno-omit-frame-pointer"]);
    let mut record = recorder().record_command(&scratch);
    Run::of(record.args(["--call-graph", "dwarf,1024", "./unwound", "0"])).success();
    build_unwound(&scratch, &["-O1"]);
    let injected = scratch.inject(&["--by-function"]);
    assert!(injected.warning("stacks-cut").contains("unwound: is missing or has changed"));
    let frames = perf().run("script", &injected.output, &["-F", "ip,dso"]);
    let in_program = frames.split("\n\n").filter(|stack| stack.contains("/unwound)"));
    assert!(in_program.clone().count() > 0);
    in_program.for_each(|stack| assert!(!stack.split_once("/unwound)").unwrap().1.contains('(')));
}

#[test]
fn jit_frames_are_left_by_their_cfi_or_their_frame_pointers() {
    let mut process = Process::new(15, CODE);
    let [a, b, c, d] = [("a", 0, Some(8)), ("b", 1, None), ("c", 2, Some(56)), ("d", 3, None)]
        .map(|(name, place, frame)| process.load(name, CODE + place * SIZE, frame));
    for stack in [[a, b, c, d], [d, c, b, a], [b, d, b, a], [c, a, a, b]] {
        process.sample(&stack);
    }
    assert_eq!(converted(&process.scratch()), process.expected);
}

#[test]
fn code_that_uses_the_frame_pointer_for_other_things_gets_no_caller() {
    let mut process = Process::new(16, CODE);
    let bystander = process.load("bystander", CODE, None);
    // push %rbp; sub $0x20, %rsp; mov %rsi, %rbp
    let mut code = vec![0x55, 0x48, 0x83, 0xec, 0x20, 0x48, 0x89, 0xf5];
    code.resize(SIZE as usize, 0x90);
    let (start, time) = (CODE + SIZE, process.tick());
    process.dump.load(time, start, "compiled", &code);
    process.sample(&[Function { name: "compiled", start, frame: None }, bystander]);
    assert_eq!(converted(&process.scratch()), [["compiled"]]);
}

#[test]
fn a_return_address_outside_all_code_ends_the_stack() {
    let mut process = Process::new(17, CODE);
    let [leaf, root] = [("leaf", CODE), ("root", CODE + SIZE)]
        .map(|(name, start)| process.load(name, start, Some(8)));
    process.sample(&[leaf, Function { name: "data", start: 0x1234_0000, frame: Some(8) }, root]);
    assert_eq!(converted(&process.scratch()), [["leaf"]]);
}

#[test]
fn the_trampolines_of_python_3_12_are_crossed_without_cfi() {
    const TRAMPOLINE_SIZE: u64 = 11;
    let mut process = Process::new(18, CODE);
    let [leaf, root] = [("leaf", CODE), ("root", CODE + SIZE)]
        .map(|(name, start)| process.load(name, start, Some(24)));
    // A made-up caller is returned to 20 bytes in, and a trampoline's call ends 6 bytes in.
    let start = CODE + 0x1000;
    process.map += &format!("{start:x} {TRAMPOLINE_SIZE:x} py::f:app.py\n");
    process.sample(&[leaf, Function { name: "f", start: start + 6 - 20, frame: Some(8) }, root]);
    let stack = converted(&process.scratch()).remove(0);
    assert!(stack.len() == 3 && stack[1].contains("app.py") && stack[2] == "root", "{stack:?}");
}

#[test]
fn an_aarch64_stack_is_unwound_on_any_machine() {
    const REGISTERS: usize = 33;
    const LINKED_AT: u64 = 0x40_0000;
    need(&["aarch64-linux-gnu-gcc", "qemu-aarch64"]);
    for flag in ["-fomit-frame-pointer", "-mbranch-protection=pac-ret"] {
        let scratch = Scratch::new();
        let mut gcc = scratch.program("aarch64-linux-gnu-gcc");
        gcc.args(["-O2", "-static", "-o", "program", flag]);
        Run::of(gcc.arg(checkout("tests/programs/own_stack.c"))).success();
        let printed = Run::of(scratch.program("qemu-aarch64").arg("program")).success();
        let (registers, stack) = printed.stdout_bytes.split_at(8 * REGISTERS);
        let registers: Vec<_> =
            registers.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();

        let fields = field::USUAL | field::REGS_USER | field::STACK_USER;
        let events = vec![Event { registers: (1 << REGISTERS) - 1, ..Event::new(fields) }];
        let mut recording =
            Recording::with(Layout { events, arch: Some("aarch64"), ..Layout::default() });
        recording.exec(PID, at(1), "program");
        recording.file(PID, at(1), LINKED_AT, 1 << 20, scratch.path("program").to_str().unwrap());
        let sample = Sample::new(PID, at(2), registers[REGISTERS - 1]);
        recording.full_sample(&Sample { registers, stack: stack.to_vec(), ..sample });
        recording.write(scratch.path("perf.data"));
        let stack = converted(&scratch).remove(0);
        assert_eq!(stack[..4], ["leaf", "grown", "grows", "main"], "{flag}");
        assert_eq!(stack.last().unwrap(), "_start", "{flag}");
    }
}

#[test]
fn damage_to_a_binarys_cfi_costs_callers_and_nothing_else() {
    use object::{Object, ObjectSection};
    let scratch = Scratch::new();
    build_unwound(&scratch, &["-O2"]);
    record_unwound(&scratch);
    let sound = scratch.read("unwound");
    let elf = object::File::parse(&*sound).unwrap();
    let mut seed = 1_u64;
    for section in [".eh_frame_hdr", ".eh_frame"].repeat(8) {
        let (start, len) = elf.section_by_name(section).unwrap().file_range().unwrap();
        let mut damaged = sound.clone();
        for _ in 0..6 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            damaged[(start + (seed >> 40) % len) as usize] = (seed >> 32) as u8;
        }
        scratch.write("unwound", damaged);
        scratch.run(&["--by-function", "-q"]).success();
    }
}
