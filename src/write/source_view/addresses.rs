//! The addresses in the image that stand for each site.
//!
//! Every frame of every sample is looked up here, and a large run's tables lie in no cache. So they
//! are small, and keep what one lookup needs together.

use std::ops::Range;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::image::{Frame, FrameId, Image};
use super::sites::Site;
use crate::model::FunctionId;
use crate::os::prefetch;

/// The innermost frame of each site.
#[derive(Default)]
pub struct Innermost {
    /// By load, and by whether the sites were sampled.
    ranges: FxHashMap<(FunctionId, bool), Range<usize>>,
    /// Within a range, by rising offset.
    frames: Vec<(u32, FrameId)>,
}

impl Innermost {
    /// Takes all the sites of one load, in their order, and the frame of each.
    pub fn add(&mut self, sites: &[Site], frames: &[FrameId]) {
        for is_sampled in [false, true] {
            let start = self.frames.len();
            let alike = sites.iter().zip(frames).filter(|(site, _)| site.is_sampled == is_sampled);
            self.frames.extend(alike.map(|(site, &frame)| (site.offset, frame)));
            self.ranges.insert((sites[0].load, is_sampled), start..self.frames.len());
        }
    }

    fn get(&self, site: Site) -> Option<FrameId> {
        let frames = &self.frames[self.ranges.get(&(site.load, site.is_sampled))?.clone()];
        let index = frames.binary_search_by_key(&site.offset, |&(offset, _)| offset).ok()?;
        Some(frames[index].1)
    }
}

struct PlacedFrame {
    address: u64,
    caller: Option<FrameId>,
}

pub struct Addresses {
    innermost: Innermost,
    frames: IndexVec<FrameId, PlacedFrame>,
    /// The offset at which the image's code ends.
    pub end: u64,
}

impl Addresses {
    /// The functions of `image` are placed.
    pub fn new(image: &Image, frames: IndexVec<FrameId, Frame>, innermost: Innermost) -> Self {
        let place =
            |frame: Frame| PlacedFrame { address: image.address_of(&frame), caller: frame.caller };
        Self { innermost, frames: frames.into_iter().map(place).collect(), end: image.end() }
    }

    pub fn innermost_frame(&self, site: Site) -> Option<FrameId> {
        let id = self.innermost.get(site)?;
        prefetch(&self.frames.raw, id.index(), 1);
        Some(id)
    }

    /// Those of a frame, and then of the frames that it was inlined into.
    pub fn outwards_from(&self, id: FrameId) -> impl Iterator<Item = u64> {
        let first = Some(&self.frames[id]);
        let frames = std::iter::successors(first, |frame| Some(&self.frames[frame.caller?]));
        frames.map(|frame| frame.address)
    }
}
