//! A state folder that a release wrote, and left by crashing.

use std::fs;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::mcp::call_params;
use crate::recording::{Release, assert_kept, copy_private, items, releases, text, write_private};

/// Puts the release's state folder in place, with a new signing key, which it returns.
fn restore_state(release: &Release) -> [u8; 32] {
    let (state, mut key) = (release.project.state(), [0; 32]);
    copy_private(&release.folder.join("state"), &state);
    fastrand::fill(&mut key);
    write_private(&state.join("cap.key"), &key);
    key
}

/// The token that the release issued as `holder`, as it would have signed it with `key`.
fn token(stored: &Value, holder: &str, key: &[u8]) -> String {
    let unsigned = text(&stored["unsigned_tokens"][holder]);
    let mac = Hmac::<Sha256>::new_from_slice(key).unwrap();
    let tag = mac.chain_update(unsigned).finalize().into_bytes();
    format!("{unsigned}.{}", BASE64_URL_SAFE_NO_PAD.encode(tag))
}

#[test]
fn the_command_reads_the_stored_jobs_and_output() {
    for release in releases() {
        restore_state(&release);
        release.repeat_commands(&release.recorded("stored.json")["commands"]);
    }
}

#[test]
fn a_server_gives_each_token_its_own_jobs_and_output() {
    for release in releases() {
        let (key, stored) = (restore_state(&release), release.recorded("stored.json"));
        // The second server reads what the first has made of the folder.
        for _ in 0..2 {
            let server = release.serve(&[]);
            for call in items(&stored["calls"]) {
                let client = server.holding(&token(&stored, text(&call["token"]), &key));
                let params = call_params(text(&call["tool"]), call["arguments"].clone());
                let answer = client.ask("tools/call", params).json();
                assert_kept(&call["answer"], &answer["result"]);
            }
        }
    }
}

#[test]
fn tokens_keep_their_scope_expiry_and_revocation() {
    for release in releases() {
        let (key, stored) = (restore_state(&release), release.recorded("stored.json"));
        let server = release.serve(&[]);
        let status = |holder, tool| {
            let client = server.holding(&token(&stored, holder, &key));
            let params = call_params(tool, json!({"to": 1}));
            client.ask("tools/call", params).status
        };
        assert_eq!(status("valid", "count"), 200);
        assert_eq!(status("valid", "list"), 403);
        assert_eq!(status("expired", "count"), 401);
        assert_eq!(status("revoked", "count"), 401);

        let revoking = release.run(&["token", "revoke", &token(&stored, "valid", &key)]);
        assert_eq!(revoking.code, Some(0), "{revoking:?}");
        let after = ["valid", "revoked", "other"].map(|holder| status(holder, "count"));
        assert_eq!(after, [401, 401, 200]);
    }
}

#[test]
fn the_audit_log_keeps_every_record_in_order_and_goes_on() {
    for release in releases() {
        restore_state(&release);
        let mut released = Vec::<Value>::new();
        for file in ["state/audit.1.jsonl", "state/audit.jsonl"] {
            let log = fs::read_to_string(release.folder.join(file)).unwrap();
            released.extend(log.lines().map(|line| serde_json::from_str(line).unwrap()));
        }
        release.run(&["call", "old_style"]);
        let today = release.run(&["audit", "--json"]).json();
        let (old, new) = items(&today).split_at(released.len());
        assert_kept(&json!(released), &json!(old));
        assert_eq!(new.last().unwrap()["tool"], "old_style");
    }
}
