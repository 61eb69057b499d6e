//! Chooses the feature sections of the output.

use std::borrow::Cow;

use super::merge::Merge;
use crate::format::perf_data::feature;
use crate::format::perf_data::write::Features;

/// The input's sections, and stand-ins for lost ones that perf cannot do without.
/// `moved` gives the output offset of an aux trace record.
pub fn of_output<'data>(
    merge: &Merge<'_, 'data, '_>,
    moved: impl Fn(u64) -> u64,
) -> Features<'data> {
    let recording = merge.recording;
    let header = &recording.header;
    let endian = recording.header.endian;
    let mut features: Features = (header.features.iter())
        .map(|&(id, section)| match id {
            feature::AUXTRACE => (id, feature::moved_aux_index(section, endian, &moved).into()),
            _ => (id, Cow::Borrowed(section)),
        })
        .collect();
    if merge.drops_stack_copies()
        && let Some((_, section)) = features.iter_mut().find(|(id, _)| *id == feature::EVENT_DESC)
    {
        feature::drop_described_stack_copies(section.to_mut(), endian);
    }
    if recording.compression.is_some() {
        supply(&mut features, feature::COMPRESSED, feature::default_compression(endian));
    }
    if !recording.input.parts.is_empty() {
        supply(&mut features, feature::DIR_FORMAT, feature::directory_format(endian));
    }
    // A perf of the other byte order looks for the host name's bit to learn how the bitmap is
    // laid out. Without it, perf assumes that there is just one section, of build ids.
    if header.unfinished.is_some() {
        if features.iter().all(|section| section.0 == feature::BUILD_ID) {
            supply(&mut features, feature::BUILD_ID, Vec::new());
        } else {
            supply(&mut features, feature::HOSTNAME, feature::empty_text(endian));
        }
    }
    features
}

fn supply(features: &mut Features, id: u64, section: Vec<u8>) {
    if let Err(at) = features.binary_search_by_key(&id, |section| section.0) {
        features.insert(at, (id, section.into()));
    }
}
