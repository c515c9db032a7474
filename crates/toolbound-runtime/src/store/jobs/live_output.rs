//! The output so far of a call that is, or may become, a job.
//!
//! It is kept twice. The window has the start and the end, as a result shows them. The latest text is
//! also kept whole, for callers who read on from an offset, or who wait for a pattern in it. Each of
//! those who wait has a [`Watch`], which is tried on new text before any text is dropped. So not even
//! a flood can carry a match past it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use limits_core::{Limits, Rendered, Window};
use regex::Regex;

use crate::support::sync::{Event, lock};

/// Clones share it.
#[derive(Clone)]
pub(crate) struct LiveOutput(Arc<Mutex<State>>);

struct State {
    window: Window,
    max_output: usize,
    /// The end of the output, in `capacity` bytes at most.
    latest: String,
    capacity: usize,
    /// Bytes of output before `latest`.
    dropped_bytes: u64,
    /// How far back from new text a match may begin, in bytes.
    longest_match: usize,
    watches: Vec<Weak<Watch>>,
    has_ended: bool,
}

/// One caller's wait for news of a job. Dropping it ends the search.
#[derive(Default)]
pub(crate) struct Watch {
    pub(crate) news: Event,
    /// What to look for, and the byte of the whole output from which.
    search: Option<(Regex, u64)>,
    has_matched: AtomicBool,
}

impl Watch {
    pub(crate) fn has_matched(&self) -> bool {
        self.has_matched.load(Ordering::Relaxed)
    }
}

/// The output from some offset to its end so far.
pub(crate) struct Rest<'a> {
    /// Characters before `text`. It is past the offset that was asked for if that text is gone.
    pub(crate) offset: u64,
    pub(crate) text: &'a str,
    /// The `max_output` of the job's call.
    pub(crate) max_output: usize,
}

impl LiveOutput {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self(Arc::new(Mutex::new(State {
            window: Window::new(limits.max_output()),
            max_output: limits.max_output(),
            latest: String::new(),
            capacity: limits.max_live_output(),
            dropped_bytes: 0,
            longest_match: limits.max_search_match(),
            watches: Vec::new(),
            has_ended: false,
        })))
    }

    pub(crate) fn push(&self, text: &str) {
        if text.is_empty() {
            return;
        }
        let mut state = lock(&self.0);
        state.window.push(text);
        let old_length = state.latest.len();
        state.latest.push_str(text);
        let mut matched = Vec::new();
        for watch in state.watches.iter().filter_map(Weak::upgrade) {
            if !watch.has_matched() && state.search(&watch, old_length) {
                matched.push(watch);
            }
        }
        state.drop_oldest();
        drop(state);
        for watch in matched {
            watch.news.set();
        }
    }

    pub(crate) fn max_output(&self) -> usize {
        lock(&self.0).max_output
    }

    pub(super) fn render(&self) -> Rendered {
        lock(&self.0).window.render("")
    }

    /// Gives `read` the output from the character `offset` on.
    pub(crate) fn read_from<T>(&self, offset: u64, read: impl FnOnce(Rest<'_>) -> T) -> T {
        let state = lock(&self.0);
        let (offset, start) = state.find(offset);
        read(Rest {
            offset,
            text: &state.latest[start..],
            max_output: state.max_output,
        })
    }

    /// A wait that ends with the job, with a [`wake`](Self::wake), or once the output from the
    /// character `offset` on matches `until`.
    pub(crate) fn watch(&self, offset: u64, until: Option<Regex>) -> Arc<Watch> {
        let mut state = lock(&self.0);
        let from = |pattern| (pattern, state.dropped_bytes + state.find(offset).1 as u64);
        let watch = Arc::new(Watch {
            search: until.map(from),
            ..Watch::default()
        });
        if state.search(&watch, 0) || state.has_ended {
            watch.news.set();
        }
        state.watches.retain(|watch| watch.strong_count() > 0);
        state.watches.push(Arc::downgrade(&watch));
        watch
    }

    /// Ends every wait, for news that is not in the output.
    pub(super) fn wake(&self) {
        let watches = std::mem::take(&mut lock(&self.0).watches);
        for watch in watches.iter().filter_map(Weak::upgrade) {
            watch.news.set();
        }
    }

    /// Ends every wait, and every later one.
    pub(super) fn end(&self) {
        lock(&self.0).has_ended = true;
        self.wake();
    }
}

impl State {
    /// The nearest character to `offset` that is kept, and its place in `latest`. Callers mostly
    /// read near the end, so it is counted from there.
    fn find(&self, offset: u64) -> (u64, usize) {
        let mut found = (self.window.total_chars(), self.latest.len());
        for (index, _) in self.latest.char_indices().rev() {
            if found.0 <= offset {
                break;
            }
            found = (found.0 - 1, index);
        }
        found
    }

    /// Looks for a match that ends after the first `searched` bytes of `latest`.
    fn search(&self, watch: &Watch, searched: usize) -> bool {
        let Some((pattern, from)) = &watch.search else {
            return false;
        };
        let from = from.saturating_sub(self.dropped_bytes) as usize;
        let text = &self.latest[from..];
        let start = searched.saturating_sub(from + self.longest_match);
        let is_match = pattern.is_match_at(text, text.floor_char_boundary(start));
        watch.has_matched.store(is_match, Ordering::Relaxed);
        is_match
    }

    /// Half goes at a time, so that each byte is moved about once.
    fn drop_oldest(&mut self) {
        if self.latest.len() > self.capacity {
            let excess = self.latest.len() - self.capacity / 2;
            let count = self.latest.floor_char_boundary(excess);
            self.latest.drain(..count);
            self.latest.shrink_to(self.capacity * 2);
            self.dropped_bytes += count as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use limits_core::{Overrides, Source};

    use super::*;

    fn small_output() -> LiveOutput {
        let overrides = Overrides::new().set("max_live_output", 1024).unwrap();
        LiveOutput::new(&Limits::default().with(&overrides, Source::Library))
    }

    #[test]
    fn any_offset_gives_the_text_that_stands_there() {
        let mut random = fastrand::Rng::with_seed(15);
        let (output, mut all) = (small_output(), Vec::new());
        for _ in 0..300 {
            let letters =
                (0..random.usize(..200)).map(|_| ['a', 'é', '€', '\n'][random.usize(..4)]);
            let piece = String::from_iter(letters);
            all.extend(piece.chars());
            output.push(&piece);
            let asked = all.len().saturating_sub(random.usize(..600));
            output.read_from(asked as u64, |rest| {
                let offset = rest.offset as usize;
                assert_eq!(rest.text, String::from_iter(&all[offset..]));
                assert!(offset == asked || (offset > asked && rest.text.len() >= 512));
            });
        }
    }

    #[test]
    fn a_match_is_found_across_pieces_and_in_text_that_is_dropped_at_once() {
        let output = small_output();
        output.push("ready\n");
        let watch = output.watch(1, Some(Regex::new("ready").unwrap()));
        output.push("rea");
        assert!(!watch.news.is_set());
        output.push(&format!("dy{}", "x".repeat(5000)));
        assert!(watch.news.is_set() && watch.has_matched());
    }
}
