//! The symbol table.

use object::elf;
use object::write::elf::Sym;

use super::builder::Builder;
use super::{Member, Placed};

/// The start of an ARM file's strings: the names that tell a disassembler ARM code from Thumb.
const ARM_MARKERS: &[u8] = b"\0$a\0$t\0";
const ARM_MARKER: u32 = 1;
const THUMB_MARKER: u32 = 4;

pub(super) fn add(file: &mut Builder, members: &[Member], placed: &Placed) {
    let (encoder, is_arm) = (file.encoder, file.target.machine == elf::EM_ARM.0);
    let local_count = 1 + if is_arm { members.len() } else { 0 };
    let mut symbols =
        Vec::with_capacity((local_count + members.len()) * encoder.sym_size() as usize);
    let mut names = Vec::with_capacity(
        ARM_MARKERS.len() + members.iter().map(|it| it.name.len() + 1).sum::<usize>(),
    );
    names.extend_from_slice(if is_arm { ARM_MARKERS } else { b"\0" });

    let label = |index: usize, st_name| Sym {
        section: Some(
            placed.first_section + if placed.has_section_each { index as u32 } else { 0 },
        ),
        st_name,
        st_value: placed.base + members[index].offset,
        st_size: 0,
        st_info: elf::SymbolInfo::new(elf::STB_LOCAL, elf::STT_NOTYPE),
        st_other: Default::default(),
        st_shndx: Default::default(),
    };
    encoder.null_symbol(&mut symbols);
    if is_arm {
        for (index, member) in members.iter().enumerate() {
            encoder.symbol(
                &mut symbols,
                &label(index, if member.is_thumb { THUMB_MARKER } else { ARM_MARKER }),
            );
        }
    }
    for (index, member) in members.iter().enumerate() {
        let mut symbol = label(index, names.len() as u32);
        symbol.st_info = elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC);
        symbol.st_value |= u64::from(is_arm && member.is_thumb);
        symbol.st_size = member.size.into();
        encoder.symbol(&mut symbols, &symbol);
        names.extend_from_slice(&member.name);
        names.push(0);
    }
    let names = file.add_section(".strtab", encoder.strtab_section_header(), &names);
    file.add_section(".symtab", encoder.symtab_section_header(names, local_count as u32), &symbols);
}
