//! The symbol tables: a sized symbol for each function, and the [labels](super::labels) of targets.

use std::io::Write;

use object::elf;
use object::write::elf::{SectionHeader, Sym};
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::labels::{Label, member_at};
use super::{Arrangement, Member};

/// The start of every file's strings, and where each of these names lies in it.
const FIXED_NAMES: &[u8] = b"\0$a\0$t\0elsewhere\0";
/// These two tell a disassembler ARM code from Thumb.
const ARM: u32 = 1;
const THUMB: u32 = 4;
/// Stands for no name. Disassemblers name an address after the last symbol before it, which would
/// otherwise be a function that has nothing to do with it.
const ELSEWHERE: u32 = 7;

pub(super) fn add(
    file: &mut Builder,
    members: &[Member],
    labels: &[Label],
    arrangement: &Arrangement,
) {
    let encoder = file.encoder;
    let is_arm = file.target.machine == elf::EM_ARM.0;
    let count = members.len() + 2 * labels.len() + 4;
    let mut symbols = Vec::with_capacity(count * encoder.sym_size() as usize);
    let mut names = Names::new(members, labels);

    let in_member = |index: usize, st_name, offset: u64| Sym {
        section: Some(arrangement.section_of(index)),
        st_value: arrangement.base + offset,
        st_other: Default::default(),
        ..absolute(st_name, 0)
    };
    encoder.null_symbol(&mut symbols);
    for (index, member) in members.iter().enumerate() {
        if is_arm {
            let name = if member.is_thumb { THUMB } else { ARM };
            encoder.symbol(&mut symbols, &in_member(index, name, member.offset));
        }
        let is_before_hole = |next: &Member| arrangement.is_spread && next.offset > member.end();
        if member.code.is_some()
            && members.get(index + 1).is_none_or(is_before_hole)
            && labels.binary_search_by_key(&(member.end() as i64), |it| it.offset).is_err()
        {
            let end = in_member(index, ELSEWHERE, member.end());
            encoder.symbol(&mut symbols, &Sym { st_other: elf::STV_HIDDEN.into(), ..end });
        }
    }
    add_labels(members, labels, arrangement, &mut names, |it| {
        encoder.symbol(&mut symbols, &it);
    });
    let local_count = (symbols.len() as u64 / encoder.sym_size()) as u32;
    for (index, member) in members.iter().enumerate() {
        let mut symbol = in_member(index, names.push(&member.name), member.offset);
        symbol.st_info = elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC);
        symbol.st_value |= u64::from(is_arm && member.is_thumb);
        symbol.st_size = member.size.into();
        encoder.symbol(&mut symbols, &symbol);
    }
    file.reserve(names.bytes.len() + symbols.len());
    let names = file.add_section(".strtab", encoder.strtab_section_header(), &names.bytes);
    file.add_section(".symtab", encoder.symtab_section_header(names, local_count), &symbols);

    // Without dynamic symbols `objdump -t -T`, which LNT runs, fails before it prints the others.
    // They are not named .dynsym because that section would have to be loaded.
    let header =
        SectionHeader { sh_type: elf::SHT_DYNSYM, ..encoder.symtab_section_header(names, 1) };
    file.add_section(".nodynsym", header, &symbols[..encoder.sym_size() as usize]);
}

fn add_labels<'a>(
    members: &'a [Member],
    labels: &[Label<'a>],
    arrangement: &Arrangement,
    names: &mut Names<'a>,
    mut add: impl FnMut(Sym),
) {
    if labels.is_empty() {
        return;
    }
    // An address below every symbol is named after the lowest.
    add(absolute(ELSEWHERE, 0));
    let base = arrangement.second_base.unwrap_or(arrangement.base);
    for (index, label) in labels.iter().enumerate() {
        let address = base.wrapping_add_signed(label.offset);
        // hotspot takes any label for a function, so one for a member's own jump has its bare name.
        let is_bare = arrangement.is_spread
            && member_at(members, label.offset).is_some_and(|host| label.name == Some(&host.name));
        let distance = if is_bare { 0 } else { label.distance };
        let name = label.name.map_or(ELSEWHERE, |name| names.of_label(name, distance));
        let mut symbol = absolute(name, address);
        if label.is_contested {
            symbol.section = Some(arrangement.section_of(label.caller as usize));
            // LLVM passes over a type that it does not know, and objdump does not.
            symbol.st_info = elf::SymbolInfo::new(elf::STB_LOCAL, elf::SymbolType(elf::STT_HIOS));
        }
        add(symbol);

        let after = label.offset + 1;
        if labels.get(index + 1).is_some_and(|next| next.offset <= after) {
            continue;
        }
        let name = match member_at(members, after) {
            Some(member) if member.offset as i64 >= label.offset => continue,
            Some(member) if arrangement.is_spread => names.of_label(&member.name, 0),
            _ => ELSEWHERE,
        };
        add(absolute(name, address.wrapping_add(1)));
    }
}

/// A label that perf passes over (`elf_sym__is_label`).
fn absolute(st_name: u32, st_value: u64) -> Sym {
    Sym {
        section: None,
        st_name,
        st_value,
        st_size: 0,
        st_info: elf::SymbolInfo::new(elf::STB_LOCAL, elf::STT_NOTYPE),
        st_other: elf::STV_HIDDEN.into(),
        st_shndx: elf::SHN_ABS,
    }
}

/// The string table.
struct Names<'a> {
    bytes: Vec<u8>,
    of_labels: FxHashMap<(&'a [u8], u32), u32>,
    /// How many bytes the labels' names may still take. Five bytes of code can call a function whose
    /// name has a million.
    room: usize,
}

impl<'a> Names<'a> {
    fn new(members: &[Member], labels: &[Label]) -> Self {
        let own_bytes: usize = members.iter().map(|member| member.name.len() + 1).sum();
        let callees = labels.len().min(1024);
        let mut bytes = Vec::with_capacity(FIXED_NAMES.len() + own_bytes + 40 * callees);
        bytes.extend_from_slice(FIXED_NAMES);
        let code_bytes: usize = members.iter().filter_map(|it| Some(it.code?.len())).sum();
        let of_labels = FxHashMap::with_capacity_and_hasher(callees, Default::default());
        Self { bytes, of_labels, room: (16 << 10) + 16 * code_bytes }
    }

    fn push(&mut self, name: &[u8]) -> u32 {
        let at = self.bytes.len() as u32;
        self.bytes.extend_from_slice(name);
        self.bytes.push(0);
        at
    }

    /// `name`, with any distance after it as objdump would write it.
    fn of_label(&mut self, name: &'a [u8], distance: u32) -> u32 {
        if name.len() > self.room {
            return ELSEWHERE;
        }
        *self.of_labels.entry((name, distance)).or_insert_with(|| {
            let at = self.bytes.len() as u32;
            self.room -= name.len();
            self.bytes.extend_from_slice(name);
            if distance > 0 {
                // Writing to a vector cannot fail.
                let _ = write!(self.bytes, "+{distance:#x}");
            }
            self.bytes.push(0);
            at
        })
    }
}
