//! Reads the files that have the names of a recording's markers.

use std::path::PathBuf;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::find::{Finder, name_of};
use super::shortlist::{FEW, Shortlist};
use crate::api::{Result, Warning};
use crate::os::FileId;
use crate::read::jit_file::{Format, Parsed};
use crate::read::recording::Marker;

/// Files are given by their numbers in `paths` and `dumps`.
pub struct Candidates {
    pub paths: Vec<PathBuf>,
    pub ids: Vec<FileId>,
    pub dumps: Vec<Result<Parsed, Warning>>,
    /// Those that could be each marker's, with their rank in the order of the search.
    pub of_markers: Vec<Vec<(usize, usize)>>,
}

impl Candidates {
    pub fn read(finder: &Finder, markers: &[&Marker]) -> Self {
        let mut paths = Vec::new();
        let mut numbers = FxHashMap::default();
        let mut number_all = |files: Vec<(FileId, PathBuf)>| -> Vec<usize> {
            let number = |(id, path)| {
                *numbers.entry(id).or_insert_with(|| {
                    paths.push(path);
                    paths.len() - 1
                })
            };
            files.into_iter().map(number).collect()
        };
        let mut namesakes = FxHashMap::default();
        let mut others = Vec::new();
        for marker in markers {
            namesakes
                .entry(name_of(&marker.path))
                .or_insert_with(|| number_all(finder.namesakes(&marker.path)));
            others.push(number_all(finder.at_known_paths(marker.image, &marker.path)));
        }
        let dumps: Vec<_> =
            paths.par_iter().map(|path| finder.read(path, Format::Jitdump)).collect();
        let originals = originals(&dumps);

        let shortlist_of = |files: &[usize]| {
            let ranked = files.iter().enumerate();
            Shortlist::new(
                ranked.filter_map(|(rank, &file)| Some((rank, dumps[file].as_ref().ok()?))),
            )
        };
        let mut shortlists = FxHashMap::default();
        let mut of_markers = Vec::new();
        for (marker, others) in markers.iter().zip(others) {
            let name = name_of(&marker.path);
            let listed = &namesakes[name];
            let mut ranks: Vec<usize> = (0..listed.len().min(FEW)).collect();
            if listed.len() > FEW {
                let shortlist = shortlists.entry(name).or_insert_with(|| shortlist_of(listed));
                ranks =
                    shortlist.for_marker(&finder.recording.processes, marker.image, marker.time);
                ranks.sort_unstable();
            }
            let ranked = ranks
                .into_iter()
                .map(|rank| (listed[rank], rank))
                .chain(others.into_iter().zip(listed.len()..));
            let mut seen = FxHashSet::default();
            of_markers.push(
                ranked
                    .map(|(file, rank)| (originals[file], rank))
                    .filter(|(file, _)| seen.insert(*file))
                    .collect(),
            );
        }
        Self { paths, ids: numbers.into_keys().collect(), dumps, of_markers }
    }
}

/// For each dump, the first of which it is a copy, or itself. A dump can grow after it is copied.
fn originals(dumps: &[Result<Parsed, Warning>]) -> Vec<usize> {
    let mut firsts = FxHashMap::default();
    let original = |(number, dump): (usize, &Result<Parsed, Warning>)| {
        let Ok(Parsed { file, functions, .. }) = dump else { return number };
        let Some(function) = functions.first() else { return number };
        // A forked child's dump can begin with all of its parent's, and differs only by its name.
        let name = name_of(file.path()).to_owned();
        let start = (name, file.pid, function.time.0, function.start, function.name_at);
        let first: usize = *firsts.entry(start).or_insert(number);
        let is_copy = |other: &Parsed| {
            other.file.bytes.starts_with(&file.bytes) || file.bytes.starts_with(&other.file.bytes)
        };
        if first != number && dumps[first].as_ref().is_ok_and(is_copy) { first } else { number }
    };
    dumps.iter().enumerate().map(original).collect()
}
