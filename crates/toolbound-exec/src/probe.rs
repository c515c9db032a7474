//! What this machine can enforce.

use limits_core::Limits;
use serde::Serialize;

use crate::{Containment, Enforcement};

/// What this machine can enforce, found by trying it.
#[derive(Debug, Clone, Serialize)]
pub struct Probe {
    pub(crate) containment: Containment,
    pub(crate) sandbox_containment: Option<Containment>,
    pub(crate) enforced_by: Option<Enforcement>,
    pub(crate) features: Vec<Feature>,
}

/// One protection, which this machine has or lacks.
#[derive(Debug, Clone, Serialize)]
pub struct Feature {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    #[serde(rename = "lack")]
    pub(crate) unavailable_reason: Option<String>,
}

/// Finds out what this machine can enforce. It starts supervisors, but no program.
pub fn probe(limits: &Limits) -> Probe {
    crate::os::probe(limits)
}

/// What would give Toolbound namespaces, if the machine of `probe` has a sandbox without them.
pub fn how_to_get_namespaces(probe: &Probe) -> Option<String> {
    match probe.sandbox_containment? {
        Containment::Namespace => None,
        _ => Some(crate::os::how_to_get_namespaces()),
    }
}

/// What holds a run to its bounds on the machine of `probe`, if anything does.
pub fn enforcement(probe: &Probe) -> Option<Enforcement> {
    probe.enforced_by
}

/// What would give Toolbound a cgroup, if the machine of `probe` only samples.
pub fn how_to_get_a_cgroup(probe: &Probe) -> Option<&'static str> {
    match probe.enforced_by? {
        Enforcement::Cgroup => None,
        Enforcement::Sampling => Some(crate::os::HOW_TO_GET_A_CGROUP),
    }
}

impl Probe {
    /// The level that a run without a sandbox gets.
    pub fn containment(&self) -> Containment {
        self.containment
    }

    /// The level that a run in a sandbox gets, or `None` if it would be refused.
    pub fn sandbox_containment(&self) -> Option<Containment> {
        self.sandbox_containment
    }

    /// Each protection, the most basic first.
    pub fn features(&self) -> &[Feature] {
        &self.features
    }
}

impl Feature {
    /// A stable name in snake case, such as `sandbox`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it gives, in one line.
    pub fn about(&self) -> &'static str {
        self.about
    }

    /// Why this machine lacks it, or `None` if it works.
    pub fn lack(&self) -> Option<&str> {
        self.unavailable_reason.as_deref()
    }
}
