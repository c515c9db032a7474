//! Deciding which call each difference belongs to.
//!
//! The kernel does not say who changed a file. What is known is when a difference was found and
//! which calls could have made it. A scan is made whenever a call begins or ends, so a difference
//! goes to the call that is ending if that could have made it, else to the latest running call that
//! could have, else to nobody: it is then a person's own edit.

use std::collections::BTreeMap;
use std::io;

use crate::error::Error;
use crate::ledger::{Change, RunningCall, new_id};
use crate::scan::Moment;
use crate::session::Session;
use crate::state::{Transitions, merge};

impl Session<'_> {
    /// Adds each of `differences` to the running call that it belongs to.
    pub(crate) fn attribute(
        &mut self,
        differences: Transitions,
        ending: Option<&str>,
    ) -> io::Result<()> {
        let mut shares = BTreeMap::<String, Transitions>::new();
        for (path, transition) in differences {
            let running = self.ledger.running.iter();
            let suspects = running.filter(|call| call.could_cause(&path, &transition));
            // Of equal ones, `max_by_key` gives the last.
            if let Some(call) = suspects.max_by_key(|call| Some(call.id.as_str()) == ending) {
                shares
                    .entry(call.id.clone())
                    .or_default()
                    .insert(path, transition);
            }
        }
        for (id, share) in shares {
            self.take_over(&share, &id)?;
            let mut paths = self.read_paths(&id)?;
            for (path, transition) in share {
                merge(&mut paths, path, transition);
            }
            self.write_paths(&id, &paths)?;
        }
        Ok(())
    }

    /// Gives `taken` to the change `id`. What another running call did to those paths earlier
    /// becomes a finished change of its own, so that each path's changes stay in their true order.
    pub(crate) fn take_over(&mut self, taken: &Transitions, id: &str) -> io::Result<()> {
        for call in self.ledger.running.clone() {
            if call.id == id {
                continue;
            }
            let paths = self.read_paths(&call.id)?.into_iter();
            let (earlier, rest): (Transitions, Transitions) =
                paths.partition(|(path, _)| taken.contains_key(path));
            if !earlier.is_empty() {
                let change = Change::new(new_id("chg")?, call.author, call.began_ms);
                self.write_paths(&change.id, &earlier)?;
                self.write_paths(&call.id, &rest)?;
                self.ledger.changes.push(change);
            }
        }
        Ok(())
    }

    /// Finds the rest of what the running call `id` has changed, and makes that a finished change.
    pub(crate) fn end_call(
        &mut self,
        id: &str,
        was_interrupted: bool,
    ) -> Result<(RunningCall, Transitions), Error> {
        let Some(position) = self.ledger.running.iter().position(|call| call.id == id) else {
            return Err(io::Error::other("it was deleted during the call").into());
        };
        let mut call = self.ledger.running[position].clone();
        let findings = self.scan(call.targets(), Moment::After, call.reach);
        // A call that was lost a while ago is a less likely cause than one that began after it.
        self.attribute(findings.differences, (!was_interrupted).then_some(id))?;
        if findings.was_stopped {
            return Err(Error::Stopped);
        }
        call.gap = call.gap.or(findings.gap);
        let paths = self.read_paths(id)?;
        self.ledger.running.remove(position);
        if !paths.is_empty() {
            self.ledger.changes.push(Change {
                was_interrupted,
                ..Change::new(call.id.clone(), call.author.clone(), call.began_ms)
            });
        }
        Ok((call, paths))
    }

    /// Ends the calls whose processes died, or could not record them.
    pub(crate) fn end_lost_calls(&mut self) -> Result<(), Error> {
        for call in self.ledger.running.clone() {
            if !self.store.is_held(&call.id) {
                self.end_call(&call.id, true)?;
                // The process may have stored contents that were never counted.
                self.ledger.last_eviction_ms = 0;
            }
        }
        Ok(())
    }
}
