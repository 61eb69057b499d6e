//! The symbol tables.

use object::elf;
use object::write::elf::{SectionHeader, Sym};

use super::builder::Builder;
use super::{Arrangement, Kind, Member};

/// The start of every file's strings, and where each of these labels lies in it.
const LABELS: &[u8] = b"\0$a\0$t\0elsewhere\0";
/// These two tell a disassembler ARM code from Thumb.
const ARM_LABEL: u32 = 1;
const THUMB_LABEL: u32 = 4;
/// Marks an end of the code. Disassemblers name a call's target after the last symbol before it,
/// which would otherwise be a function that has nothing to do with it.
const ELSEWHERE_LABEL: u32 = 7;

pub(super) fn add(file: &mut Builder, kind: &Kind, members: &[Member], arrangement: &Arrangement) {
    let encoder = file.encoder;
    let is_arm = file.target.machine == elf::EM_ARM.0;
    let mut symbols = Vec::with_capacity((members.len() + 3) * encoder.sym_size() as usize);
    let names_len: usize = members.iter().map(|member| member.name.len() + 1).sum();
    let mut names = Vec::with_capacity(LABELS.len() + names_len);
    names.extend_from_slice(LABELS);

    let label = |index: usize, st_name, offset: u64| Sym {
        section: Some(
            arrangement.first_section + if arrangement.is_spread { index as u32 } else { 0 },
        ),
        st_name,
        st_value: arrangement.base + offset,
        st_size: 0,
        st_info: elf::SymbolInfo::new(elf::STB_LOCAL, elf::STT_NOTYPE),
        st_other: Default::default(),
        st_shndx: Default::default(),
    };
    encoder.null_symbol(&mut symbols);
    for (index, member) in members.iter().enumerate() {
        if is_arm {
            let name = if member.is_thumb { THUMB_LABEL } else { ARM_LABEL };
            encoder.symbol(&mut symbols, &label(index, name, member.offset));
        }
        let is_before_hole = |next: &Member| arrangement.is_spread && next.offset > member.end();
        if member.code.is_some() && members.get(index + 1).is_none_or(is_before_hole) {
            // perf passes over hidden labels.
            let end = label(index, ELSEWHERE_LABEL, member.end());
            encoder.symbol(&mut symbols, &Sym { st_other: elf::STV_HIDDEN.into(), ..end });
        }
    }
    let local_count = (symbols.len() as u64 / encoder.sym_size()) as u32;
    let merges = matches!(kind, Kind::ByFunction { .. });
    for (index, compilations) in members.chunk_by(|a, b| merges && a.name == b.name).enumerate() {
        let member = &compilations[0];
        let mut symbol = label(index, names.len() as u32, member.offset);
        symbol.st_info = elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC);
        symbol.st_value |= u64::from(is_arm && member.is_thumb);
        symbol.st_size = compilations[compilations.len() - 1].end() - member.offset;
        encoder.symbol(&mut symbols, &symbol);
        names.extend_from_slice(&member.name);
        names.push(0);
    }
    let names = file.add_section(".strtab", encoder.strtab_section_header(), &names);
    file.add_section(".symtab", encoder.symtab_section_header(names, local_count), &symbols);

    // Without dynamic symbols `objdump -t -T`, which LNT runs, fails before it prints the others.
    // They are not named .dynsym because that section would have to be loaded.
    let header =
        SectionHeader { sh_type: elf::SHT_DYNSYM, ..encoder.symtab_section_header(names, 1) };
    file.add_section(".nodynsym", header, &symbols[..encoder.sym_size() as usize]);
}
