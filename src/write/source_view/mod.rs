//! `--by-function`: the profile as the source code has it, rather than as it was compiled.
//!
//! Every perf gives a sample's time to the symbol at its address, and most readers show no inlined
//! frames. So the sampled source functions are linked into one [`image`], with a symbol each, and
//! the addresses in samples are [rewritten](rewrite) to lie in it. An address in inlined code
//! becomes one frame for each function that it was inlined into.
//!
//! The samples are read twice: first for the [`sites`] that need a place in the image, and then as
//! they are written. Memory grows with the number of sites, which the code bounds.

mod addresses;
mod compilation;
mod excerpt;
mod image;
mod layout;
mod rewrite;
mod sites;

use self::addresses::Addresses;
pub use self::rewrite::SampleRewriter;
use self::sites::{FirstSample, Survey};
use crate::api::{Code, Error, ErrorKind, Options, Result, Warning};
use crate::os::ProtectedPaths;
use crate::read::recording::Recording;
use crate::resolve::calls::Calls;
use crate::resolve::naming::Resolver;
use crate::resolve::stacks::{Stacks, are_converted};
use crate::resolve::symbols::Symbols;
use crate::util::{counted, limits};
use crate::write::elf_files::{StoredImage, store_image};

pub struct SourceView {
    /// `None` if no sample shows JIT code.
    image: Option<(Addresses, StoredImage)>,
    /// The sampled compilations whose code there was no room for.
    left_without_code: u64,
    /// In file order.
    first_samples: Vec<FirstSample>,
}

impl SourceView {
    /// Links the image and stores it.
    pub fn write(
        recording: &Recording,
        resolver: &Resolver,
        stacks: Option<&Stacks>,
        symbols: &Symbols,
        calls: &Calls,
        options: &Options,
        protected: &ProtectedPaths,
    ) -> Result<Self> {
        let Survey { sites, first_samples } = Survey::new(recording, resolver, stacks)?;
        let Some((image, addresses)) = layout::link(&sites, symbols, calls) else {
            return Ok(Self { image: None, left_without_code: 0, first_samples });
        };
        let members = image.members();
        let built = image.build(&members);
        let stored = store_image(built, &image.jit_files, symbols, recording, options, protected)?;
        let left_without_code = image.left_without_code;
        drop(members);
        // It has many small parts, and the recording that comes next takes only one core.
        rayon::spawn(move || drop(image));
        Ok(Self { image: Some((addresses, stored)), left_without_code, first_samples })
    }

    pub fn has_image(&self) -> bool {
        self.image.is_some()
    }

    pub fn warning(&self) -> Option<Warning> {
        if self.left_without_code == 0 {
            return None;
        }
        let cause = format!(
            "perf annotate shows no instructions for {}, as --by-function holds at most {} MiB of code",
            counted(self.left_without_code, "sampled compilation"),
            limits::IMAGE_CODE_BYTES >> 20
        );
        Some(Warning::new(Code::OVER_LIMIT, &cause, "inject without the flag to see them"))
    }
}

/// Refuses a recording whose samples cannot be given other addresses without making them false.
pub fn check_rewritable(recording: &Recording, options: &Options) -> Result<()> {
    let events = &recording.events;
    let (holds, instead) = if recording.has_aux_trace {
        ("aux trace, which is decoded by the addresses at which the code ran", "record without it")
    } else if events.have_branch_stacks() {
        ("branch stacks, which follow the code as it was compiled", "record with -g and no LBR")
    } else if events.have_stack_copies() && !are_converted(recording, options) {
        (
            "DWARF stacks, which jitinject unwinds only on x86-64 and aarch64 and before any other injection",
            "use the original recording or one made with -g",
        )
    } else if !events.are_known {
        ("samples with fields that are newer than jitinject", "record without them")
    } else {
        return Ok(());
    };
    let cause = format!("cannot be shown by function, as it has {holds}");
    let advice = format!("leave out --by-function, or {instead}");
    Err(Error::new(ErrorKind::WrongFormat, &recording.input.path, &cause, &advice))
}
