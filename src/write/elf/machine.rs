//! What disassemblers must be told about a machine besides its number.
//!
//! A dump does not say which extensions its code uses. Allowing too many does no harm, while an
//! instruction from a missing one is shown as data, so these allow all that Linux commonly runs on.

use object::elf::{FileFlags, Machine};
use object::write::elf::AttributesWriter;
use object::{Endianness, elf};

use crate::model::Target;
use crate::util::Endian;

const PPC64_ELF_V2: FileFlags = FileFlags(2);

const RISCV_ARCH_TAG: u64 = 5;
/// Old versions of LLVM refuse the numbers of newer specifications.
const RISCV_EXTENSIONS: &str =
    "i2p0_m2p0_a2p0_f2p0_d2p0_c2p0_v1p0_zfh1p0_zba1p0_zbb1p0_zbc1p0_zbs1p0";

/// Tags and values for ARMv8-A with ARM and Thumb-2 code, VFPv4, NEON and division.
const ARM_ATTRIBUTES: [(u64, u64); 7] =
    [(6, 14), (7, b'A' as u64), (8, 1), (9, 2), (10, 5), (12, 2), (44, 2)];

pub(super) fn flags(target: Target) -> FileFlags {
    match Machine(target.machine) {
        elf::EM_RISCV => elf::EF_RISCV_RVC | elf::EF_RISCV_FLOAT_ABI_DOUBLE,
        elf::EM_ARM if target.endian == Endian::Big => elf::EF_ARM_EABI_VER5 | elf::EF_ARM_BE8,
        elf::EM_ARM => elf::EF_ARM_EABI_VER5,
        // In the older ABI a function's symbol would name a descriptor, and not the code.
        elf::EM_PPC64 => PPC64_ELF_V2,
        elf::EM_MIPS if target.is_64 => elf::EF_MIPS_ARCH_64R2,
        elf::EM_MIPS => elf::EF_MIPS_ARCH_32R2 | elf::EF_MIPS_ABI_O32,
        elf::EM_LOONGARCH => elf::EF_LARCH_ABI_DOUBLE_FLOAT | elf::EF_LARCH_OBJABI_V1,
        _ => FileFlags(0),
    }
}

/// The usual size of a page, which perf asks its own host for.
pub(super) fn page_size(target: Target) -> u64 {
    match Machine(target.machine) {
        elf::EM_PPC64 => 64 << 10,
        elf::EM_LOONGARCH => 16 << 10,
        _ => 4 << 10,
    }
}

/// A section that lists the extensions.
pub(super) struct Attributes {
    pub name: &'static str,
    pub sh_type: elf::SectionType,
    pub contents: Vec<u8>,
}

pub(super) fn attributes(target: Target, endian: Endianness) -> Option<Attributes> {
    let mut writer = AttributesWriter::new(endian);
    let (name, sh_type) = match Machine(target.machine) {
        elf::EM_RISCV => {
            let arch = format!("rv{}{RISCV_EXTENSIONS}", target.address_size() * 8);
            writer.start_subsection(b"riscv");
            writer.start_subsubsection(elf::Tag_File);
            writer.write_attribute_tag(RISCV_ARCH_TAG);
            writer.write_attribute_string(arch.as_bytes());
            (".riscv.attributes", elf::SHT_RISCV_ATTRIBUTES)
        }
        elf::EM_ARM => {
            writer.start_subsection(b"aeabi");
            writer.start_subsubsection(elf::Tag_File);
            for (tag, value) in ARM_ATTRIBUTES {
                writer.write_attribute_tag(tag);
                writer.write_attribute_integer(value);
            }
            (".ARM.attributes", elf::SHT_ARM_ATTRIBUTES)
        }
        _ => return None,
    };
    writer.end_subsubsection();
    writer.end_subsection();
    Some(Attributes { name, sh_type, contents: writer.data() })
}
