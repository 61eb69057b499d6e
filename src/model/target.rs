//! The kind of machine that code was compiled for, which the host never decides.

use memchr::memmem;
use object::elf;
use object::elf::Machine;

use crate::util::Endian;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    /// An ELF machine number, or 0 if nothing tells it.
    pub machine: u16,
    pub is_64: bool,
    pub endian: Endian,
}

/// What a recording says about the machine that it was made on.
#[derive(Clone, Copy)]
pub struct Recorded<'a> {
    /// As `uname -m` prints it.
    pub arch: Option<&'a [u8]>,
    pub endian: Endian,
}

impl Recorded<'_> {
    /// Erlang's and oneDNN's dumps state x86-64 on every machine.
    pub fn rules_out(self, stated_machine: u32) -> bool {
        let is_other = |(machine, _)| !matches!(machine, elf::EM_X86_64 | elf::EM_386);
        stated_machine == u32::from(elf::EM_X86_64.0)
            && self.arch.and_then(machine_named).is_some_and(is_other)
    }
}

/// Parts of the names that kernels and BFD give to machines. The first match counts.
const NAMES: [(&str, Machine); 25] = [
    ("x86_64", elf::EM_X86_64),
    ("x86-64", elf::EM_X86_64),
    ("amd64", elf::EM_X86_64),
    ("86", elf::EM_386),
    ("aarch64", elf::EM_AARCH64),
    ("arm64", elf::EM_AARCH64),
    ("arm", elf::EM_ARM),
    ("riscv", elf::EM_RISCV),
    ("ppc64", elf::EM_PPC64),
    ("powerpc64", elf::EM_PPC64),
    ("64-powerpc", elf::EM_PPC64),
    ("ppc", elf::EM_PPC),
    ("powerpc", elf::EM_PPC),
    ("s390", elf::EM_S390),
    ("loongarch", elf::EM_LOONGARCH),
    ("mips", elf::EM_MIPS),
    ("sparc64", elf::EM_SPARCV9),
    ("64-sparc", elf::EM_SPARCV9),
    ("sparc", elf::EM_SPARC),
    ("ia64", elf::EM_IA_64),
    ("alpha", elf::EM_ALPHA),
    ("parisc", elf::EM_PARISC),
    ("m68k", elf::EM_68K),
    ("xtensa", elf::EM_XTENSA),
    ("csky", elf::EM_CSKY),
];

/// Machine numbers are handed out in order and have not reached 300, so more is uninitialised memory.
const HIGHEST_PLAUSIBLE_MACHINE: u16 = 0x3ff;

impl Target {
    /// Believes a JIT file about itself, and asks the recording for what the JIT file leaves open.
    pub fn of_source(
        stated_machine: Option<u32>,
        bfd_name: Option<&[u8]>,
        endian: Option<Endian>,
        highest_address: u64,
        recorded: Recorded,
    ) -> Self {
        let named = [bfd_name, recorded.arch].map(|name| name.and_then(machine_named));
        let stated =
            stated_machine.filter(|&it| !recorded.rules_out(it)).and_then(plausible_machine);
        let machine =
            stated.or(named[0].or(named[1]).map(|(machine, _)| machine)).unwrap_or(elf::EM_NONE);
        let is_named_64 = named.into_iter().flatten().any(|named| named == (machine, true));
        let is_named = named.into_iter().flatten().any(|(named, _)| named == machine);
        let is_64 = match machine {
            elf::EM_386 | elf::EM_ARM | elf::EM_PPC | elf::EM_SPARC | elf::EM_SPARC32PLUS => false,
            elf::EM_68K | elf::EM_SH | elf::EM_XTENSA | elf::EM_CSKY => false,
            // One number serves both widths of these.
            elf::EM_RISCV | elf::EM_MIPS | elf::EM_PARISC => {
                is_named_64 || highest_address > u32::MAX.into()
            }
            elf::EM_S390 | elf::EM_LOONGARCH => {
                is_named_64 || !is_named || highest_address > u32::MAX.into()
            }
            _ => true,
        };
        Self { machine: machine.0, is_64, endian: endian.unwrap_or(recorded.endian) }
    }

    /// The machine that this program runs on, for code that it reads from a live process.
    pub fn native_machine() -> u16 {
        machine_named(std::env::consts::ARCH.as_bytes())
            .map_or(elf::EM_NONE, |(machine, _)| machine)
            .0
    }

    /// Such as "riscv, 64-bit, little-endian".
    pub fn description(self) -> String {
        let name = match Machine(self.machine) {
            elf::EM_X86_64 => "x86-64",
            elf::EM_386 => "i386",
            elf::EM_AARCH64 => "aarch64",
            elf::EM_ARM => "arm",
            elf::EM_RISCV => "riscv",
            elf::EM_PPC => "powerpc",
            elf::EM_PPC64 => "powerpc64",
            elf::EM_S390 => "s390",
            elf::EM_MIPS => "mips",
            elf::EM_LOONGARCH => "loongarch",
            _ => &format!("ELF machine {}", self.machine),
        };
        let order = if self.endian == Endian::Big { "big" } else { "little" };
        format!("{name}, {}-bit, {order}-endian", 8 * self.address_size())
    }

