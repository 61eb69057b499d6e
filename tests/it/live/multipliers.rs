//! Judges lines by workloads whose multipliers spell their own place: `0x5a5a0FLL` stands on line
//! LL, read as decimal digits, of the F-th file.

use std::fs;

use object::{Object, ObjectSection, ObjectSymbol};

use crate::support::*;

/// Which byte of an instruction is asked about.
#[derive(Clone, Copy)]
pub enum Byte {
    First,
    Last,
}

/// Requires the true line for each multiplication in the functions that are `judged`, and gives
/// the function and the file of each. Each ELF file must hold one function.
pub fn check(
    scratch: &Scratch,
    files: &[&str],
    byte: Byte,
    judged: impl Fn(&str) -> bool,
) -> Vec<(String, String)> {
    if !cfg!(target_arch = "x86_64") {
        skip("only x86-64's multiplications are recognised");
    }
    let mut found = Vec::new();
    for path in scratch.elves() {
        let bytes = fs::read(&path).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let name = elf.symbols().find(|symbol| symbol.size() > 0).unwrap().name().unwrap();
        let Some(text) = elf.section_by_name(".text").filter(|_| judged(name)) else { continue };
        for (instruction, address) in text.data().unwrap().windows(6).zip(text.address()..) {
            let [0x69, _, line, file @ 1..=9, 0x5a, 0x5a] = *instruction else { continue };
            let file = files[usize::from(file) - 1];
            let address = match byte {
                Byte::First => address,
                Byte::Last => address + 5,
            };
            let loader = addr2line::Loader::new(&path).unwrap();
            let place = loader.find_location(address).unwrap().unwrap();
            let shown = format!("{}:{}", place.file.unwrap(), place.line.unwrap_or(0));
            assert_eq!(shown.trim_start_matches("./"), format!("{file}:{line:x}"), "in {name}");
            found.push((name.to_owned(), file.to_owned()));
        }
    }
    found
}
