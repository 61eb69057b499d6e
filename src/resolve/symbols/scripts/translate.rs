//! Turns V8's functions and positions into those of the source files.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::os::unix::ffi::OsStrExt;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::examine::Relation;
use super::ran::{Shift, point_of};
use super::translation::{Origin, Translator, original_function};
use super::{Script, Scripts};
use crate::format::javascript::{Outline, Point};
use crate::model::CallSite;
use crate::resolve::symbols::positions::{Callee, Positions, SourceFunction, TextId};

/// What becomes of the positions in one script.
#[derive(Clone, Copy)]
struct Rule<'a> {
    translator: Option<Translator<'a>>,
    /// For what no map covers: the file, if V8 has another name for it, and its lines.
    file: Option<&'a [u8]>,
    lines: Lines,
}

#[derive(Clone, Copy, PartialEq)]
enum Lines {
    AsTheyAre,
    Shifted(Shift),
    False,
}

type Files<'a> = IndexSet<Cow<'a, [u8]>, FxBuildHasher>;

impl<'run> Scripts<'run> {
    pub(super) fn script_of(&self, function: &SourceFunction) -> Option<(u32, &Script<'run>)> {
        let number = self.index.number(&function.file, function.text)?;
        Some((number, &self.all[number as usize]))
    }

    /// The number of the script that each of the files is. `own` is the compiled function.
    pub fn numbers(&self, own: &SourceFunction, positions: &Positions) -> Vec<Option<u32>> {
        let mut texts = vec![TextId::ByName; positions.files.len()];
        if positions.files.first() == Some(&own.file) {
            texts[0] = own.text;
        }
        for node in &positions.inlined {
            if let (Callee::Source(function), Some(file)) = (&node.callee, node.file) {
                texts[file as usize] = function.text;
            }
        }
        positions
            .files
            .iter()
            .zip(texts)
            .map(|(file, text)| self.index.number(file, text))
            .collect()
    }

    /// `None` if nothing changes.
    fn rule<'a>(&'a self, script: &'a Script) -> Option<Rule<'a>> {
        let examined = self.examined(script);
        let lines = match examined.relation {
            Relation::Differs => Lines::False,
            Relation::Same if examined.shift.lines != 0 => Lines::Shifted(examined.shift),
            _ => Lines::AsTheyAre,
        };
        let translator = self.translator(script);
        if translator.is_none() && lines == Lines::AsTheyAre {
            return None;
        }
        let path = examined.file.as_ref().map(|file| &file.path);
        let file =
            path.filter(|&path| *path != script.ran.path).map(|it| it.as_os_str().as_bytes());
        Some(Rule { translator, file, lines })
    }

    /// The function as its source file has it, if that is known and V8 says otherwise.
    pub fn function<'a>(&'a self, function: &SourceFunction<'a>) -> Option<SourceFunction<'a>> {
        let (number, script) = self.script_of(function)?;
        let rule = self.rule(script)?;
        let start = point_of(function.line, function.column?)?;
        let mut result = function.clone();
        let point;
        if let Some((translator, origin)) =
            rule.translator.and_then(|it| Some((it, it.origin_of_start(start)?)))
        {
            if let Ok(name) = str::from_utf8(&function.name)
                && !name.is_empty()
                && let Some(original) = translator.name(name, start, self.outlined_text(script))
            {
                result.name = original.into_bytes().into();
            }
            point = origin.point;
            result.file = origin.file.into();
            result.text = TextId::Original { script: number, source: Some(origin.source as u32) };
        } else if let Lines::Shifted(shift) = rule.lines {
            point = shift.undo(start).unwrap_or_default();
            result.text = TextId::Original { script: number, source: None };
        } else {
            return None;
        }
        Some(SourceFunction {
            line: point.line.saturating_add(1),
            column: Some(point.column.saturating_add(1)),
            ..result
        })
    }

