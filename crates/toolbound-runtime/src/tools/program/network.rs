//! Gives a call its private loopback or its hosts, and reports what it did with them.

use toolbound_allowlist::Row;
use toolbound_exec::{Command, Outcome};
use toolbound_net::internal::{Networks, Request, Session, Summary, preview};

use super::denials::complains_of_network;
use super::plan::Secrets;
use crate::model::{CallResult, Cause, Denial, DenialKind, Refusal};
use crate::tools::Context;

/// The network of a row that has `net=private`, `listen=` or hosts.
pub(super) struct NetworkPlan {
    request: Request,
    /// A program can put a secret into a name, which is then shown in lower case.
    secrets: Secrets,
}

impl NetworkPlan {
    pub(super) fn of(row: &Row<'_>, context: &Context<'_>) -> Option<Self> {
        let caller = context.call.caller.name();
        Some(Self {
            request: Request::new(caller, row.network(), row.listen_ports())?,
            secrets: Secrets::of(row).in_lower_case(),
        })
    }

    /// `command` as it would run on this machine. What the machine lacks is added to `notes`.
    pub(super) fn preview<'a>(
        &self,
        command: Command<'a>,
        notes: &mut Vec<String>,
        context: &Context<'_>,
    ) -> Command<'a> {
        let preview = preview(&self.request, command, &context.limits);
        notes.extend(preview.notes);
        preview.command
    }

    pub(super) fn open<'a>(
        &self,
        networks: &'a Networks,
        context: &Context<'_>,
    ) -> Result<Session<'a>, Refusal> {
        Session::open(networks, self.request.clone(), &context.limits).map_err(|cause| {
            Cause::SpawnFailed.because(format!(
                "cannot set up the tool's network: {cause}; check this user's limits on \
                 processes, open files and memory"
            ))
        })
    }

    /// Ends the call's connections, and sums them up in its audit entry.
    pub(super) fn finish(
        &self,
        session: Session<'_>,
        outcome: &Outcome,
        context: &mut Context<'_>,
    ) -> Summary {
        let mut summary = session.finish(outcome, || context.must_stop());
        let mask = |text: &mut String| *text = self.secrets.mask(text.as_ref());
        for host in &mut summary.hosts {
            mask(&mut host.name);
        }
        for host in &mut summary.refused {
            mask(&mut host.name);
            mask(&mut host.allow);
        }
        for note in &mut summary.notes {
            mask(note);
        }
        context.entry.hosts = std::mem::take(&mut summary.hosts);
        summary
    }
}

/// Adds to `result` the hosts that were refused, and why allowed connections failed.
pub(super) fn explain(result: &mut CallResult, mut summary: Summary, context: &Context<'_>) {
    if let Some(note) = summary.note_if_unconnected
        && (!summary.refused.is_empty() || complains_of_network(result))
    {
        summary.notes.push(note.to_owned());
    }
    for host in summary.refused {
        let denial = Denial {
            kind: DenialKind::Host,
            name: host.name,
            allow: Some(host.allow),
        };
        context.add_denial(result, denial);
    }
    for note in summary.notes {
        context.add_note(result, note);
    }
}
