//! A progress bar that appears only once a run has proved long.

use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::util::Progress;

const DELAY: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);

/// A phase, how much of it is done, and how much there is.
type State = (&'static str, u64, u64);

/// Runs `work`, and has the bar cleared before it returns.
pub fn with_bar<T>(is_wanted: bool, work: impl FnOnce(&mut Progress) -> T) -> T {
    if !is_wanted {
        return work(&mut Progress::new(None));
    }
    let state = Arc::new(Mutex::new(("read", 0, 0)));
    let told = Arc::clone(&state);
    let listener = move |phase, done, total| {
        // A worker never waits for the bar: the next report will do as well.
        if let Ok(mut state) = told.try_lock() {
            *state = (phase, done, total);
        }
    };
    thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        let outlasts = move |time| finished.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        // Without a thread to spare, the run merely has no bar.
        let _ = thread::Builder::new().spawn_scoped(scope, || draw(&state, outlasts));
        work(&mut Progress::new(Some(Arc::new(listener))))
    })
}

fn draw(state: &Mutex<State>, outlasts: impl Fn(Duration) -> bool) {
    if !outlasts(DELAY) {
        return;
    }
    let style = ProgressStyle::with_template("{msg:16} [{bar:30}] {percent:>3}%");
    let bar = ProgressBar::new(1)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "));
    loop {
        let (phase, done, total) = *state.lock().unwrap_or_else(PoisonError::into_inner);
        bar.set_message(phase);
        bar.update(|bar| {
            bar.set_len(total.max(1));
            bar.set_pos(done);
        });
        if !outlasts(REDRAW) {
            return bar.finish_and_clear();
        }
    }
}
