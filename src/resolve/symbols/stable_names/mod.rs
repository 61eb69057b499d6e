//! Gives each source function one name, which no other has and which is the same in the next run.
//!
//! A name is the function's own, then its file's path within its project, and then what tells it
//! from its namesakes in that file. The script's text or the class's list of methods gives that
//! last part, so it does not depend on which functions ran. Without either, only the namesakes
//! that were compiled are known. Then none of them keeps the plain name, so that a function may
//! lose its partner in another run but does not get a wrong one.

mod namesakes;
mod numbered;
mod paths;
mod script;

use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use self::namesakes::Namesakes;
use self::numbered::Numbered;
use self::paths::Projects;
use self::script::Scripts;
use super::Symbols;
use super::positions::{Callee, SourceFunction};
use crate::format::jitdump::Siblings;
use crate::model::FunctionId;
use crate::runtime::{Identity, Instance, Scope};

/// Names are made when they are asked for, since that can mean parsing a script.
pub struct StableNames {
    /// Each load after the hash of its short name, sorted.
    loads: Vec<(u64, FunctionId)>,
    /// At the index of the first load with each hash.
    namesakes: Vec<OnceLock<Box<Namesakes>>>,
    projects: Projects,
    evidence: Option<Evidence>,
}

/// What only the names for comparing runs need.
struct Evidence {
    scripts: Scripts,
    numbered: Numbered,
}

/// A function to be named.
struct Subject<'a> {
    identity: Identity,
    /// Its compilation, or the one that it is inlined in.
    load: FunctionId,
    /// The name that the runtime gives it.
    symbol: &'a [u8],
    source: Option<&'a SourceFunction<'a>>,
}

impl StableNames {
    /// The names for comparing runs.
    pub(super) fn of_all(symbols: &Symbols) -> Self {
        let loads: Vec<_> = symbols.used_loads().collect();
        let (hashed, keys): (_, Vec<_>) = identities(symbols, &loads)
            .map(|(id, identity)| ((short_name_hash(&identity), id), numbered::key(&identity)))
            .unzip();
        let numbered = Numbered::new(keys.into_iter().flatten().collect());
        Self::new(hashed, Some(Evidence { scripts: Scripts::default(), numbered }))
    }

    /// Names that tell only these loads apart. They are cheaper, and good for one report.
    pub fn among(symbols: &Symbols, loads: &[FunctionId]) -> Self {
        let hashed = identities(symbols, loads).map(|(id, it)| (short_name_hash(&it), id));
        Self::new(hashed.collect(), None)
    }

    fn new(mut loads: Vec<(u64, FunctionId)>, evidence: Option<Evidence>) -> Self {
        loads.par_sort_unstable();
        let namesakes = loads.iter().map(|_| OnceLock::new()).collect();
        Self { loads, namesakes, projects: Projects::default(), evidence }
    }

    pub fn of_function(&self, symbols: &Symbols, id: FunctionId) -> String {
        let load = symbols.load_of(id);
        let symbol = symbols.file(load).raw_name(&symbols.jit_code.functions[load]);
        let source = symbols.source_function(load);
        let identity = symbols.identity(load);
        self.name(symbols, &Subject { identity, load, symbol, source: source.as_ref() })
    }

    /// The name of a function that is inlined in `id`.
    pub fn of_callee(&self, symbols: &Symbols, id: FunctionId, callee: &Callee) -> String {
        let (symbol, source) = match callee {
            Callee::Source(source) => (&b""[..], Some(source)),
            Callee::Symbol { name, .. } => (&**name, None),
        };
        let load = symbols.load_of(id);
        self.name(symbols, &Subject { identity: callee.identity(), load, symbol, source })
    }

    fn name(&self, symbols: &Symbols, subject: &Subject) -> String {
        let Identity { name, scope, .. } = &subject.identity;
        let namesakes = self.namesakes(symbols, &subject.identity);
        let label = self.projects.label(symbols, scope);
        let label = namesakes.longer_label(scope, &label).unwrap_or(label);
        let mut mark = self.mark(symbols, subject, namesakes);
        if let Some(hash) = subject.source.and_then(|source| symbols.evaluated_text(source)) {
            mark += &tag(hash);
        }
        match scope {
            Scope::None => with_braces(&format!("{name}{mark}")),
            Scope::File(_) => with_braces(&format!("{name} {label}{mark}")),
            Scope::Method { .. } => {
                let siblings = symbols.of_file(subject.load).decoder.siblings(subject.symbol);
                let name = method_name(name, siblings, &mark, &label);
                match &self.evidence {
                    Some(evidence) => name + &evidence.numbered.suffix(&subject.identity, siblings),
                    None => name,
                }
            }
        }
    }

