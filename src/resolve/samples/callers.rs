//! Remembers the last call chain. Most samples share its outer frames, which need no second look.

use crate::model::ImageId;
use crate::resolve::naming::Period;

#[derive(Default)]
pub struct Callers {
    image: Option<ImageId>,
    chain: Vec<[u8; 8]>,
    /// When all that was found of its addresses holds.
    period: Period,
}

impl Callers {
    /// Takes the next chain, and returns its inner part that is not settled yet.
    #[inline]
    pub fn advance<'chain>(
        &mut self,
        image: ImageId,
        now: u64,
        chain: &'chain [[u8; 8]],
    ) -> &'chain [[u8; 8]] {
        let mut shared = 0;
        if self.image.replace(image) == Some(image) && self.period.contains(now) {
            let outermost_first = self.chain.iter().rev().zip(chain.iter().rev());
            shared = outermost_first.take_while(|(old, new)| old == new).count();
        }
        if shared == 0 {
            self.period = Period::ALWAYS;
        }
        self.chain.clear();
        self.chain.extend_from_slice(chain);
        &chain[..chain.len() - shared]
    }

    /// Must be told when the finding for each address in that inner part holds.
    #[inline]
    pub fn settle(&mut self, period: Period) {
        self.period.after = self.period.after.max(period.after);
        self.period.before = self.period.before.min(period.before);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outer_frames_are_skipped_only_in_the_same_image_and_while_their_findings_hold() {
        let [a, b, c] = [1, 2, 3].map(|byte| [byte; 8]);
        let unsettled = |image: usize, now| {
            let mut callers = Callers::default();
            callers.advance(0.into(), 15, &[a, c]);
            callers.settle(Period { after: 10, before: 20 });
            callers.settle(Period::ALWAYS);
            callers.advance(image.into(), now, &[a, b, c]).len()
        };
        assert_eq!(unsettled(0, 19), 2);
        assert_eq!([unsettled(0, 10), unsettled(0, 20), unsettled(1, 15)], [3; 3]);
    }
}
