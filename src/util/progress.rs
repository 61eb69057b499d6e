//! How far a run has come.

use std::sync::Arc;
use std::time::{Duration, Instant};

/// Hears a phase's name, how much of it is done, and how much there is.
type Listener = dyn Fn(&'static str, u64, u64) + Send + Sync;

pub struct Progress {
    listener: Option<Arc<Listener>>,
    phase_began: Instant,
    /// The phases that have ended, and how long each took.
    pub phases: Vec<(&'static str, Duration)>,
}

impl Progress {
    pub fn new(listener: Option<Arc<Listener>>) -> Self {
        Self { listener, phase_began: Instant::now(), phases: Vec::new() }
    }

    pub fn tell(&self, phase: &'static str, done: u64, total: u64) {
        if let Some(listener) = &self.listener {
            listener(phase, done, total);
        }
    }

    pub fn end_phase(&mut self, phase: &'static str) {
        self.phases.push((phase, self.phase_began.elapsed()));
        self.phase_began = Instant::now();
    }
}
