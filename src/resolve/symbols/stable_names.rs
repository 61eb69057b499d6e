//! Gives each source function one name, which no other has and which is the same in the next run.
//!
//! A name is the function's own, and the last part of its file's path. Only those that would be
//! equal get more: first folders or namespaces, and then `#2`, `#3` and so on in JIT file order.

use std::borrow::Cow;

use index_vec::{IndexVec, define_index_type};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{FunctionId, JitFileId, Pid};
use crate::runtime::{Identity, Instance, Scope};
use crate::util::{crowds, group_by};

define_index_type! { pub struct NameId = u32; }

/// Folders that hold packages. Below them, a path is the same in every checkout.
const PACKAGE_FOLDERS: [&str; 4] =
    ["/node_modules/", "/site-packages/", "/dist-packages/", "/gems/"];

/// One load, with the process that made it.
pub struct Compilation {
    pub function: FunctionId,
    pub process: (JitFileId, Option<Pid>),
    pub identity: Identity,
}

pub struct StableFunction {
    pub name: String,
    pub first_load: FunctionId,
}

pub struct StableNames {
    pub functions: IndexVec<NameId, StableFunction>,
    /// `None` for moves, and for functions that are not used.
    pub of_load: IndexVec<FunctionId, Option<NameId>>,
    /// Those with a position, by which alone an inlined function is known.
    by_identity: FxHashMap<Identity, NameId>,
}

impl StableNames {
    /// `compilations` are in the order of their loads.
    pub fn new(mut compilations: Vec<Compilation>, function_count: usize) -> Self {
        rank_within_processes(&mut compilations);
        let mut firsts: Vec<usize> = (0..compilations.len()).collect();
        for alike in crowds(compilations.len(), |at| &compilations[at].identity) {
            alike.iter().for_each(|&at| firsts[at] = alike[0]);
        }
        let mut of_load: IndexVec<FunctionId, _> = vec![None; function_count].into();
        let mut distinct = IndexVec::<NameId, &Compilation>::new();
        for (compilation, first) in compilations.iter().zip(firsts) {
            let known = of_load[compilations[first].function];
            of_load[compilation.function] = known.or_else(|| Some(distinct.push(compilation)));
        }
        let identities: Vec<&Identity> = distinct.iter().map(|first| &first.identity).collect();
        let named = distinct_names(&identities).into_par_iter().zip(&distinct.raw);
        let functions = named
            .map(|(name, first)| StableFunction { name: name.into(), first_load: first.function });
        let functions = IndexVec::from_vec(functions.collect());
        let by_identity = (compilations.into_par_iter())
            .filter(|it| matches!(it.identity.instance, Instance::At { .. }))
            .filter_map(|Compilation { identity, function, .. }| {
                let name = of_load[function]?;
                (functions[name].first_load == function).then_some((identity, name))
            })
            .collect();
        Self { functions, of_load, by_identity }
    }

    pub fn of(&self, load: FunctionId) -> Option<&StableFunction> {
        Some(&self.functions[self.of_load[load]?])
    }

    pub fn of_identity(&self, identity: &Identity) -> Option<&str> {
        Some(&self.functions[*self.by_identity.get(identity)?].name)
    }
}

/// Replaces what holds only within a process by a rank. Two processes' ranks are comparable only
/// if both have as many such functions, so that count is a part of the rank.
fn rank_within_processes(compilations: &mut [Compilation]) {
    let order = |at: usize| match compilations[at].identity.instance {
        Instance::Made { counter, address } => Some((counter, address)),
        Instance::EachLoad | Instance::AtFirstRow => Some((0, at as u64)),
        _ => None,
    };
    let unranked = (0..compilations.len()).filter(|&at| order(at).is_some());
    let fork_tree = |&at: &usize| {
        let Compilation { process, identity, .. } = &compilations[at];
        (process, &identity.name, &identity.scope)
    };
    let mut ranks = Vec::new();
    for mut fork_tree in group_by(unranked, fork_tree) {
        fork_tree.sort_by_key(|&at| order(at));
        let functions: Vec<_> = fork_tree.chunk_by(|a, b| order(*a) == order(*b)).collect();
        for (rank, loads) in functions.iter().enumerate() {
            // The largest fork tree sorts first, and so gets the lowest numbers.
            let counter = u64::MAX - functions.len() as u64;
            ranks.extend(
                loads.iter().map(|&at| (at, Instance::Made { counter, address: rank as u64 })),
            );
        }
    }
    for (at, rank) in ranks {
        compilations[at].identity.instance = rank;
    }
}

fn distinct_names<'a>(identities: &[&'a Identity]) -> Vec<Cow<'a, str>> {
    let mut names: Vec<_> = identities.par_iter().map(|identity| short_name(identity)).collect();
    let mut crowded = crowds(names.len(), |at| &*names[at]);
    if crowded.is_empty() {
        return names;
    }
    for namesakes in crowded {
        let scopes = group_by(namesakes.into_iter(), |&at| &identities[at].scope);
        if scopes.len() > 1 {
            let firsts: Vec<&Identity> = scopes.iter().map(|scope| identities[scope[0]]).collect();
            for (scope, name) in scopes.iter().zip(longer_names(&firsts)) {
                scope.iter().for_each(|&at| names[at] = name.clone().into());
            }
        }
    }

    let mut taken: FxHashSet<String> = FxHashSet::default();
    crowded = crowds(names.len(), |at| &*names[at]);
    // A function's own name can look like a numbered one.
    taken.extend(names.iter().filter(|name| name.contains('#')).map(|name| name.to_string()));
    for mut namesakes in crowded {
        // A hash changes with the function's text, and the order of first loads does not.
        namesakes.sort_by_key(|&at| match &identities[at].instance {
            Instance::Hashed(_) => (&identities[at].scope, None),
            instance => (&identities[at].scope, Some(instance)),
        });
        let name = names[namesakes[0]].clone();
        let numbered = (2u64..).map(|number| format!("{name}#{number}"));
        let free = numbered.filter(|name| taken.insert(name.clone()));
        namesakes[1..].iter().zip(free).for_each(|(&at, name)| names[at] = name.into());
    }
    names
}

