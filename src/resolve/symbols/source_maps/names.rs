//! The original name of a function, which is that of its own identifier.
//!
//! The segment at a function's start is no guide: it often has the name of a parameter.

use super::decode::{Map, Point};
use super::script::{Script, is_in_word, is_space};

/// How much text before a function is looked at. A class's name can be far from its constructor.
const LONGEST_SEARCH: usize = 1 << 14;

/// `name` is V8's, such as `a`, `get a` or `a.b`, and `start` is where its parameters are.
pub fn original(name: &str, start: Point, map: &Map, script: Option<&Script>) -> Option<String> {
    let accessor = ["get ", "set "].into_iter().find(|it| name.starts_with(it)).unwrap_or("");
    let mut parts: Vec<_> = name[accessor.len()..].split('.').collect();
    let points = match script {
        Some(script) => identifiers(&parts, start, script)?,
        // Without the text, only `function a(` and `a(` are certain.
        None => {
            let length = parts.last()?.encode_utf16().count() as u32;
            let point = Point { column: start.column.checked_sub(length)?, ..start };
            let (_, next) = map.around(point);
            let is_alone = length > 0 && next.is_none_or(|next| next.generated >= start);
            Vec::from_iter(is_alone.then_some(point))
        }
    };
    for (part, point) in parts.iter_mut().rev().zip(points) {
        *part = map.name_at(point).unwrap_or(part);
    }
    Some(format!("{accessor}{}", parts.join("."))).filter(|original| original != name)
}

/// Where the `parts` of a name stand in the text, from the last part back, as far as they do.
fn identifiers(parts: &[&str], start: Point, script: &Script) -> Option<Vec<Point>> {
    let (before, rest) = script.split_at(start)?;
    let (last, owners) = parts.split_last().filter(|(last, _)| !last.is_empty())?;
    let text = Backwards { text: before, floor: before.len().saturating_sub(LONGEST_SEARCH) };
    // A class without a constructor starts at its keyword.
    let class = rest.iter().copied().take(5).eq("class".encode_utf16());
    let class_name = || {
        let end = script.split_at(Point {
            column: start.column.checked_add(6 + last.len() as u32)?,
            ..start
        })?;
        Backwards { text: end.0, ..text }.skip(last)
    };
    let mut found = class.then(class_name).flatten().or_else(|| text.own_name(last))?;
    let mut points = vec![script.end_of(found.text)];
    for owner in owners.iter().rev() {
        let Some(dot) = found.skip(".") else { break };
        let dot = dot.skip("prototype").and_then(|it| it.skip(".")).unwrap_or(dot);
        let Some(next) = dot.skip(owner) else { break };
        found = next;
        points.push(script.end_of(found.text));
    }
    Some(points)
}

/// Reads a script from some point towards its start.
#[derive(Clone, Copy)]
struct Backwards<'script> {
    text: &'script [u16],
    /// The length below which the text is not read.
    floor: usize,
}

impl Backwards<'_> {
    /// What precedes `token`, if the text ends in the whole of that and any spaces.
    fn skip(self, token: &str) -> Option<Self> {
        let readable = self.text.get(self.floor..)?;
        let spaces = readable.iter().rev().take(64).take_while(|&&unit| is_space(unit)).count();
        let end = self.text.len() - spaces;
        let (text, found) =
            self.text[..end].split_at(end.checked_sub(token.encode_utf16().count())?);
        let has_word = |unit: Option<&u16>| unit.is_some_and(|&unit| is_in_word(unit));
        let is_whole = !(has_word(text.last()) && has_word(found.first()));
        (is_whole && token.encode_utf16().eq(found.iter().copied()))
            .then_some(Self { text, ..self })
    }

    fn skip_any(self, token: &str) -> Self {
        self.skip(token).unwrap_or(self)
    }

    /// What precedes `name`, where that names the function whose parameters follow the text.
    fn own_name(self, name: &str) -> Option<Self> {
        let assigned = || {
            let value = self.skip_any("*").skip_any("function").skip_any("async");
            value.skip("=").or_else(|| value.skip(":"))?.skip(name)
        };
        let of_class = || self.skip("constructor")?.class_name(name);
        self.skip(name).or_else(assigned).or_else(of_class)
    }

    /// The same for the nearest `class NAME` or `NAME = class`.
    fn class_name(self, name: &str) -> Option<Self> {
        let ends_word =
            |&end: &usize| !is_in_word(self.text[end]) && is_in_word(self.text[end - 1]);
        (self.floor + 1..self.text.len()).rev().filter(ends_word).find_map(|end| {
            let here = Self { text: &self.text[..end], ..self };
            let declared = here.skip(name).filter(|it| it.skip("class").is_some());
            declared.or_else(|| here.skip("class")?.skip("=")?.skip(name))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The identifiers found for the function that starts at the `|`, in upper case.
    fn marked(name: &str, text: &str) -> String {
        let start = Point { line: 0, column: text.find('|').unwrap() as u32 };
        let mut text = text.replace('|', "");
        let parts: Vec<_> = name.split('.').collect();
        let points = identifiers(&parts, start, &Script::new(text.as_bytes()));
        for point in points.unwrap_or_default() {
            text[point.column as usize..][..1].make_ascii_uppercase();
        }
        text
    }

    #[test]
    fn finds_a_functions_own_identifier() {
        assert_eq!(marked("a", "a();function a|(a){}"), "a();function A(a){}");
        assert_eq!(marked("a", "a = async function* |(a){}"), "A = async function* (a){}");
        assert_eq!(marked("a", "var b,a=|a=>a"), "var b,A=a=>a");
        assert_eq!(marked("a", "x={a:|()=>a}"), "x={A:()=>a}");
        assert_eq!(marked("g.r", "g.prototype.r=function|(){}"), "G.prototype.R=function(){}");
        assert_eq!(
            marked("a", "class a extends b{a;constructor|(){}}"),
            "class A extends b{a;constructor(){}}"
        );
        assert_eq!(marked("a", "var a=class{constructor|(){}}"), "var A=class{constructor(){}}");
        assert_eq!(marked("a", "|class a{}"), "class A{}");
        assert_eq!(marked("a", "a=|class{}"), "A=class{}");
    }

    #[test]
    fn takes_no_other_for_it() {
        assert_eq!(marked("a", "function ba|(a){}"), "function ba(a){}");
        assert_eq!(marked("a", "a=f(|a=>a)"), "a=f(a=>a)");
        assert_eq!(marked("", "a=|a=>a"), "a=a=>a");
    }
}
