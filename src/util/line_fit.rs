//! Finds the straight line that stays under a set of points and touches the most.

/// A time on a dump's clock, and one on the recording's that is not earlier.
pub type Point = (u64, u64);

#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub through: Point,
    pub rate: f64,
}

/// What is known of the rate beforehand.
#[derive(Clone, Copy)]
pub enum Rate {
    One,
    NearOne,
    /// A CPU counter. It was near zero at boot, as most of a recording's clocks were.
    Unknown {
        shares_zero: bool,
    },
}

pub struct Bounds {
    /// Points that may lie on the line.
    pub close: Vec<Point>,
    /// Points that are only known not to lie under it.
    pub loose: Vec<Point>,
    /// How far above the line a point still touches it.
    pub tolerance: u64,
    /// How long the dump is, on its own clock.
    pub span: u64,
}

fn difference(a: u64, b: u64) -> f64 {
    (i128::from(a) - i128::from(b)) as f64
}

fn slope(from: Point, to: Point) -> f64 {
    difference(to.1, from.1) / difference(to.0, from.0)
}

impl Bounds {
    /// `None` if the points cannot tell.
    pub fn line(mut self, rate: Rate) -> Option<Line> {
        self.close.sort_unstable();
        self.close.dedup_by_key(|point| point.0);
        let all = self.close.iter().chain(&self.loose);
        let through = *all.min_by_key(|&&(raw, time)| i128::from(time) - i128::from(raw))?;
        let same_rate = Line { through, rate: 1.0 };
        let touched = self.support(&same_rate);
        match (rate, self.best_edge()) {
            // Any two points lie on some line, so another rate needs more to speak for it.
            (Rate::NearOne, Some((support, edge))) if support >= touched + 2 => Some(edge),
            (Rate::Unknown { .. }, Some((support, edge))) if support > touched => Some(edge),
            (Rate::Unknown { shares_zero }, None) => {
                let lines = self
                    .close
                    .iter()
                    .map(|&through| Line { through, rate: slope((0, 0), through) });
                lines
                    .filter(|line| shares_zero && line.rate.is_finite())
                    .min_by(|a, b| a.rate.total_cmp(&b.rate))
            }
            _ => Some(same_rate),
        }
    }

    /// Points that are close together say nothing about the rate, so the dump is cut in stretches.
    fn stretch(&self) -> u64 {
        self.span / 32 + 1
    }

    /// In how many stretches a point touches `line`.
    fn support(&self, line: &Line) -> usize {
        let height = |point: &Point| {
            difference(point.1, line.through.1) - line.rate * difference(point.0, line.through.0)
        };
        let touching = self.close.iter().filter(|point| height(point) <= self.tolerance as f64);
        let mut stretches: Vec<u64> =
            touching.map(|point| (point.0 - self.close[0].0) / self.stretch()).collect();
        stretches.dedup();
        stretches.len()
    }

    /// The side of the points' lower hull with the most support.
    fn best_edge(&self) -> Option<(usize, Line)> {
        let mut hull: Vec<Point> = Vec::new();
        for &point in &self.close {
            while matches!(hull[..], [.., a, b] if slope(a, b) >= slope(b, point)) {
                hull.pop();
            }
            hull.push(point);
        }
        let edges = hull.windows(2).filter(|edge| edge[1].0 - edge[0].0 >= self.stretch());
        let lines = edges.map(|edge| Line { through: edge[0], rate: slope(edge[0], edge[1]) });
        let supported =
            lines.filter(|line| line.rate > 0.0).take(64).map(|line| (self.support(&line), line));
        supported.reduce(|best, next| if next.0 > best.0 { next } else { best })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn bounds(close: Vec<Point>, span: u64) -> Bounds {
        Bounds { close, loose: Vec::new(), tolerance: 2 * MS, span }
    }

    #[test]
    fn finds_a_counter_rate_despite_cold_functions() {
        let delays = [0, 400, 1, 90, 0, 700].map(|delay| delay * MS);
        let points = (0..)
            .zip(delays)
            .map(|(step, delay)| (step * 2500 * MS, 77 + step * 1000 * MS + delay));
        let line = bounds(points.collect(), 12_500 * MS).line(Rate::Unknown { shares_zero: false });
        assert!((line.unwrap().rate - 0.4).abs() < 1e-3, "{line:?}");
    }

    #[test]
    fn one_cold_function_does_not_bend_a_nanosecond_clock() {
        let points = vec![(0, 5 * MS), (1000 * MS, 1900 * MS)];
        let line = bounds(points, 1000 * MS).line(Rate::NearOne).unwrap();
        assert_eq!((line.through, line.rate), ((0, 5 * MS), 1.0));
    }

    #[test]
    fn one_point_gives_a_counter_rate_only_if_both_clocks_began_at_boot() {
        let line = |shares_zero| {
            bounds(vec![(3000 * MS, 1000 * MS)], MS).line(Rate::Unknown { shares_zero })
        };
        assert!((line(true).unwrap().rate - 1.0 / 3.0).abs() < 1e-9);
        assert!(line(false).is_none());
    }
}