    /// The outline of the text that a function's position is in, and the index of its item.
    pub fn outlined(&self, function: &SourceFunction) -> Option<(&Outline, Option<usize>)> {
        let start = point_of(function.line, function.column?)?;
        let (script, start) = match function.text {
            TextId::Original { script, source: Some(source) } => {
                let outline =
                    self.translator(&self.all[script as usize])?.outline(source as usize)?;
                return Some((outline, original_function(outline, start, &function.name)));
            }
            TextId::Original { script, source: None } => (&self.all[script as usize], Some(start)),
            _ => {
                let (_, script) = self.script_of(function)?;
                (script, self.examined(script).shift.undo(start))
            }
        };
        let (_, outline) = self.outlined_text(script)?;
        Some((outline, start.and_then(|start| outline.at(start))))
    }

    /// `own` is the compiled function, as V8 has it.
    pub fn translate<'a>(
        &'a self,
        own: &SourceFunction,
        mut positions: Positions<'a>,
    ) -> Positions<'a> {
        let numbers = self.numbers(own, &positions).into_iter();
        let rules: Vec<_> = numbers.map(|number| self.rule(&self.all[number? as usize])).collect();
        if rules.iter().all(Option::is_none) {
            return positions;
        }
        let mut places = Places { rules, generated: positions.files, files: Files::default() };
        for span in &mut positions.spans {
            let row = &mut span.row;
            let site = CallSite { file: row.file, line: row.line, column: row.column };
            CallSite { file: row.file, line: row.line, column: row.column } =
                places.translate(site, span.is_first_line);
        }
        for node in &mut positions.inlined {
            node.call = places.translate(node.call, false);
            if let Callee::Source(function) = &mut node.callee
                && let Some(original) = self.function(function)
            {
                node.file = Some(places.number(original.file.clone()));
                *function = original;
            } else {
                node.file = places
                    .translate(CallSite { file: node.file, ..CallSite::default() }, false)
                    .file;
            }
        }
        positions.files = places.files.into_iter().collect();
        positions.merge_alike()
    }
}

/// The files of one function, before and after.
struct Places<'a> {
    generated: Vec<Cow<'a, [u8]>>,
    rules: Vec<Option<Rule<'a>>>,
    files: Files<'a>,
}

impl<'a> Places<'a> {
    fn number(&mut self, file: Cow<'a, [u8]>) -> u32 {
        self.files.insert_full(file).0 as u32
    }

    fn translate(&mut self, site: CallSite, is_start: bool) -> CallSite {
        let Some(index) = site.file else { return site };
        let generated = self.generated[index as usize].clone();
        let Some(rule) = self.rules[index as usize] else {
            return CallSite { file: Some(self.number(generated)), ..site };
        };
        let point = site
            .line
            .zip(site.column)
            .and_then(|(line, column)| point_of(line.get(), column.get()));
        if let Some(origin) = point.and_then(|point| rule.origin(point, is_start)) {
            return site_at(self.number(origin.file.into()), Some(origin.point));
        }
        let file = self.number(rule.file.map_or(generated, Cow::Borrowed));
        match rule.lines {
            Lines::AsTheyAre => CallSite { file: Some(file), ..site },
            Lines::Shifted(shift) => site_at(file, point.and_then(|point| shift.undo(point))),
            Lines::False => site_at(file, None),
        }
    }
}

impl<'a> Rule<'a> {
    fn origin(&self, point: Point, is_start: bool) -> Option<Origin<'a>> {
        if is_start {
            self.translator?.origin_of_start(point)
        } else {
            self.translator?.origin(point)
        }
    }
}

fn site_at(file: u32, point: Option<Point>) -> CallSite {
    CallSite {
        file: Some(file),
        line: point.and_then(|point| NonZeroU32::new(point.line.wrapping_add(1))),
        column: point.and_then(|point| NonZeroU32::new(point.column.wrapping_add(1))),
    }
}
