//! What only a class's own list of methods tells of one of them, for names that stay the same
//! whichever methods ran.
//!
//! javac numbers the lambdas of a whole class, so `lambda$main$7` changes with an edit of another
//! method. Its rank among the methods with the same stem does not.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::SeqCst;

use super::jvmti::{Class, Jvmti, MethodId};
use super::numbered_classes;

#[derive(Clone, Copy, Default)]
pub struct Siblings {
    /// Whether another method has the same name.
    pub is_overloaded: bool,
    /// Its rank by number among the `count` names with its stem, which is 0 if it has no number.
    pub index: u32,
    pub count: u32,
    /// As `numbered_classes::count` gives it for its class.
    pub numbered_classes: u16,
}

type ByMethod = BTreeMap<MethodId, Siblings>;

/// Those of the classes that were listed. The JVM never gives a method's id to another one. A
/// thread takes the map out to use it, so one that finds none starts another and need not wait.
static KNOWN: AtomicPtr<ByMethod> = AtomicPtr::new(ptr::null_mut());

pub fn of(jvmti: Jvmti, class: Class, method: MethodId) -> Siblings {
    let mut known = exchange(None).unwrap_or_default();
    if !known.contains_key(&method) {
        add_class(jvmti, class, &mut known);
    }
    let siblings = *known.entry(method).or_default();
    exchange(Some(known));
    siblings
}

fn exchange(new: Option<Box<ByMethod>>) -> Option<Box<ByMethod>> {
    let old = KNOWN.swap(new.map_or(ptr::null_mut(), Box::into_raw), SeqCst);
    // SAFETY: only boxes are stored there, and the swap gives each to one thread.
    (!old.is_null()).then(|| unsafe { Box::from_raw(old) })
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Listed {
    stem: Vec<u8>,
    number: Option<u64>,
    id: MethodId,
}

fn add_class(jvmti: Jvmti, class: Class, known: &mut ByMethod) {
    let mut methods = Vec::new();
    for id in jvmti.methods(class) {
        let (mut stem, _) = jvmti.name_and_descriptor(id);
        let number = take_number(&mut stem);
        methods.push(Listed { stem, number, id });
    }
    methods.sort_unstable();
    let numbered_classes = numbered_classes::count(jvmti, class);
    for of_stem in methods.chunk_by(|one, next| one.stem == next.stem) {
        let names = || of_stem.chunk_by(|one, next| one.number == next.number);
        let all = names().count() as u32;
        for (overloads, index) in names().zip(0..) {
            for method in overloads {
                let count = if method.number.is_some() { all } else { 0 };
                let is_overloaded = overloads.len() > 1;
                known.insert(method.id, Siblings { is_overloaded, index, count, numbered_classes });
            }
        }
    }
}

/// Source code can end a name in digits too, but does not put a `$` in it.
fn take_number(name: &mut Vec<u8>) -> Option<u64> {
    let stem_len = name.iter().rposition(|byte| !byte.is_ascii_digit())? + 1;
    if !name.contains(&b'$') {
        return None;
    }
    let number = core::str::from_utf8(name.get(stem_len..)?).ok()?.parse().ok()?;
    name.truncate(stem_len);
    Some(number)
}
