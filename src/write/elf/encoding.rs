//! How DWARF 4 is spelled here: its numbers, and the few shapes of entry that all units share.
//!
//! The sections are written as bytes. `gimli::write` first builds a model of each unit, with a
//! vector for every entry, and that cost more than all else in a file of one function.

use std::sync::LazyLock;

use gimli::constants::*;

use crate::util::Endian;

pub const VERSION: u16 = 4;

type Attributes = &'static [(DwAt, DwForm)];

/// A shape of entry. Its writer must give the attributes in the order that they have here.
#[derive(Clone, Copy)]
pub enum Abbreviation {
    Unit,
    /// A compiled function.
    Function,
    /// What all inlined copies of a function refer to.
    Origin,
    InlinedCall,
}

impl Abbreviation {
    const ALL: [Self; 4] = [Self::Unit, Self::Function, Self::Origin, Self::InlinedCall];

    pub fn code(self, has_children: bool) -> u8 {
        1 + 2 * self as u8 + u8::from(has_children)
    }

    fn shape(self) -> (DwTag, Attributes) {
        const UNIT: Attributes = &[
            (DW_AT_stmt_list, DW_FORM_sec_offset),
            (DW_AT_name, DW_FORM_string),
            (DW_AT_language, DW_FORM_udata),
            (DW_AT_low_pc, DW_FORM_addr),
            (DW_AT_high_pc, DW_FORM_udata),
        ];
        const FUNCTION: Attributes = &[
            (DW_AT_name, DW_FORM_string),
            (DW_AT_decl_file, DW_FORM_udata),
            (DW_AT_decl_line, DW_FORM_udata),
            (DW_AT_decl_column, DW_FORM_udata),
            (DW_AT_low_pc, DW_FORM_addr),
            (DW_AT_high_pc, DW_FORM_udata),
        ];
        const ORIGIN: Attributes = &[
            (DW_AT_name, DW_FORM_string),
            (DW_AT_decl_file, DW_FORM_udata),
            (DW_AT_decl_line, DW_FORM_udata),
            (DW_AT_inline, DW_FORM_udata),
        ];
        const INLINED_CALL: Attributes = &[
            (DW_AT_abstract_origin, DW_FORM_ref4),
            (DW_AT_ranges, DW_FORM_sec_offset),
            (DW_AT_entry_pc, DW_FORM_addr),
            (DW_AT_call_file, DW_FORM_udata),
            (DW_AT_call_line, DW_FORM_udata),
            (DW_AT_call_column, DW_FORM_udata),
            (DW_AT_decl_column, DW_FORM_udata),
        ];
        match self {
            Self::Unit => (DW_TAG_compile_unit, UNIT),
            Self::Function => (DW_TAG_subprogram, FUNCTION),
            Self::Origin => (DW_TAG_subprogram, ORIGIN),
            Self::InlinedCall => (DW_TAG_inlined_subroutine, INLINED_CALL),
        }
    }
}

/// The contents of `.debug_abbrev`. Most files have no entry but that of their unit.
pub fn abbreviations(has_functions: bool) -> &'static [u8] {
    static OF_UNIT: LazyLock<Vec<u8>> = LazyLock::new(|| table(&[Abbreviation::Unit]));
    static OF_ALL: LazyLock<Vec<u8>> = LazyLock::new(|| table(&Abbreviation::ALL));
    if has_functions { &OF_ALL } else { &OF_UNIT }
}

fn table(abbreviations: &[Abbreviation]) -> Vec<u8> {
    let mut out = Vec::new();
    for abbreviation in abbreviations {
        let (tag, attributes) = abbreviation.shape();
        for has_children in [false, true] {
            out.push(abbreviation.code(has_children));
            put_unsigned(&mut out, tag.0);
            out.push(has_children.into());
            for (name, form) in attributes {
                put_unsigned(&mut out, name.0);
                put_unsigned(&mut out, form.0);
            }
            out.extend([0, 0]);
        }
    }
    out.push(0);
    out
}

#[inline]
pub fn put_unsigned(out: &mut Vec<u8>, value: impl Into<u64>) {
    let mut value = value.into();
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub fn put_signed(out: &mut Vec<u8>, mut value: i64) {
    while !(-0x40..0x40).contains(&value) {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8 & 0x7f);
}

pub fn put_string(out: &mut Vec<u8>, text: &[u8]) {
    out.extend_from_slice(text);
    out.push(0);
}

/// Sets the length at `at` to that of all that follows it.
pub fn close_length(out: &mut [u8], at: usize, endian: Endian) {
    let len = out.len() - at - 4;
    endian.set_u32(out, at, len as u32);
}
