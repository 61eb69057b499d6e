//! Code of every architecture, from an outside assembler to outside disassemblers and perf.

use std::path::{Path, PathBuf};

use crate::support::Endian::{Big, Little};
use crate::support::machine::*;
use crate::support::*;

/// LoongArch needs LLVM 16 or later.
const ASSEMBLER: &str = "llvm-mc-19";
const OBJCOPY: &str = "llvm-objcopy-19";
const DISASSEMBLER: &str = "llvm-objdump-19";

#[derive(Clone, Copy, Debug)]
struct Architecture {
    /// As the kernel names it.
    name: &'static str,
    machine: u32,
    bits: u8,
    endian: Endian,
    triple: &'static str,
    features: &'static str,
    /// Instructions between semicolons, each spelt as disassemblers do.
    source: &'static str,
}

const fn architecture(
    name: &'static str,
    (machine, bits, endian): (u32, u8, Endian),
    (triple, features): (&'static str, &'static str),
    source: &'static str,
) -> Architecture {
    Architecture { name, machine, bits, endian, triple, features, source }
}

const ARM_SOURCE: &str =
    "push {r4, lr}; sdiv r0, r0, r1; vadd.f64 d0, d1, d2; add r0, r8, r9; bx lr";
const RISCV_FEATURES: &str = "+m,+a,+d,+c,+v,+zba,+zbb";
const RISCV_SOURCE: &str = "li a0, 1; mul a0, a0, a1; fadd.d fa0, fa1, fa2; sh1add a0, a1, a2; \
                            clz a0, a1; vadd.vv v1, v2, v3; amoadd.w a0, a1, (a2); ret";
const PPC_SOURCE: &str = "mflr 0; std 0, 16(1); popcntd 3, 4; mulld 3, 3, 4; blr";
const MIPS_SOURCE: &str = "addiu $4, $4, 1; seb $2, $4; ext $2, $4, 1, 2; mul $2, $4, $5";
const MIPS64_SOURCE: &str = "daddiu $4, $4, 1; dext $2, $4, 1, 2; dsbh $2, $4";

const ARM32: Architecture = architecture("armv7l", (ARM, 32, Little), ("armv8", ""), ARM_SOURCE);
const THUMB: Architecture = Architecture { triple: "thumbv8", ..ARM32 };

#[rustfmt::skip]
const ARCHITECTURES: [Architecture; 14] = [
    architecture("x86_64", (X86_64, 64, Little), ("x86_64", ""), "inc %r9; vaddps %ymm1, %ymm2, %ymm3; ret"),
    architecture("i686", (I386, 32, Little), ("i386", ""), "inc %eax; daa; dec %ecx; add $9, %eax; ret"),
    architecture("aarch64", (AARCH64, 64, Little), ("aarch64", "+lse"), "madd x0, x1, x2, x3; ldadd x0, x1, [x2]; ret"),
    ARM32,
    THUMB,
    architecture("riscv64", (RISCV, 64, Little), ("riscv64", RISCV_FEATURES), RISCV_SOURCE),
    architecture("riscv32", (RISCV, 32, Little), ("riscv32", RISCV_FEATURES), RISCV_SOURCE),
    architecture("ppc64", (PPC64, 64, Big), ("powerpc64", ""), PPC_SOURCE),
    architecture("ppc64le", (PPC64, 64, Little), ("powerpc64le", ""), PPC_SOURCE),
    architecture("s390x", (S390, 64, Big), ("s390x", ""), "lgr %r2, %r3; aghi %r2, 1; lg %r1, 8(%r2); br %r14"),
    architecture("loongarch64", (LOONGARCH, 64, Little), ("loongarch64", "+d"), "mul.d $a0, $a0, $a1; fadd.d $fa0, $fa1, $fa2; ret"),
    architecture("mips", (MIPS, 32, Big), ("mips", "+mips32r2"), MIPS_SOURCE),
    architecture("mips", (MIPS, 32, Little), ("mipsel", "+mips32r2"), MIPS_SOURCE),
    architecture("mips64", (MIPS, 64, Little), ("mips64el", "+mips64r2"), MIPS64_SOURCE),
];

impl Architecture {
    fn assemble(&self) -> Vec<u8> {
        let scratch = Scratch::new();
        scratch.write("code.s", self.source.replace(';', "\n") + "\n");
        let target = [format!("--triple={}", self.triple), format!("--mattr={}", self.features)];
        output_of(scratch.program(ASSEMBLER).args(target).args([
            "--filetype=obj",
            "-o=code.o",
            "code.s",
        ]));
        output_of(scratch.program(OBJCOPY).args(["--dump-section=.text=code", "code.o"]));
        scratch.read("code")
    }

    fn dump(&self) -> Dump {
        Dump { endian: self.endian, machine: self.machine, ..Dump::new(PID) }
    }

