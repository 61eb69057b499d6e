//! Counts the classes that a compiler numbered alike, such as `Outer$1` and `Outer$2`.
//!
//! A new anonymous class gives its number to those after it. Their count then changes too, so a
//! name that has both never passes to another class. The constant pool of the enclosing class has
//! all their names, whichever of them were loaded.

use alloc::ffi::CString;
use alloc::vec::Vec;

use super::jvmti::{Class, Jvmti, Loader};
use super::loaded;

/// The tag of a text in a constant pool.
const UTF8: u8 = 1;

/// The sum of the counts for each number in its name. It is 0 without one, or if one is not known.
pub fn count(jvmti: Jvmti, class: Class) -> u16 {
    let signature = jvmti.signature(class);
    let name = signature.strip_prefix(b"L").and_then(|name| name.strip_suffix(b";"));
    sum_of_counts(jvmti, class, name.unwrap_or_default()).unwrap_or(0)
}

fn sum_of_counts(jvmti: Jvmti, class: Class, name: &[u8]) -> Option<u16> {
    // What follows is the JVM's own numbering of a lambda's class.
    let end = name.windows(8).position(|part| part == b"$$Lambda");
    let name = name.get(..end.unwrap_or(name.len()))?;
    let mut sum: u16 = 0;
    for (at, pair) in name.windows(2).enumerate() {
        if matches!(pair, [b'$', b'0'..=b'9']) {
            let stem = name.get(..=at)?;
            let pool = pool_of_enclosing(jvmti, jvmti.loader_of(class)?, stem)?;
            let count = count_in(&pool, stem);
            sum = sum.checked_add(count).filter(|_| count > 0)?;
        }
    }
    Some(sum)
}

/// Kotlin puts the method's name between the class's and the number, as in `Outer$method$1`.
fn pool_of_enclosing(jvmti: Jvmti, loader: Loader, stem: &[u8]) -> Option<Vec<u8>> {
    let dollars = stem.iter().enumerate().rev().filter(|&(_, &byte)| byte == b'$');
    let mut names = dollars.filter_map(|(at, _)| CString::new(stem.get(..at)?).ok());
    names.find_map(|name| loaded::with_class(loader, &name, |class| jvmti.constant_pool(class)))
}

/// How many texts are `stem` and a number, with or without the name of a local class after it.
fn count_in(mut pool: &[u8], stem: &[u8]) -> u16 {
    let mut count: u16 = 0;
    while let Some((text, rest)) = split_entry(pool) {
        if let Some(own @ [b'0'..=b'9', ..]) = text.strip_prefix(stem)
            && !own.contains(&b'$')
        {
            count = count.saturating_add(1);
        }
        pool = rest;
    }
    count
}

/// The first entry's text, which is empty for other kinds, and the entries after it.
fn split_entry(pool: &[u8]) -> Option<(&[u8], &[u8])> {
    let size = match *pool {
        [UTF8, high, low, ref rest @ ..] => {
            return rest.split_at_checked(u16::from_be_bytes([high, low]).into());
        }
        // The sizes are those of section 4.4 of the JVM's specification.
        [7 | 8 | 16 | 19 | 20, ..] => 3,
        [15, ..] => 4,
        [3 | 4 | 9..=12 | 17 | 18, ..] => 5,
        [5 | 6, ..] => 9,
        _ => return None,
    };
    Some((&[], pool.get(size..)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_classes_with_the_stem_count() {
        let mut pool = Vec::new();
        for text in ["a/B$1", "a/B$12", "a/B$1Local", "a/B$1$1", "a/B$C", "a/B$C$1", "La/B$3;"] {
            pool.extend([UTF8, 0, text.len() as u8]);
            pool.extend(text.bytes());
            pool.extend([7, 0, 1, 5, 1, 1, 1, 1, 1, 1, 1, 1]);
        }
        assert_eq!(count_in(&pool, b"a/B$"), 3);
        assert_eq!(count_in(&pool, b"a/B$C$"), 1);
    }
}
