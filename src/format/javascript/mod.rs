//! The outline of a script: its functions and classes, with their names, extents and nesting.
//!
//! The text may be JavaScript or TypeScript, with or without JSX, and a module or not. The parser
//! is recursive and it backtracks, so a contrived text can take any amount of stack, memory and
//! time. It therefore runs in a child process, whose end costs only that text's outline.

mod parse;

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::os::{Budget, Confined, Job};

const LONGEST_TEXT: usize = 64 << 20;

/// A place in the text. Both numbers count from 0, and columns are in UTF-16 units. A byte order
/// mark counts as a column, so the caller removes one that the engine did not see.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(from = "(u32, u32)", into = "(u32, u32)")]
pub struct Point {
    pub line: u32,
    pub column: u32,
}

impl From<(u32, u32)> for Point {
    fn from((line, column): (u32, u32)) -> Self {
        Self { line, column }
    }
}

impl From<Point> for (u32, u32) {
    fn from(point: Point) -> Self {
        (point.line, point.column)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// A function, an arrow function or a method.
    Function,
    Getter,
    Setter,
    /// It has the name of its class.
    Constructor,
    /// It also stands for the constructor that a class gets if it has none.
    Class,
    /// An engine compiles all the fields of a class into one function.
    Field,
    /// A static field or block. Those of a class make one function too.
    StaticField,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub kind: Kind,
    /// Its own identifier, or else the variable or key that it is given to. Empty if neither.
    pub name: String,
    /// Where `name` is written.
    pub name_at: Option<Point>,
    /// The object that it is a property of, such as `Cart.prototype`, or the function that it is
    /// an argument of, such as `jobs.push()`. Empty if neither, and for the members of a class.
    pub owner: String,
    /// Its first token, which for a method is the first modifier or the key.
    pub start: Point,
    /// Where an engine says that it is: the bracket that opens its parameters, but the first token
    /// of an arrow function, a class or a field. The function for the fields of a class is at the
    /// first of them or at the class, by the engine's version.
    pub position: Point,
    /// Just past its last token.
    pub end: Point,
    /// The item that it lies in, as the index of an earlier one.
    pub parent: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Outline {
    /// In the order of their starts.
    pub items: Vec<Item>,
}

impl Outline {
    /// The index of the innermost item whose extent holds `point`.
    pub fn innermost(&self, point: Point) -> Option<usize> {
        let last_begun = self.items.partition_point(|item| item.start <= point).checked_sub(1)?;
        self.outwards_from(last_begun).find(|&index| point < self.items[index].end)
    }

    /// The index of the item that has this position.
    pub fn at(&self, position: Point) -> Option<usize> {
        self.innermost(position).filter(|&index| self.items[index].position == position)
    }

    /// `index`, and then those of the items around it.
    pub fn outwards_from(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&inner| Some(self.items[inner].parent? as usize))
    }
}

/// Why a text has no outline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoOutline {
    Syntax,
    TooLarge,
    TooComplex,
    NoProcess,
}

impl fmt::Display for NoOutline {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Syntax => "it is neither JavaScript nor TypeScript",
            Self::TooLarge => "it is larger than 64 MiB",
            Self::TooComplex => "it nests too deeply to be parsed",
            Self::NoProcess => "no process could be started to parse it",
        })
    }
}

/// Makes outlines, for any number of threads. Keep one for many texts: it starts a process only
/// when it has no idle one, and those end with it.
#[derive(Default)]
pub struct Outliner {
    idle: Mutex<Vec<Confined>>,
}