    pub fn address_size(self) -> u8 {
        if self.is_64 { 8 } else { 4 }
    }
}

fn plausible_machine(stated: u32) -> Option<Machine> {
    let machine = Machine(u16::try_from(stated).ok()?);
    ((1..=HIGHEST_PLAUSIBLE_MACHINE).contains(&machine.0) || machine == elf::EM_ALPHA)
        .then_some(machine)
}

/// The machine in a name, and whether the name says that it has 64 bits.
fn machine_named(name: &[u8]) -> Option<(Machine, bool)> {
    let has = |part: &str| memmem::find(name, part.as_bytes()).is_some();
    NAMES
        .iter()
        .find(|(part, _)| has(part))
        .map(|&(_, machine)| (machine, has("64") || has("s390x")))
}

/// Whether ARM code is Thumb, for runtimes that do not say so with the low bit of its address.
///
/// Most ARM instructions carry the condition "always" in their top four bits, and few pairs of
/// Thumb halfwords look like that. Only the start is examined, since constants follow the code.
pub fn looks_like_thumb(start: u64, code: &[u8], endian: Endian) -> bool {
    const ALWAYS: u8 = 0xe;
    if !start.is_multiple_of(4) {
        return true;
    }
    // Big-endian ARM has kept its instructions little-endian since version 6.
    let is_arm_like =
        |word: &&[u8]| word[3] >> 4 == ALWAYS || (endian == Endian::Big && word[0] >> 4 == ALWAYS);
    let words = || code.chunks_exact(4).take(32).filter(|word| *word != [0; 4]);
    // The first word is surely an instruction, so it votes twice.
    let votes = || words().take(1).chain(words());
    code.len() == 2 || votes().filter(is_arm_like).count() * 2 < votes().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(
        stated: Option<u32>,
        bfd_name: Option<&str>,
        highest: u64,
        arch: Option<&str>,
    ) -> (u16, bool) {
        let recorded = Recorded { arch: arch.map(str::as_bytes), endian: Endian::Little };
        let target =
            Target::of_source(stated, bfd_name.map(str::as_bytes), None, highest, recorded);
        (target.machine, target.is_64)
    }

    #[test]
    fn kernel_and_bfd_names_agree() {
        for (arch, bfd_name, expected) in [
            ("x86_64", "elf64-x86-64", (62, true)),
            ("i686", "elf32-i386", (3, false)),
            ("aarch64", "elf64-littleaarch64", (183, true)),
            ("armv8l", "elf32-littlearm", (40, false)),
            ("riscv64", "elf64-littleriscv", (243, true)),
            ("riscv32", "elf32-littleriscv", (243, false)),
            ("ppc64le", "elf64-powerpcle", (21, true)),
            ("ppc", "elf32-powerpc", (20, false)),
            ("s390x", "elf64-s390", (22, true)),
            ("s390", "elf32-s390", (22, false)),
            ("loongarch64", "elf64-loongarch", (258, true)),
            ("mips64", "elf64-tradbigmips", (8, true)),
            ("mips", "elf32-tradlittlemips", (8, false)),
            ("sparc64", "elf64-sparc", (43, true)),
        ] {
            assert_eq!(target(None, None, 0x1000, Some(arch)), expected, "{arch}");
            assert_eq!(target(None, Some(bfd_name), 0x1000, Some("alpha")), expected, "{bfd_name}");
        }
    }

    #[test]
    fn a_stated_machine_wins_unless_it_is_junk() {
        assert_eq!(target(Some(3), None, 0x1000, Some("x86_64")), (3, false));
        assert_eq!(target(Some(300), None, 0x1000, Some("x86_64")), (300, true));
        for junk in [0, 0x7f3a, 0x1_003e] {
            assert_eq!(target(Some(junk), None, 0x1000, Some("aarch64")), (183, true));
            assert_eq!(target(Some(junk), None, 0x1000, None), (0, true));
        }
    }

    #[test]
    fn x86_64_is_not_believed_of_another_machine() {
        assert_eq!(target(Some(62), None, 0x1000, Some("aarch64")), (183, true));
        assert_eq!(target(Some(62), None, 0x1000, Some("armv7l")), (40, false));
        for arch in [Some("i686"), Some("no such machine"), None] {
            assert_eq!(target(Some(62), None, 0x1000, arch), (62, true));
        }
    }

    #[test]
    fn addresses_tell_the_width_when_the_recording_is_of_another_machine() {
        assert_eq!(target(Some(243), None, 0x1000, Some("x86_64")), (243, false));
        assert_eq!(target(Some(243), None, 1 << 38, Some("x86_64")), (243, true));
    }
}
