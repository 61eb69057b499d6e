//! Finds the direct calls and jumps in machine code, and gives them other targets.
//!
//! Code is read from its first byte to its last, as objdump reads it. Data that lies among the
//! instructions therefore gives branches too, and they are the ones that objdump shows.

mod x86;

use object::elf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    X86_64,
    Aarch64,
    Riscv64,
}

/// A call or jump that states its target. RISC-V's `auipc` and `jalr` are one together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub at: usize,
    pub len: usize,
    /// The distance from the start of the code.
    pub target: i64,
    form: Form,
}

/// How a branch holds the distance to its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    /// In so many last bytes, counted from its end.
    Trailing(usize),
    /// Counted from its start.
    Fields(&'static Fields),
    UpperAndLower,
}

/// The pieces of a distance: the lowest bit in the instruction, the width, and the lowest bit in the
/// distance. The first piece holds the sign.
type Fields = [(u32, u32, u32)];

const AARCH64_B: &Fields = &[(0, 26, 2)];
const AARCH64_CONDITIONAL: &Fields = &[(5, 19, 2)];
const AARCH64_TEST_BIT: &Fields = &[(5, 14, 2)];
const RISCV_JAL: &Fields = &[(31, 1, 20), (21, 10, 1), (20, 1, 11), (12, 8, 12)];
const RISCV_BRANCH: &Fields = &[(31, 1, 12), (25, 6, 5), (8, 4, 1), (7, 1, 11)];
const RISCV_SHORT_JUMP: &Fields =
    &[(12, 1, 11), (11, 1, 4), (9, 2, 8), (8, 1, 10), (7, 1, 6), (6, 1, 7), (3, 3, 1), (2, 1, 5)];
const RISCV_SHORT_BRANCH: &Fields = &[(12, 1, 8), (10, 2, 3), (5, 2, 6), (3, 2, 1), (2, 1, 5)];
const RISCV_AUIPC: &Fields = &[(12, 20, 12)];
const RISCV_JALR: &Fields = &[(20, 12, 0)];

impl InstructionSet {
    /// `None` for a machine whose branches are not known here.
    pub fn of(machine: u16, is_64: bool) -> Option<Self> {
        match elf::Machine(machine) {
            elf::EM_X86_64 => Some(Self::X86_64),
            elf::EM_AARCH64 => Some(Self::Aarch64),
            elf::EM_RISCV if is_64 => Some(Self::Riscv64),
            _ => None,
        }
    }

    pub fn each_branch(self, code: &[u8], found: impl FnMut(Branch)) {
        match self {
            Self::X86_64 => x86::each_branch(code, found),
            Self::Aarch64 => aarch64(code, found),
            Self::Riscv64 => riscv64(code, found),
        }
    }

    /// The targets of the branches in `code`. They rise, and each is given once.
    pub fn targets(self, code: &[u8], is_wanted: impl Fn(i64) -> bool) -> Vec<i64> {
        let mut targets = Vec::new();
        self.each_branch(code, |branch| {
            if is_wanted(branch.target) {
                targets.push(branch.target);
            }
        });
        targets.sort_unstable();
        targets.dedup();
        targets
    }
}

impl Branch {
    /// Makes the copy of this branch in `bytes` lead `distance` past its own start. Returns false,
    /// and changes nothing, if it cannot reach that far.
    pub fn relink(&self, bytes: &mut [u8], distance: i64) -> bool {
        let bytes = &mut bytes[..self.len];
        match self.form {
            Form::Trailing(width) => {
                let value = distance.wrapping_sub(self.len as i64);
                let fits = signed(value as u32, 8 * width as u32) == value;
                if fits {
                    bytes[self.len - width..].copy_from_slice(&value.to_le_bytes()[..width]);
                }
                fits
            }
            Form::Fields(fields) => put(bytes, fields, distance),
            Form::UpperAndLower => {
                let lower = signed(distance as u32, 12);
                let (auipc, jalr) = bytes.split_at_mut(4);
                put(auipc, RISCV_AUIPC, distance.wrapping_sub(lower))
                    && put(jalr, RISCV_JALR, lower)
            }
        }
    }

    fn with_fields(at: usize, len: usize, word: u32, fields: &'static Fields) -> Self {
        Self { at, len, target: at as i64 + get(word, fields), form: Form::Fields(fields) }
    }
}

