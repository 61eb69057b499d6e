//! What stays of a function's name from one run to the next.

/// The source function that some code was compiled from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// Short, and without anything that varies between compilations.
    pub name: String,
    pub scope: Scope,
    pub instance: Instance,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    None,
    /// A path or a URL.
    File(String),
    Method {
        /// Their types, without namespaces.
        parameters: String,
        /// All that the runtime tells besides the name, which is shown only if it has to be.
        signature: String,
    },
}

/// Which of the functions with one name in one scope it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Instance {
    Only,
    At {
        line: u32,
        column: u32,
    },
    /// Its name says so little that it always needs its position. A column of 0 is not known.
    Anonymous {
        line: u32,
        column: u32,
    },
    /// The one whose text has this hash.
    Hashed(String),
    /// The compiler gave it this number, which an edit elsewhere changes.
    Numbered(u64),
    /// A function of some WebAssembly module. Nothing tells of which.
    InModule {
        index: u32,
        is_optimised: bool,
    },
    /// It was made at run time, and has this number in its own process only.
    Generated {
        number: u64,
        /// Whether all that it does is to call another function.
        only_forwards: bool,
    },
    /// The runtime compiles a function once, so each load in a process is another function.
    EachLoad,
    /// Only its line table tells where it is. Without one, each load is another function.
    AtFirstRow,
}

pub const ANONYMOUS: &str = "<anonymous>";
/// The code of a script that lies outside all its functions.
pub const TOP_LEVEL: &str = "<module>";

impl Identity {
    pub fn plain(name: impl Into<String>) -> Self {
        Self { name: name.into(), scope: Scope::None, instance: Instance::Only }
    }

    /// A function that starts at a line and column of a file.
    pub fn at(name: &str, file: &str, line: u32, column: u32) -> Self {
        if name.is_empty() || name == ANONYMOUS {
            return Self::in_file(name, file, Instance::Anonymous { line, column });
        }
        Self::in_file(name, file, Instance::At { line, column })
    }

    pub fn in_file(name: &str, file: &str, instance: Instance) -> Self {
        let name = if name.is_empty() { ANONYMOUS } else { name };
        Self { name: name.to_owned(), scope: Scope::File(file.to_owned()), instance }
    }

    /// A function of JavaScript. The code outside all functions counts as one at the very start.
    pub fn in_script(name: &str, script: &str, line: u32, column: u32) -> Self {
        if name.is_empty() && line == 1 && column == 1 {
            return Self::in_file(TOP_LEVEL, script, Instance::Only);
        }
        Self::at(name, script, line, column)
    }
}

/// `text` without the `:NUMBER` that it ends in, and the number.
pub fn split_line(text: &str) -> Option<(&str, u32)> {
    let (rest, number) = text.rsplit_once(':')?;
    Some((rest, number.parse().ok()?))
}

/// `text` without the digits that it ends in, and their number.
pub fn split_digits(text: &str) -> Option<(&str, u64)> {
    let stem = text.trim_end_matches(|character: char| character.is_ascii_digit());
    Some((stem, text[stem.len()..].parse().ok()?))
}

/// `text` with each dotted name in it, such as `java.util.List`, cut down to its last part.
pub fn without_namespaces(text: &str) -> String {
    let is_in_name = |character: char| character.is_alphanumeric() || "._$`".contains(character);
    let words = text.split_inclusive(|character| !is_in_name(character));
    words.map(|word| word.rsplit_once('.').map_or(word, |(_, last)| last)).collect()
}
