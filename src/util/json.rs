//! Writes every JSON document: under one version, and harmless on a terminal.

use std::io;
use std::io::Write;

use serde::Serialize;

const VERSION: u32 = 1;

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

pub fn write(out: &mut dyn Write, body: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(Escaping(&mut *out), &Versioned { version: VERSION, body })?;
    writeln!(out)
}

/// JSON allows DEL and the C1 controls unescaped, but a terminal would obey them.
struct Escaping<'out>(&'out mut dyn Write);

impl Write for Escaping<'_> {
    /// The serializer never writes part of a character.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = str::from_utf8(bytes).map_err(io::Error::other)?;
        while let Some((at, control)) =
            rest.char_indices().find(|(_, character)| ('\x7f'..='\u{9f}').contains(character))
        {
            write!(self.0, "{}\\u{:04x}", &rest[..at], control as u32)?;
            rest = &rest[at + control.len_utf8()..];
        }
        self.0.write_all(rest.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
