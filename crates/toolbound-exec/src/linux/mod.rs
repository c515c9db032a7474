//! Starting, containing and confining processes on Linux.

mod group;
mod pipes;
mod procfs;
mod spawn;
mod sys;

use limits_core::Limits;

pub(crate) use self::pipes::{
    FLOOD_PIPE_SIZE, null_device, set_nonblocking, unread_bytes, widen_pipe,
};
use crate::launch::{Descriptors, Launch, Running};
use crate::{Containment, Error, Probe};

pub(crate) fn init() {}
pub(crate) fn harden() {}
pub(crate) fn release_supervisors() {}

pub(crate) fn probe(_: &Limits) -> Probe {
    Probe {
        containment: Containment::ProcessGroup,
        sandbox_containment: None,
        features: Vec::new(),
    }
}

pub(crate) fn start(
    launch: &Launch,
    descriptors: Descriptors<'_>,
    _: &Limits,
) -> Result<Box<dyn Running>, Error> {
    if launch.grants.is_some() {
        return Err(Error::no_sandbox("this build has none"));
    }
    Ok(Box::new(group::Group::start(launch, descriptors)?))
}
