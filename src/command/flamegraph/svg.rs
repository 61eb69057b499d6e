//! The picture, which inferno draws.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::tree::{Folding, Frame, Kind, NodeId, Run, Tree};

/// A frame with less than one in this many samples is under a pixel wide. A large program has
/// hundreds of thousands of those, which no browser could show.
const FINEST_SHARE: u64 = 2000;

const KINDS_LEGEND: &str = "Green is JIT code, blue is native code, and orange is the kernel";
const CHANGE_LEGEND: &str = "Red has more samples of its own than before, and blue has fewer";

pub fn write(
    tree: &Tree,
    root: NodeId,
    title: &str,
    has_base: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let fewest_samples = tree.total(root, Run::Main).div_ceil(FINEST_SHARE);
    let mut folded = Vec::new();
    tree.fold(root, &Folding { has_base, fewest_samples, suffix }, &mut folded)?;

    let mut palette = PaletteMap::default();
    palette.insert("", Color::new(210, 210, 210));
    for frame in tree.frames() {
        palette.insert(format!("{}{}", frame.name, suffix(frame.kind)), colour(frame));
    }
    let mut options = Options::default();
    options.title = title.to_owned();
    options.subtitle = Some(if has_base { CHANGE_LEGEND } else { KINDS_LEGEND }.to_owned());
    options.bgcolors = Some(BackgroundColor::Grey);
    if has_base {
        // Unchanged frames are all white, and would run together.
        options.stroke_color = StrokeColor::Color(Color::new(200, 200, 200));
    }
    options.palette_map = Some(&mut palette);
    options.text_truncate_direction = TextTruncateDirection::Right;
    flamegraph::from_lines(&mut options, String::from_utf8_lossy(&folded).lines(), out)
}

/// inferno hides these four. They keep equal names of different kinds apart, and keep it from
/// taking a number at the end of a name for a count.
fn suffix(kind: Kind) -> &'static str {
    match kind {
        Kind::Jit | Kind::UnnamedJit => "_[j]",
        Kind::Kernel => "_[k]",
        Kind::Native => "_[i]",
        Kind::Event | Kind::Thread => "_[w]",
    }
}

/// The shade depends on the name, so that neighbours differ and every picture agrees.
fn colour(Frame { name, kind }: &Frame) -> Color {
    let shade = blake3::hash(name.as_bytes()).as_bytes()[0] / 6;
    match kind {
        Kind::Jit | Kind::UnnamedJit => Color::new(90 + shade, 195 + shade, 90 + shade),
        Kind::Native => Color::new(125 + shade, 170 + shade, 240),
        Kind::Kernel => Color::new(245, 150 + shade, 50 + shade),
        Kind::Event | Kind::Thread => Color::new(210, 210, 210),
    }
}
