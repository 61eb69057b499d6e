//! One thread's share of the writing.

use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;

use super::places::{self, FLAG};
use super::{BuildId, Job};
use crate::code::FunctionId;
use crate::elf::{Image, Member, Window};
use crate::error::{Error, Result};
use crate::host::{Access, Folder, Mapped, Staged};
use crate::plan::PlannedFile;

pub struct Worker<'a> {
    job: &'a Job<'a>,
    /// The folder that was last written to, and its number.
    folder: Option<(usize, Folder)>,
    /// Whether the last name was taken. Only then is it worth looking for an identical file.
    expects_old_file: bool,
    name: Vec<u8>,
}

impl<'a> Worker<'a> {
    pub fn new(job: &'a Job<'a>) -> Self {
        Self { job, folder: None, expects_old_file: false, name: Vec::new() }
    }

    pub fn write(&mut self, file: &PlannedFile, build_id: &mut BuildId) -> Result<Option<Window>> {
        let Job { plan, sources, places, .. } = self.job;
        let ids = plan.members(file);
        let source_index = sources.functions[ids[0] as usize].source;
        let (source, place) = (&sources.sources[source_index as usize], places.of(source_index));
        let members: Vec<Member> = ids.iter().map(|id| self.member(*id)).collect();
        let image = Image::build(source.listing.target, file.layout, &members)
            .map_err(|error| Error::writing(&place.path, &error, FLAG))?;
        *build_id = image.build_id;

        self.name.clear();
        places::push_name(&mut self.name, source.pid, file, build_id);
        let name = OsStr::from_bytes(&self.name);
        place.refuse_if_kept(name)?;
        let folder = match self.folder.take() {
            Some((number, folder)) if number == place.number => folder,
            _ => Folder::open(&place.path).map_err(|e| Error::writing(&place.path, &e, FLAG))?,
        };
        let access = source.listing.file.access();
        let is_there = self.expects_old_file
            && image.as_bytes().is_some_and(|bytes| folder.holds(name, bytes, access));
        if !is_there {
            let failed = |error| Error::writing(&place.path.join(name), &error, FLAG);
            let staged = stage(&image, &folder, access).map_err(failed)?;
            self.check_sources(ids)?;
            self.expects_old_file = staged.publish(&folder, name).map_err(failed)?;
        }
        self.folder = Some((place.number, folder));
        if let Some(cache) = &self.job.cache {
            cache.enter(&place.path.join(name), build_id, access)?;
        }
        Ok(image.window)
    }

    /// A source that was cut reads as zeros, and an older output may map the name being replaced.
    fn check_sources(&self, ids: &[FunctionId]) -> Result<()> {
        let sources = self.job.sources;
        let function = |id: FunctionId| &sources.functions[id as usize];
        ids.chunk_by(|a, b| function(*a).source == function(*b).source)
            .map(|run| &sources.listing(function(run[0])).file)
            .filter(|file| !file.is_intact())
            .try_for_each(Mapped::check_unchanged)
    }

    fn member(&self, id: FunctionId) -> Member<'a> {
        let function = &self.job.sources.functions[id as usize];
        let listing = self.job.sources.listing(function);
        Member {
            offset: self.job.plan.slot(id).map_or(0, |slot| slot.offset.into()),
            address: function.start,
            size: function.size,
            name: listing.name(function),
            code: listing.code(function),
            is_thumb: function.is_thumb,
            lines: listing.lines(function),
            frames: listing.frames(function),
        }
    }
}

fn stage(image: &Image, folder: &Folder, access: Access) -> io::Result<Staged> {
    let mut staged = folder.stage(access)?;
    if let Some(bytes) = image.as_bytes() {
        staged.file.write_all(bytes)?;
    } else {
        let mut out = BufWriter::with_capacity(256 << 10, &mut staged.file);
        image.write_to(&mut out)?;
        out.flush()?;
    }
    Ok(staged)
}
