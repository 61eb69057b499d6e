//! Finds the items that have equal keys.

use std::hash::{BuildHasher, Hash};

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// The groups of `items` with equal keys, in the order in which they first appear.
pub fn group_by<Item, Key: Eq + Hash>(
    items: impl Iterator<Item = Item>,
    key: impl Fn(&Item) -> Key,
) -> Vec<Vec<Item>> {
    let mut numbers = FxHashMap::default();
    let mut groups: Vec<Vec<Item>> = Vec::new();
    for item in items {
        match *numbers.entry(key(&item)).or_insert(groups.len()) {
            number if number < groups.len() => groups[number].push(item),
            _ => groups.push(vec![item]),
        }
    }
    groups
}

/// The same for the indexes below `count`, without those that are alone. When most are, sorting
/// hashes on all cores is several times as fast as one large table.
pub fn crowds<Key: Eq + Hash>(count: usize, key: impl Fn(usize) -> Key + Sync) -> Vec<Vec<usize>> {
    let hashed = (0..count).into_par_iter().map(|at| (FxBuildHasher.hash_one(key(at)), at));
    let mut hashed: Vec<_> = hashed.collect();
    hashed.par_sort_unstable();
    let runs = hashed.chunk_by(|one, next| one.0 == next.0).filter(|run| run.len() > 1);
    let groups = runs.flat_map(|run| group_by(run.iter().map(|&(_, at)| at), |&at| key(at)));
    let mut crowds: Vec<_> = groups.filter(|group| group.len() > 1).collect();
    crowds.sort_unstable_by_key(|crowd| crowd[0]);
    crowds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crowds_come_in_the_order_of_their_first_members() {
        assert_eq!(crowds(7, |at| b"zaqzbaz"[at]), [vec![0, 3, 6], vec![1, 5]]);
    }
}