fn aarch64(code: &[u8], mut found: impl FnMut(Branch)) {
    // Instructions are little-endian whatever the data is.
    for (index, bytes) in code.as_chunks().0.iter().enumerate() {
        let word = u32::from_le_bytes(*bytes);
        let fields = match word >> 24 {
            // b and bl
            0x14..=0x17 | 0x94..=0x97 => AARCH64_B,
            // b.cond, cbz and cbnz
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => AARCH64_CONDITIONAL,
            // tbz and tbnz
            0x36 | 0x37 | 0xb6 | 0xb7 => AARCH64_TEST_BIT,
            _ => continue,
        };
        found(Branch::with_fields(4 * index, 4, word, fields));
    }
}

fn riscv64(code: &[u8], mut found: impl FnMut(Branch)) {
    const AUIPC: u32 = 0x17;
    let mut at = 0;
    let mut previous = 0;
    while let Some(&first) = code.get(at) {
        let len = if first & 3 == 3 { 4 } else { 2 };
        let Some(bytes) = code.get(at..at + len) else { return };
        let word = word_of(bytes);
        let opcode = if len == 4 { word & 0x7f } else { word & 0xe003 };
        match opcode {
            0x6f => found(Branch::with_fields(at, len, word, RISCV_JAL)),
            0x63 => found(Branch::with_fields(at, len, word, RISCV_BRANCH)),
            0xa001 => found(Branch::with_fields(at, len, word, RISCV_SHORT_JUMP)),
            0xc001 | 0xe001 => found(Branch::with_fields(at, len, word, RISCV_SHORT_BRANCH)),
            _ => {}
        }
        let is_jalr_of_previous = opcode == 0x67 && word >> 15 & 31 == previous >> 7 & 31;
        if is_jalr_of_previous && previous & 0x7f == AUIPC {
            let at = at - 4;
            let target = at as i64 + get(previous, RISCV_AUIPC) + get(word, RISCV_JALR);
            found(Branch { at, len: 8, target, form: Form::UpperAndLower });
        }
        previous = word;
        at += len;
    }
}

fn word_of(bytes: &[u8]) -> u32 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))
}

fn get(word: u32, fields: &Fields) -> i64 {
    let mut value = 0;
    for &(from, width, to) in fields {
        value |= (word >> from & ((1 << width) - 1)) << to;
    }
    let (_, width, to) = fields[0];
    signed(value, to + width)
}

/// Returns false, and changes nothing, if the fields cannot hold `value`.
fn put(bytes: &mut [u8], fields: &Fields, value: i64) -> bool {
    let mut word = word_of(bytes);
    for &(from, width, to) in fields {
        let mask = (1 << width) - 1;
        word = word & !(mask << from) | (value as u32 >> to & mask) << from;
    }
    let fits = get(word, fields) == value;
    if fits {
        bytes.copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
    }
    fits
}

/// The low `width` bits of `bits`, as a signed number.
fn signed(bits: u32, width: u32) -> i64 {
    i64::from((bits << (32 - width)) as i32 >> (32 - width))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn branches(set: InstructionSet, code: &[u8]) -> Vec<Branch> {
        let mut all = Vec::new();
        set.each_branch(code, |branch| all.push(branch));
        all
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_relinked_branch_has_its_new_target_or_is_unchanged(
            mut code in prop::collection::vec(any::<u8>(), 400),
            distance in any::<i64>(),
            shift in 28..63,
        ) {
            let auipc_and_jalr = [0x97, 0x0f, 0, 0, 0xe7, 0x80, 0x0f, 0];
            code[..8].copy_from_slice(&auipc_and_jalr);
            let distance = distance >> shift;
            for set in [InstructionSet::X86_64, InstructionSet::Aarch64, InstructionSet::Riscv64] {
                for branch in branches(set, &code) {
                    let old = &code[branch.at..][..branch.len];
                    let mut new = old.to_vec();
                    if branch.relink(&mut new, distance) {
                        prop_assert_eq!(branches(set, &new)[0].target, distance);
                    } else {
                        prop_assert!(new == old && (distance % 4 != 0 || distance.abs() > 100));
                    }
                    prop_assert!(branch.relink(&mut new, branch.target - branch.at as i64));
                    prop_assert_eq!(new, old);
                }
            }
        }
    }
}
