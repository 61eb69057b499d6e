//! Restores the calls of a loop whose first iteration Maglev peeled off.
//!
//! Under Node 26 only that iteration has true positions. All of the loop proper has the position of
//! its keyword, so each call that it inlines takes the site of its copy in the first iteration.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::read::v8_log::{Call, Code, V8Log};

/// `root` is the compiled code.
pub fn restore_call_sites(calls: &mut [Call], root: &Code, log: &V8Log) {
    // By caller and callee, the sites that no copy has taken yet.
    let mut sites = FxHashMap::<_, VecDeque<u32>>::default();
    for at in 0..calls.len() {
        let Call { callee, site } = calls[at];
        let caller = site.call.map_or(Some(root), |parent| calls.get(parent as usize)?.callee);
        let (Some(caller), Some(callee), Some(offset)) = (caller, callee, site.offset) else {
            continue;
        };
        let earlier = sites.entry((site.call, callee.script, *callee.extent.start())).or_default();
        if earlier.is_empty() || !starts_loop(log, caller, offset) {
            earlier.push_back(offset);
            continue;
        }
        while let Some(first) = earlier.pop_front() {
            if first > offset {
                calls[at].site.offset = Some(first);
                break;
            }
        }
    }
}

fn starts_loop(log: &V8Log, function: &Code, offset: u32) -> bool {
    let text = log.decoded(function.script).map(|script| &script.text);
    let Some((_, rest)) = text.and_then(|text| text.split_at(text.point_at(offset)?)) else {
        return false;
    };
    let mut after_keyword =
        ["for", "while", "do"].iter().filter_map(|word| rest.strip_prefix(word));
    after_keyword.any(|rest| rest.starts_with([' ', '(', '{']))
}