fn short_name(identity: &Identity) -> Cow<'_, str> {
    match &identity.scope {
        Scope::File(path) => format!("{} {}", identity.name, short_path(path)).into(),
        Scope::None | Scope::Qualified(_) => Cow::Borrowed(&identity.name),
    }
}

/// A file's path within its package, or else its name. Built-in modules have no folder to lose.
fn short_path(path: &str) -> &str {
    let in_package = PACKAGE_FOLDERS.iter().filter_map(|folder| Some(path.rsplit_once(folder)?.1));
    let is_built_in = path.starts_with('<')
        || path.split_once(':').is_some_and(|(_, rest)| !rest.starts_with('/'));
    match in_package.min_by_key(|rest| rest.len()) {
        Some(rest) => rest,
        None if is_built_in => path,
        None => path.rsplit_once('/').map_or(path, |(_, name)| name),
    }
}

/// Names for functions in different scopes whose short names are equal. A path gets as few more
/// folders as tell it apart, and none that all the paths lie in, which the checkout's folder is.
fn longer_names(identities: &[&Identity]) -> Vec<String> {
    let paths: Vec<&str> = identities
        .iter()
        .filter_map(|identity| match &identity.scope {
            Scope::File(path) => Some(path.as_str()),
            _ => None,
        })
        .collect();
    let common = paths.iter().copied().reduce(common_folder).map_or(0, str::len);
    let mut sharers: FxHashMap<&str, usize> = FxHashMap::default();
    for ending in paths.iter().flat_map(|path| endings(&path[common..])) {
        *sharers.entry(ending).or_default() += 1;
    }
    let longer = |identity: &&Identity| match &identity.scope {
        Scope::None => identity.name.clone(),
        Scope::Qualified(name) => name.clone(),
        Scope::File(path) => {
            let short = short_path(path);
            let own = endings(&path[common..])
                .find(|ending| sharers[ending] == 1)
                .unwrap_or(&path[common..]);
            format!("{} {}", identity.name, if own.len() > short.len() { own } else { short })
        }
    };
    identities.iter().map(longer).collect()
}

/// The file's name, then that with its folder, and so on. Paths that agree in more parts than are
/// given are told apart by their whole length.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    const MOST_PARTS: usize = 32;
    path.rmatch_indices('/').map(|(slash, _)| &path[slash + 1..]).take(MOST_PARTS).chain([path])
}

/// The start of both paths, up to and including the last slash that they share.
fn common_folder<'path>(one: &'path str, other: &'path str) -> &'path str {
    let shared = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    &one[..memchr::memrchr(b'/', &one.as_bytes()[..shared]).map_or(0, |slash| slash + 1)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn names_of(identities: &[Identity]) -> Vec<String> {
        let load = |(at, identity): (usize, &Identity)| Compilation {
            function: at.into(),
            process: (0.into(), None),
            identity: identity.clone(),
        };
        let stable =
            StableNames::new(identities.iter().enumerate().map(load).collect(), identities.len());
        stable.of_load.iter().map(|id| stable.functions[id.unwrap()].name.clone()).collect()
    }

    /// Few enough parts that names often collide, with some that look like what tells them apart.
    fn functions() -> impl Strategy<Value = Vec<(&'static str, String, u32)>> {
        let name = prop::sample::select(&["", "f", "g", "f a.js", "<anonymous>"][..]);
        let folder =
            prop::sample::select(&["lib/", "a/", "node_modules/p/", "node_modules/q/"][..]);
        let file = prop::sample::select(&["a.js", "a.js#2", "index.js"][..]);
        let path = (prop::collection::vec(folder, 0..3), file)
            .prop_map(|(folders, file)| folders.concat() + file);
        prop::collection::vec((name, path, 1..4u32), 1..40)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]
        #[test]
        fn names_are_equal_just_for_equal_functions(functions in functions()) {
            let mut identities: Vec<_> = functions.iter().map(|(name, path, line)| Identity::at(name, &format!("/a/{path}"), *line, 1)).collect();
            identities.extend(["f a.js", "f a.js#2", "f a.js#3"].map(Identity::plain));
            let names = names_of(&identities);
            for (one, its_name) in identities.iter().zip(&names) {
                for (other, other_name) in identities.iter().zip(&names) {
                    prop_assert_eq!(one == other, its_name == other_name, "{}", its_name);
                }
            }
        }

        #[test]
        fn names_survive_another_folder_added_lines_and_another_order(functions in functions()) {
            let names = |root: &str, added: u32, functions: &[(&str, String, u32)]| {
                let at = |(name, path, line): &(&str, String, u32)| Identity::at(name, &format!("{root}/{path}"), line + added, 1);
                names_of(&functions.iter().map(at).collect::<Vec<_>>())
            };
            let reversed: Vec<_> = functions.iter().rev().cloned().collect();
            let mut second = names("/home/b/checkout", 7, &reversed);
            second.reverse();
            prop_assert_eq!(names("/a", 0, &functions), second);
        }
    }
}
