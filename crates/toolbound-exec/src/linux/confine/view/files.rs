//! Shows a sandbox other texts in place of some of the machine's files, such as `/etc/hosts`.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;

use super::View;
use super::calls::{attach, copy_read_only};
use crate::Error;
use crate::error::show;
use crate::linux::procfs::path_of;
use crate::private::FileId;

pub(in crate::linux::confine) struct ReplacedFile {
    path: PathBuf,
    text: String,
    /// What was at the path once it had been covered. `None` if nothing was there.
    id: Option<FileId>,
}

impl ReplacedFile {
    pub(in crate::linux::confine) fn new((path, text): (PathBuf, String)) -> Self {
        Self {
            path,
            text,
            id: None,
        }
    }

    /// Covers the file unless that is done. A cover goes when the system replaces the file.
    pub(in crate::linux::confine) fn cover(&mut self, view: &View) -> Result<(), Error> {
        let found = FileId::at(&self.path);
        if found.is_none() || found == self.id {
            return Ok(());
        }
        let (path, text) = (self.path.clone(), self.text.clone());
        view.change(move |mounts| {
            mount_text(&mounts.store, &path, &text)
                .map_err(|cause| Error::system(&format!("cover {}", show(&path)), cause))
        })?;
        self.id = FileId::at(&self.path);
        Ok(())
    }
}

fn mount_text(store: &OwnedFd, path: &Path, text: &str) -> io::Result<()> {
    let name = Path::new("replaced").with_extension(path.file_name().unwrap_or_default());
    let file = Path::new(&path_of(store)).join(&name);
    fs::write(&file, text)?;
    fs::set_permissions(&file, Permissions::from_mode(0o644))?;
    Ok(attach(&copy_read_only(store, name)?, CWD, path)?)
}