    /// A recording made on this architecture, with a sample at each of `ips`.
    fn recording(&self, extra_fields: u64, ips: &[u64]) -> Recording {
        let mut recording = Recording::with(Layout {
            endian: self.endian,
            arch: Some(self.name),
            events: vec![Event::new(field::USUAL | extra_fields)],
            ..Layout::default()
        });
        recording.jit_process(PID);
        for (number, ip) in (2..).zip(ips) {
            recording.sample(PID, at(number), *ip);
        }
        recording
    }

    /// Checks that `tool` finds exactly the instructions of the source in the function `symbol`.
    #[track_caller]
    fn check_disassembly(&self, tool: &str, file: &Path, symbol: &str) {
        let only = if tool == DISASSEMBLER { "--disassemble-symbols" } else { "--disassemble" };
        let mut command = Scratch::new().program(tool);
        command.current_dir("/").args(["--no-show-raw-insn", &format!("{only}={symbol}")]);
        let run = Run::of(command.arg(file)).success();
        assert_eq!(run.stderr, "", "{tool}, {self:?}");
        let instructions = run.stdout.lines().filter_map(|row| {
            let (address, instruction) = row.split_once(':')?;
            u64::from_str_radix(address.trim(), 16).ok()?;
            instruction.split_whitespace().next()
        });
        let found: Vec<_> = instructions.collect();
        let expected: Vec<_> =
            self.source.split(';').flat_map(|it| it.split_whitespace().next()).collect();
        // Disassemblers add suffixes for sizes.
        let agrees = |(found, expected): (&&str, &&str)| found.starts_with(expected);
        let is_same = found.len() == expected.len() && found.iter().zip(&expected).all(agrees);
        assert!(is_same, "{tool}, {self:?}: {}", run.stdout);
    }

    #[track_caller]
    fn check_header(&self, file: &Path) {
        let bytes = std::fs::read(file).unwrap();
        let order = if self.endian == Little { 1 } else { 2 };
        let found = (bytes[4] * 32, bytes[5], u32::from(self.endian.u16(&bytes, 18)));
        assert_eq!(found, (self.bits, order, self.machine), "{self:?}");
    }
}

/// The file that is mapped at `address`.
fn file_at(injected: &Injected, address: u64) -> PathBuf {
    let mappings = injected.data().mappings();
    let ours = mappings.iter().find(|it| it.start == address && it.build_id.is_some());
    ours.unwrap().path_text().into()
}

#[test]
fn every_architecture_disassembles_and_has_lines_in_both_layouts() {
    need(&[ASSEMBLER, OBJCOPY, DISASSEMBLER, "objdump", "readelf"]);
    let known_to_binutils = output_of(Scratch::new().program("objdump").arg("--info"));
    let has_multiarch = known_to_binutils.contains("elf64-s390");
    if !has_multiarch {
        skip_part("binutils-multiarch is not installed");
    }
    for architecture in ARCHITECTURES {
        let (code, mut dump) = (architecture.assemble(), architecture.dump());
        dump.lines(at(1), CODE, &[(CODE, 12, "/src/a.toy")]).load(at(1), CODE, "compiled", &code);
        for fields in [0, field::REGS_USER | field::STACK_USER] {
            let scratch = Scratch::with(&architecture.recording(fields, &[CODE + 4]), &[&dump]);
            let injected = scratch.inject(&[]);
            let file = file_at(&injected, CODE);
            architecture.check_header(&file);
            architecture.check_disassembly(DISASSEMBLER, &file, "compiled");
            let readelf = Run::of(scratch.program("readelf").arg("-aw").arg(&file)).success();
            assert_eq!(readelf.stderr, "", "{architecture:?}");
            // Debian builds binutils-multiarch without LoongArch.
            if has_multiarch && architecture.machine != LOONGARCH {
                architecture.check_disassembly("objdump", &file, "compiled");
            }
            for perf in perfs() {
                assert_eq!(
                    perf.names(&injected.output),
                    ["compiled"],
                    "{architecture:?}, {fields}, {perf:?}"
                );
                let line = Some("/src/a.toy:12".to_owned());
                assert_eq!(perf.lines(&injected.output), [line], "{architecture:?}");
            }
        }
    }
}

#[test]
fn the_recording_tells_the_machine_when_the_source_does_not() {
    for architecture in ARCHITECTURES {
        for junk in [0, 0xdead_beef] {
            let mut dump = Dump { machine: junk, ..architecture.dump() };
            dump.load(at(1), CODE, "compiled", &NOPS);
            let scratch = Scratch::with(&architecture.recording(0, &[CODE]), &[&dump]);
            architecture.check_header(&file_at(&scratch.inject(&[]), CODE));
        }
        let scratch = Scratch::with(&architecture.recording(0, &[CODE]), &[]);
        scratch.write(format!("perf-{PID}.map"), format!("{CODE:x} 40 listed\n"));
        architecture.check_header(&file_at(&scratch.inject(&[]), CODE));
    }
}