    fn namesakes(&self, symbols: &Symbols, identity: &Identity) -> &Namesakes {
        static NONE: OnceLock<Namesakes> = OnceLock::new();
        let hash = short_name_hash(identity);
        let first = self.loads.partition_point(|&(other, _)| other < hash);
        if self.loads.get(first).is_none_or(|&(other, _)| other != hash) {
            return NONE.get_or_init(Namesakes::default);
        }
        self.namesakes[first].get_or_init(|| {
            let alike = self.loads[first..].iter().take_while(|&&(other, _)| other == hash);
            Box::new(Namesakes::new(symbols, &self.projects, alike.map(|&(_, id)| id)))
        })
    }

    /// What tells it from the functions with its name in its scope.
    fn mark(&self, symbols: &Symbols, subject: &Subject, namesakes: &Namesakes) -> String {
        if let Some((evidence, source)) = self.evidence.as_ref().zip(subject.source)
            && let Some(mark) = evidence.scripts.mark(symbols, source)
        {
            return mark;
        }
        let Identity { scope, instance, .. } = &subject.identity;
        let rivals = namesakes.in_scope(scope);
        let is_alone = rivals.is_none_or(|rivals| rivals.is_only(instance));
        let function = &symbols.jit_code.functions[subject.load];
        match instance {
            Instance::Only => String::new(),
            Instance::Anonymous { line, column } => position(*line, *column),
            Instance::At { .. } | Instance::Hashed(_) | Instance::Numbered(_) if is_alone => {
                String::new()
            }
            Instance::At { line, column } => position(*line, *column),
            Instance::Hashed(hash) => format!("#{hash}"),
            // An edit can give one function another's number, but then the set of them changes.
            Instance::Numbered(number) => format!("#{number}{}", tag(rivals.map(|it| it.hash))),
            Instance::InModule { index, .. } => {
                let has_several_indexes = rivals.is_some_and(|it| it.has_several_indexes);
                let mut mark =
                    if has_several_indexes { format!("#{index}") } else { String::new() };
                if rivals.is_some_and(|it| it.has_several_in_a_process) {
                    mark +=
                        &symbols.file(subject.load).code(function).map_or(tag(function.start), tag);
                }
                mark
            }
            Instance::Generated { .. } | Instance::EachLoad | Instance::AtFirstRow => {
                if namesakes::is_told_apart(symbols, subject.load, instance)
                    && rivals.is_some_and(|it| it.has_several_in_a_process)
                {
                    tag(namesakes::run_specific(symbols, subject.load, instance))
                } else {
                    String::new()
                }
            }
        }
    }
}

fn identities(
    symbols: &Symbols,
    loads: &[FunctionId],
) -> impl IndexedParallelIterator<Item = (FunctionId, Identity)> {
    loads.par_iter().enumerate().map(|(at, &id)| {
        symbols.prefetch_after(loads, at);
        (id, symbols.identity(id))
    })
}

/// Equal for all functions whose names could be.
fn short_name_hash(Identity { name, scope, .. }: &Identity) -> u64 {
    let rest = match scope {
        Scope::None => "",
        Scope::File(path) => path.rsplit_once('/').map_or(&**path, |(_, name)| name),
        Scope::Method { parameters, .. } => parameters,
    };
    FxBuildHasher.hash_one((name, rest))
}

/// A method keeps its round brackets only where cutting the name there merges nothing.
fn method_name(name: &str, siblings: Option<Siblings>, mark: &str, parameters: &str) -> String {
    let mut name = with_braces(name);
    let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
    let is_lambda = stem.contains("lambda$") && stem.ends_with('$');
    if let Some(ordinal) = siblings.and_then(|siblings| siblings.ordinal) {
        name = format!("{stem}{}/{}", u64::from(ordinal.index) + 1, ordinal.count);
    }
    if parameters.is_empty() || siblings.map_or(is_lambda, |siblings| !siblings.is_overloaded) {
        format!("{name}{mark}({parameters})")
    } else {
        format!("{name}{mark}{{{}}}", with_braces(parameters))
    }
}

/// Flame-graph tools take a round bracket for the start of parameters, and cut the name there.
fn with_braces(text: &str) -> String {
    text.replace('(', "{").replace(')', "}")
}

/// The count is shown too, so that none gets its neighbour's name when one is added above it.
fn rank(index: u32, count: u32) -> String {
    if count > 1 { format!("#{}/{count}", u64::from(index) + 1) } else { String::new() }
}

fn position(line: u32, column: u32) -> String {
    if column == 0 { format!(":{line}") } else { format!(":{line}:{column}") }
}

fn tag(value: impl Hash) -> String {
    let hash = blake3::hash(&FxBuildHasher.hash_one(value).to_le_bytes());
    format!("~{}", &hash.to_hex()[..8])
}
