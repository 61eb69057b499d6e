//! Methods of the JVM whose names hold a number from the compiler, as `Outer$2.run` and
//! `Cart.lambda$add$7` do. An edit elsewhere can give that number to another method.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::tag;
use crate::format::jitdump::Siblings;
use crate::runtime::{Identity, Scope};

/// The hashes of a method's name without its numbers, and with them.
pub type Key = (u64, u64);

/// The keys of those that were compiled, sorted.
pub struct Numbered(Vec<Key>);

impl Numbered {
    pub fn new(mut keys: Vec<Key>) -> Self {
        keys.sort_unstable();
        keys.dedup();
        Self(keys)
    }

    /// What goes after a method's name, and changes whenever its number could have changed hands.
    pub fn suffix(&self, identity: &Identity, siblings: Option<Siblings>) -> String {
        let Some((stem, _)) = key(identity) else { return String::new() };
        let (class, method) = identity.name.rsplit_once('.').unwrap_or(("", &identity.name));
        let is_method_ranked = siblings.is_some_and(|siblings| siblings.ordinal.is_some());
        if is_method_ranked || !has_number(method) {
            if !has_number(class) {
                return String::new();
            }
            if let Some(count) = siblings.and_then(|siblings| siblings.numbered_classes) {
                return format!(" of {count}");
            }
        }
        let alike = &self.0[self.0.partition_point(|&(other, _)| other < stem)..];
        let alike = &alike[..alike.partition_point(|&(other, _)| other == stem)];
        if alike.len() > 1 { tag(alike) } else { String::new() }
    }
}

/// `None` unless it is such a method.
pub fn key(Identity { name, scope, .. }: &Identity) -> Option<Key> {
    if !matches!(scope, Scope::Method { .. }) || !has_number(name) {
        return None;
    }
    let parts = name.split('$').map(|part| part.trim_start_matches(is_digit));
    let stem = FxBuildHasher.hash_one((parts.collect::<Vec<_>>(), scope));
    Some((stem, FxBuildHasher.hash_one(name)))
}

fn has_number(name: &str) -> bool {
    name.split('$').skip(1).any(|part| part.starts_with(is_digit))
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}