impl Outliner {
    pub fn outline(&self, text: &str) -> Result<Outline, NoOutline> {
        if text.len() > LONGEST_TEXT {
            return Err(NoOutline::TooLarge);
        }
        let idle = self.idle().pop();
        let mut parser = match idle {
            Some(parser) => parser,
            None => Confined::start(Job { work, budget }).or(Err(NoOutline::NoProcess))?,
        };
        let answer = parser.call(text.as_bytes()).or(Err(NoOutline::TooComplex))?;
        self.idle().push(parser);
        let items = serde_json::from_slice(&answer).or(Err(NoOutline::Syntax))?;
        Ok(Outline { items })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Confined>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The items as JSON, or nothing if the text does not parse.
fn work(text: &[u8]) -> Vec<u8> {
    let items = str::from_utf8(text).ok().and_then(parse::items);
    items.and_then(|items| serde_json::to_vec(&items).ok()).unwrap_or_default()
}

/// Far above what real scripts need, so that the answer does not depend on the machine.
fn budget(length: usize) -> Budget {
    let length = length as u64;
    Budget {
        memory_bytes: ((128 << 20) + 64 * length).min(2 << 30),
        cpu_time: Duration::from_secs(2) + Duration::from_micros(4 * length),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each item as `KIND OWNER/NAME`, if its position is at a `§` and all `§` are positions.
    fn outline_of(marked: &str) -> Vec<String> {
        let outline = Outliner::default().outline(&marked.replace('§', "")).unwrap();
        let mut marks = Vec::new();
        for (line, text) in marked.lines().enumerate() {
            for (at, _) in text.match_indices('§') {
                let column = text[..at].replace('§', "").encode_utf16().count();
                marks.push(Point { line: line as u32, column: column as u32 });
            }
        }
        assert_eq!(marks.len(), outline.items.len());
        let items = marks.iter().map(|&mark| &outline.items[outline.at(mark).unwrap()]);
        items.map(|item| format!("{:?} {}/{}", item.kind, item.owner, item.name)).collect()
    }

    #[test]
    fn functions_have_their_own_name_or_that_of_their_place() {
        let text = "'\u{1f600}é'; const a = §async (x) => x, b = function* g §(c = §y => y) {};\r\n\
            Cart.prototype.add = function §() {}; const o = { k: §() => 1, get 'p q'§() {} };\n\
            jobs.push(§n => n); return;";
        let expected = [
            "Function /a",
            "Function /g",
            "Function /c",
            "Function Cart.prototype/add",
            "Function o/k",
            "Getter o/p q",
            "Function jobs.push()/",
        ];
        assert_eq!(outline_of(text), expected);
    }

    #[test]
    fn classes_hold_their_members() {
        let text =
            "export default §class A { constructor §() {} §f = §() => 1; §static {} #m§() {} }";
        let expected = [
            "Class /A",
            "Constructor /A",
            "Field /f",
            "Function /f",
            "StaticField /",
            "Function /#m",
        ];
        assert_eq!(outline_of(text), expected);
        let outline = Outliner::default().outline(&text.replace('§', "")).unwrap();
        let parents: Vec<_> = outline.items.iter().map(|item| item.parent).collect();
        assert_eq!(parents, [None, Some(0), Some(0), Some(2), Some(0), Some(0)]);
        let innermost = |column| outline.innermost(Point { line: 0, column });
        assert_eq!([0, 25, 42, 200].map(innermost), [None, Some(1), Some(0), None]);
    }

    #[test]
    fn every_dialect_is_read() {
        for text in [
            "await 1; const f = §() => <p>it's</p>",
            "<!-- old\nvar f = function§() { with (a) {} }",
            "declare function g(): void; const f = (§<T>(x: T) => <T>x) as F",
            "const f = §(x: number) => <p>{x}</p>",
        ] {
            assert_eq!(outline_of(text), ["Function /f"]);
        }
    }

    #[test]
    fn a_contrived_text_costs_only_its_own_outline() {
        let outliner = Outliner::default();
        for text in ["[".repeat(1 << 20), "a".to_owned() + &"+a".repeat(1 << 21)] {
            assert_eq!(outliner.outline(&text).unwrap_err(), NoOutline::TooComplex);
        }
        let backtracking = "let a: A;".to_owned() + &"f<(a=".repeat(60);
        assert!(outliner.outline(&backtracking).is_err());
        assert_eq!(outliner.outline("def f(): pass").unwrap_err(), NoOutline::Syntax);
        assert_eq!(outliner.outline("function f() {}").unwrap().items.len(), 1);
    }
}
