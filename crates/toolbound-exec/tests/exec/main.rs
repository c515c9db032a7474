//! Tests with real processes. Each case runs in a process of its own, on a simulated machine.
#![allow(clippy::unwrap_used)]

/// Pairs each test function with its name.
macro_rules! cases {
    ($($case:ident),+ $(,)?) => { &[$((concat!(module_path!(), "::", stringify!($case)), $case)),+] };
}

mod bounds;
mod child;
mod cleaner;
mod endings;
mod isolation;
mod machine;
mod masks;
mod network_link;
mod output;
mod private_folders;
mod sandbox;
mod sandbox_gaps;
mod sandbox_network;
mod sandbox_runtimes;
mod sandbox_sockets;
mod sandbox_tools;
mod soak;
mod start;
mod support;
mod survivors;
mod unavailable;
mod worker;

use libtest_mimic::{Arguments, Trial};

use crate::machine::{Kernel, Machine, Runner, User};

type Cases = &'static [(&'static str, fn())];

/// Every group of cases, with the machines that it runs on.
fn plan() -> Vec<(Cases, Vec<Machine>)> {
    let usual = Machine::USUAL;
    let group_only = Machine {
        runner: Runner::GroupOnly,
        ..usual
    };
    let with = |kernel| Machine { kernel, ..usual };
    let for_each_user = |machines: &[Machine]| {
        let mut all = machines.to_vec();
        // Only root can become another user. Anyone else is unprivileged already.
        if rustix::process::geteuid().is_root() {
            let user = User::Unprivileged;
            all.extend(machines.iter().map(|&machine| Machine { user, ..machine }));
        }
        all
    };
    let sandboxing = [
        usual,
        with(Kernel::NoNamespaces),
        with(Kernel::Ubuntu2404),
        with(Kernel::Debian12),
        with(Kernel::DockerOnDebian12),
    ];
    let with_namespaces = [usual, with(Kernel::Debian12)];
    let without_namespaces = [with(Kernel::NoNamespaces), with(Kernel::Ubuntu2404)];
    vec![
        (cleaner::CASES, vec![usual]),
        (output::CASES, vec![usual]),
        (endings::CASES, for_each_user(&[usual, group_only])),
        (
            bounds::CASES,
            for_each_user(&[usual, with(Kernel::NoNamespaces)]),
        ),
        (bounds::UNCONFINED_CASES, for_each_user(&[usual])),
        (bounds::NAMESPACE_CASES, for_each_user(&[usual])),
        (bounds::MOUNTING_CASES, vec![usual]),
        (bounds::CONFINED_CASES, for_each_user(&sandboxing)),
        (bounds::UNSUPERVISED_CASES, vec![group_only]),
        (child::CASES, for_each_user(&[usual, group_only])),
        (child::CONFINED_CASES, for_each_user(&sandboxing)),
        (start::CASES, for_each_user(&[usual, group_only])),
        (start::MANUAL_CASES, vec![usual]),
        (start::SUPERVISED_CASES, for_each_user(&[usual])),
        (
            survivors::UNCONFINED_CASES,
            for_each_user(&[usual, group_only]),
        ),
        (survivors::CONFINED_CASES, for_each_user(&sandboxing)),
        (survivors::CHAIN_CASES, for_each_user(&[usual])),
        (isolation::UNCONFINED_CASES, for_each_user(&[usual])),
        (isolation::CONFINED_CASES, for_each_user(&sandboxing)),
        (sandbox::CASES, for_each_user(&sandboxing)),
        (
            sandbox::REFUSAL_CASES,
            vec![
                group_only,
                with(Kernel::NoLandlock),
                with(Kernel::NoSeccomp),
            ],
        ),
        (sandbox::NO_LISTENER_CASES, vec![with(Kernel::NoListener)]),
        (sandbox_gaps::CASES, for_each_user(&sandboxing)),
        (sandbox_gaps::BAREST_CASES, vec![with(Kernel::Barest)]),
        (survivors::CONFINED_CASES, vec![with(Kernel::Barest)]),
        (sandbox_network::CASES, for_each_user(&sandboxing)),
        (network_link::CASES, for_each_user(&sandboxing)),
        (
            network_link::NAMESPACE_CASES,
            for_each_user(&with_namespaces),
        ),
        (
            sandbox_runtimes::CASES,
            vec![usual, with(Kernel::DockerOnDebian12)],
        ),
        (sandbox_sockets::CASES, for_each_user(&sandboxing)),
        (sandbox_sockets::BAREST_CASES, vec![with(Kernel::Barest)]),
        (sandbox_tools::CASES, for_each_user(&sandboxing)),
        (sandbox_tools::TOOLCHAIN_CASES, sandboxing.into()),
        (private_folders::CASES, for_each_user(&with_namespaces)),
        (
            private_folders::NO_NAMESPACE_CASES,
            without_namespaces.into(),
        ),
        (masks::CASES, for_each_user(&sandboxing)),
        (masks::MOUNT_CASES, for_each_user(&with_namespaces)),
        (masks::LANDLOCK_CASES, for_each_user(&without_namespaces)),
        (
            worker::CASES,
            for_each_user(&[usual, with(Kernel::Barest), with(Kernel::NoLandlock)]),
        ),
        (worker::NO_SECCOMP_CASES, vec![with(Kernel::NoSeccomp)]),
        (soak::CASES, vec![usual]),
        (unavailable::CASES, vec![usual]),
    ]
}

fn main() {
    if let Some((machine, role)) = Machine::enter() {
        let cases = plan().into_iter().flat_map(|(cases, _)| cases);
        let mut roles = cases
            .chain(survivors::ROLES)
            .chain(bounds::ROLES)
            .chain(start::ROLES)
            .chain(masks::ROLES)
            .chain(private_folders::ROLES)
            .chain(unavailable::ROLES);
        let (_, case) = roles
            .find(|(name, _)| *name == role)
            .unwrap_or_else(|| panic!("no {role} on {machine}"));
        return case();
    }
    let mut trials = Vec::new();
    for (cases, machines) in plan() {
        for (name, _) in cases {
            for &machine in &machines {
                let title = format!("{} [{machine}]", name.trim_start_matches("exec::"));
                trials.push(Trial::ignorable_test(title, move || machine.run_case(name)));
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