#[test]
fn an_unknown_machine_still_gets_names_and_lines() {
    let unknown = Architecture { name: "novel", machine: 700, ..ARCHITECTURES[0] };
    let mut dump = unknown.dump();
    dump.lines(at(1), CODE, &[(CODE, 12, "/src/a.toy")]).load(at(1), CODE, "compiled", &NOPS);
    let scratch = Scratch::with(&unknown.recording(0, &[CODE + 4]), &[&dump]);
    let injected = scratch.inject(&[]);
    unknown.check_header(&file_at(&injected, CODE));
    for perf in perfs() {
        assert_eq!(perf.names(&injected.output), ["compiled"]);
        assert_eq!(perf.lines(&injected.output), [Some("/src/a.toy:12".to_owned())]);
    }
}

#[test]
fn arm_and_thumb_share_a_file_whether_or_not_addresses_mark_thumb() {
    need(&[ASSEMBLER, OBJCOPY, DISASSEMBLER]);
    let functions = [("marked", THUMB, 1), ("arm", ARM32, 0), ("unmarked", THUMB, 0)];
    let (starts, mut dump) = ([CODE, CODE + 0x100, CODE + 0x200], ARM32.dump());
    for (start, (name, architecture, low_bit)) in starts.iter().zip(functions) {
        dump.load(at(1), start + low_bit, name, &architecture.assemble());
    }
    let scratch = Scratch::with(&ARM32.recording(0, &starts), &[&dump]);
    let injected = scratch.inject(&["--pack"]);
    let file = file_at(&injected, CODE);
    for (name, architecture, _) in functions {
        architecture.check_disassembly(DISASSEMBLER, &file, name);
    }
    for perf in perfs() {
        assert_eq!(perf.names(&injected.output), functions.map(|(name, ..)| name));
    }
}

/// Runs `tests/programs/cross_jit.c`, and expects `instructions` in its function that adds nine.
fn check_emulated_jit(arch: &'static str, instructions: &[&str]) {
    let (compiler, emulator) = (format!("{arch}-linux-gnu-gcc"), format!("qemu-{arch}"));
    let objdump = format!("{arch}-linux-gnu-objdump");
    need(&[&compiler, &emulator, &objdump]);
    let scratch = Scratch::new();
    let flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-static", "-o", "jit"];
    output_of(scratch.program(compiler).args(flags).arg(checkout("tests/programs/cross_jit.c")));
    let printed = output_of(scratch.program(emulator).arg("./jit"));
    let (pid, rows) = printed.split_once('\n').unwrap();
    let pid = pid.parse().unwrap();
    let mut rows = rows.lines().map(|row| {
        let words: Vec<_> = row.split(' ').collect();
        (words[0].parse::<u64>().unwrap(), words[1].parse::<u64>().unwrap(), words[2])
    });

    let (began, memory, _) = rows.next().unwrap();
    let mut recording = Recording::with(Layout { arch: Some(arch), ..Layout::default() });
    recording.exec(pid, began, "jit").anon(pid, began, memory, 0x1000);
    recording.marker(pid, began, scratch.path(format!("jit-{pid}.dump")));
    let mut names = Vec::new();
    for (time, ip, name) in rows {
        recording.sample(pid, time, ip);
        names.push(name);
    }
    recording.write(scratch.path("perf.data"));

    for mode in MODES {
        let data = scratch.inject(mode).output;
        for perf in perfs() {
            assert_eq!(perf.names(&data), names);
            let report = perf.run(
                "report",
                &data,
                &["--stdio", "-q", "-g", "none", "--no-children", "-s", "sym"],
            );
            for name in ["add_seven", "add_nine"] {
                assert!(report.contains(&format!("50.00%  [.] {name}")), "{report}");
            }
            assert!(perf.lines(&data).contains(&Some("/src/loops.toy:91".to_owned())));
            let text =
                perf.run("annotate", &data, &["--stdio", "--objdump", &objdump, "-s", "add_nine"]);
            let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
            for instruction in instructions {
                assert!(text.contains(instruction), "{perf:?} shows no {instruction}: {text}");
            }
        }
    }
}

#[test]
fn a_jit_on_emulated_aarch64_is_reported_and_annotated() {
    check_emulated_jit("aarch64", &["add x1, x1, #0x9", "subs x0, x0, #0x1", "b.ne", "ret"]);
}

#[test]
fn a_jit_on_emulated_riscv64_is_reported_and_annotated() {
    check_emulated_jit(
        "riscv64",
        &["li a1,0", "a1,a1,9", "a0,a0,-1", "bnez a0", "mv a0,a1", "ret"],
    );
}
