//! What the compiled functions with one short name tell of each other.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::paths::{Projects, common_folder};
use crate::model::{FunctionId, JitFileId, Pid};
use crate::resolve::symbols::Symbols;
use crate::runtime::{Instance, Scope};

type Process = (JitFileId, Option<Pid>);

#[derive(Default)]
pub struct Namesakes {
    by_label: FxHashMap<String, Labelled>,
    by_scope: FxHashMap<Scope, Rivals>,
}

/// The scopes that have one label.
struct Labelled {
    first: Scope,
    are_several: bool,
    /// The folder that all of them lie in, if they are files.
    folder: String,
}

/// The functions with one name in one scope.
#[derive(Default)]
pub struct Rivals {
    instances: BTreeSet<Instance>,
    /// Of all the instances.
    pub hash: u64,
    pub has_several_indexes: bool,
    /// Whether there are functions that only their addresses or their code tell apart.
    pub has_several_in_a_process: bool,
    addresses: FxHashMap<(Process, Option<Instance>), u64>,
    sizes: FxHashMap<Instance, u32>,
}

impl Namesakes {
    pub fn new(
        symbols: &Symbols,
        projects: &Projects,
        loads: impl Iterator<Item = FunctionId>,
    ) -> Self {
        let mut all = Self::default();
        for load in loads {
            let identity = symbols.identity(load);
            if !all.by_scope.contains_key(&identity.scope) {
                all.add_scope(&identity.scope, projects.label(symbols, &identity.scope));
            }
            all.by_scope.entry(identity.scope).or_default().add(symbols, load, identity.instance);
        }
        for rivals in all.by_scope.values_mut() {
            rivals.hash = FxBuildHasher.hash_one(&rivals.instances);
        }
        all
    }

    fn add_scope(&mut self, scope: &Scope, label: String) {
        let path = if let Scope::File(path) = scope { path } else { "" };
        let labelled = self.by_label.entry(label).or_insert_with(|| Labelled {
            first: scope.clone(),
            are_several: false,
            folder: path.to_owned(),
        });
        labelled.are_several |= labelled.first != *scope;
        labelled.folder.truncate(common_folder(&labelled.folder, path).len());
    }

    /// What to show in the place of `label`, if another scope has it too.
    pub fn longer_label(&self, scope: &Scope, label: &str) -> Option<String> {
        let labelled = self.by_label.get(label)?;
        if !labelled.are_several && labelled.first == *scope {
            return None;
        }
        match scope {
            Scope::None => None,
            Scope::File(path) => {
                let below = &path[common_folder(&labelled.folder, path).len()..];
                Some(if below == label { format!("./{below}") } else { below.to_owned() })
            }
            Scope::Method { signature, .. } => Some(signature.clone()),
        }
    }

    pub fn in_scope(&self, scope: &Scope) -> Option<&Rivals> {
        self.by_scope.get(scope)
    }
}

impl Rivals {
    fn add(&mut self, symbols: &Symbols, load: FunctionId, instance: Instance) {
        let function = &symbols.jit_code.functions[load];
        match instance {
            // A module has one compilation of a function in each tier.
            Instance::InModule { index, .. } => {
                self.add_address(symbols, load, &instance, Some(instance.clone()));
                let size = *self.sizes.entry(instance.clone()).or_insert(function.size);
                self.has_several_in_a_process |= size != function.size;
                if let Some(&Instance::InModule { index: other, .. }) = self.instances.first() {
                    self.has_several_indexes |= other != index;
                }
            }
            Instance::Generated { .. } | Instance::EachLoad | Instance::AtFirstRow => {
                self.add_address(symbols, load, &instance, None);
            }
            _ => {}
        }
        self.instances.insert(instance);
    }

    fn add_address(
        &mut self,
        symbols: &Symbols,
        load: FunctionId,
        instance: &Instance,
        tier: Option<Instance>,
    ) {
        let (process, address) = run_specific(symbols, load, instance);
        let first = *self.addresses.entry((process, tier)).or_insert(address);
        self.has_several_in_a_process |= first != address;
    }

    pub fn is_only(&self, instance: &Instance) -> bool {
        self.instances.len() == 1 && self.instances.contains(instance)
    }
}

/// What tells a function from its namesakes in this run, and means nothing in another.
pub fn run_specific(symbols: &Symbols, load: FunctionId, instance: &Instance) -> (Process, u64) {
    let function = &symbols.jit_code.functions[load];
    let process = (symbols.jit_code.jit_file_id(load), function.pid);
    match *instance {
        Instance::Generated { number, .. } => (process, number),
        _ => (process, function.start),
    }
}

/// A class that only forwards a call has no time of its own once inlined functions have their
/// frames. All such classes of a name then count as one, so that the stacks through them pair.
pub fn is_told_apart(symbols: &Symbols, load: FunctionId, instance: &Instance) -> bool {
    let only_forwards = matches!(instance, Instance::Generated { only_forwards: true, .. });
    !(only_forwards && symbols.file(load).has_inline_trees)
}
