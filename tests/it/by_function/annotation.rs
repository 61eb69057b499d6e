//! The image's instructions, on real code.

use std::collections::HashSet;

use super::*;

/// Where objdump finds instructions in the only ELF file.
fn instruction_starts(case: &Case) -> HashSet<u64> {
    let [image] = &case.elves()[..] else { panic!("{:?}", case.elves()) };
    let text = output_of(case.program("objdump").args(["-d", "--no-show-raw-insn"]).arg(image));
    let rows = text.lines().filter_map(|row| row.split_once(":\t"));
    rows.map(|(address, _)| u64::from_str_radix(address.trim(), 16).unwrap()).collect()
}

/// The address of each sample in an injected file, and the first byte of its instruction.
fn sampled_instructions(data: &Path) -> Vec<(u64, String)> {
    let text = perf().run("script", data, &["-G", "-F", "ip,dso,insn"]);
    let mut found = Vec::new();
    for row in text.lines().filter(|row| row.contains("/jitted-")) {
        let address = u64::from_str_radix(row.split_whitespace().next().unwrap(), 16).unwrap();
        found.push((address, row.split_once("insn: ").unwrap().1[..2].to_owned()));
    }
    found
}

#[test]
fn every_sample_lies_on_the_instruction_that_ran() {
    need(&["objdump"]);
    for name in ["node20-modules", "node26-modules", "jvm17"] {
        let case = Case::unpack(name);
        let viewed = case.inject_as("perf.data", "viewed", &["--by-function"]);
        let listed = instruction_starts(&case);
        let packed = case.inject_as("perf.data", "packed", &["--pack", "--only-sampled"]);
        let after = sampled_instructions(&viewed.output);
        let before = sampled_instructions(&packed.output);
        assert!(after.iter().map(|it| &it.1).eq(before.iter().map(|it| &it.1)), "{name}");
        // Data among the instructions puts any disassembler out of step for a while.
        let missed = after.iter().filter(|(address, _)| !listed.contains(address)).count();
        assert!(missed * 100 < after.len(), "{name}: {missed} of {}", after.len());
    }
}
