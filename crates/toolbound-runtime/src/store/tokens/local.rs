//! Tokens in the state folder.
//!
//! `cap_revoked.list` has one token id, or one whole token, on each line. The comment `# now` after
//! it also ends the token's running calls. `cap_issued.jsonl` has the claims of each issued token.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use limits_core::Limits;
use limits_core::internal::key;

use super::{Standing, TokenError, TokenStore, format, unverifiable};
use crate::model::Grant;
use crate::support::files;
use crate::support::saved::PartialRead;
use crate::support::watched::Watched;

const REVOKED_FILE: &str = "cap_revoked.list";
const ISSUED_FILE: &str = "cap_issued.jsonl";
const ENDS_CALLS: &str = "now";

type Revoked = HashMap<String, Standing>;

pub(crate) struct LocalTokens {
    folder: PathBuf,
    revoked: Watched<Revoked>,
    limits: Limits,
}

impl LocalTokens {
    pub(crate) fn new(folder: &Path, limits: &Limits) -> Self {
        let size_limit = (key::max_revoked_list_size, limits.max_revoked_list_size());
        let path = folder.join(REVOKED_FILE);
        Self {
            folder: folder.to_owned(),
            revoked: Watched::new(path, size_limit, PartialRead::MissingLineMatters),
            limits: limits.clone(),
        }
    }

    /// An absent list revokes nothing. Any other list that cannot be understood is an error.
    pub(crate) fn revoked(&self) -> io::Result<Arc<Revoked>> {
        match self.revoked.get(|bytes| parse(&bytes)) {
            Err(_) if files::is_absent(self.revoked.path()) => Ok(Arc::default()),
            outcome => outcome,
        }
    }
}

impl TokenStore for LocalTokens {
    fn standing(&self, token_id: &str) -> Result<Standing, TokenError> {
        let revoked = self.revoked();
        let revoked = revoked.map_err(|cause| unverifiable(REVOKED_FILE, cause))?;
        Ok(revoked.get(token_id).copied().unwrap_or(Standing::Good))
    }

    fn revoke(&self, token_id: &str, ends_calls: bool) -> io::Result<()> {
        let wanted = Standing::revoked(ends_calls);
        if self
            .revoked()
            .is_ok_and(|revoked| revoked.get(token_id) >= Some(&wanted))
        {
            return Ok(());
        }
        let mut file = files::private()
            .append(true)
            .create(true)
            .open(self.revoked.path())?;
        // An editor may have saved the last line without its newline.
        let separator = if file.metadata()?.len() > 0 { "\n" } else { "" };
        let mut line = format!("{separator}{token_id}");
        if ends_calls {
            line += &format!(" # {ENDS_CALLS}");
        }
        file.write_all((line + "\n").as_bytes())?;
        file.sync_all()
    }

    fn add_issued(&self, grant: &Grant) -> io::Result<()> {
        let _guard = files::lock_folder(&self.folder, self.limits.job_store_timeout())?;
        let mut grants = self.issued()?;
        while grants.len() >= self.limits.max_listed_tokens() {
            let first_to_expire = (0..grants.len()).min_by_key(|&index| grants[index].expires_ms);
            grants.remove(first_to_expire.unwrap_or_default());
        }
        let mut lines = Vec::new();
        for grant in grants.iter().chain([grant]) {
            serde_json::to_writer(&mut lines, grant)?;
            lines.push(b'\n');
        }
        let path = self.folder.join(ISSUED_FILE);
        fs::rename(files::write_draft(&path, &lines)?, path)
    }

    fn issued(&self) -> io::Result<Vec<Grant>> {
        let path = self.folder.join(ISSUED_FILE);
        if files::is_absent(&path) {
            return Ok(Vec::new());
        }
        let file = io::BufReader::new(files::open_regular(&path)?);
        let grants = serde_json::Deserializer::from_reader(file).into_iter();
        grants.collect::<Result<_, _>>().map_err(|error| {
            io::Error::other(format!(
                "`{ISSUED_FILE}` is damaged ({error}); mend or delete it, which stops no token from working"
            ))
        })
    }
}

fn parse(bytes: &[u8]) -> io::Result<Revoked> {
    let text = str::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8"))?;
    let mut revoked = Revoked::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let (entry, comment) = line.split_once('#').unwrap_or((line, ""));
        if entry.trim().is_empty() {
            continue;
        }
        // Passing over a mistyped line would leave its token working.
        let id = format::id_of(entry.trim()).ok_or_else(|| {
            io::Error::other(format!("line {number} is neither a token nor an id"))
        })?;
        let standing = revoked.entry(id).or_insert(Standing::Revoked);
        if comment.trim() == ENDS_CALLS {
            *standing = Standing::Ended;
        }
    }
    Ok(revoked)
}
