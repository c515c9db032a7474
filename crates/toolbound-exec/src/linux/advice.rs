//! Says how to give Toolbound the namespaces or the cgroup that it lacks.

use std::path::Path;
use std::{env, fs};

const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// Docker and Podman each leave one of these in a container.
const CONTAINER_MARKS: [&str; 2] = ["/.dockerenv", "/run/.containerenv"];

const IN_A_CONTAINER: &str = "\
In a container, start it with these options. They loosen the container's own confinement.

    Docker: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
    Podman: --security-opt unmask=ALL";

const ELSEWHERE: &str = "\
Elsewhere, the kernel's `user.max_user_namespaces` must be above 0, and so must
`kernel.unprivileged_userns_clone` where it exists. A systemd unit must not set `RestrictNamespaces=`.";

pub(crate) const HOW_TO_GET_A_CGROUP: &str = "\
Start it alone in a delegated cgroup v2 that has the controllers `memory` and `pids`.

    From a login:     systemd-run --user --scope -p Delegate=yes toolbound serve
    In a service:     set Delegate=yes in its unit
    Without systemd:  make the cgroup, and give its folder and its `cgroup.*` files to Toolbound's user.
                      For root, run `setfattr -n user.delegate -v 1 FOLDER` instead";

/// The steps that suit this machine, or those for every machine if it shows no sign of its kind.
pub(crate) fn how_to_get_namespaces() -> String {
    if CONTAINER_MARKS.iter().any(|mark| Path::new(mark).exists()) {
        return IN_A_CONTAINER.to_owned();
    }
    if fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|value| value.trim() == "1") {
        return under_apparmor();
    }
    [&under_apparmor(), IN_A_CONTAINER, ELSEWHERE].join("\n\n")
}

fn under_apparmor() -> String {
    let program = env::current_exe().unwrap_or_else(|_| "/usr/local/bin/toolbound".into());
    // AppArmor would read these characters as a pattern, or as the end of the path.
    let mut path = String::new();
    for character in program.to_string_lossy().chars() {
        if r#"\"*?[]{}^"#.contains(character) {
            path.push('\\');
        }
        path.push(character);
    }
    format!(
        "On Ubuntu, save this profile as /etc/apparmor.d/toolbound, and run
`sudo apparmor_parser -r /etc/apparmor.d/toolbound`.

    abi <abi/4.0>,
    include <tunables/global>
    profile toolbound \"{path}\" flags=(unconfined) {{
      userns,
    }}"
    )
}
