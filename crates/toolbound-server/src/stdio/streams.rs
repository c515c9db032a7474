//! Stdin and stdout on the reactor, which spares each message a hop between threads.
//!
//! That takes the non-blocking flag, which every process that shares the open file would see.
//! So a pipe is opened afresh, and a terminal or a file is left to a thread. A socket has to be
//! changed in place, but a host makes one for each server.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::OpenOptions;

pub(super) type Input = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub(super) fn stdin() -> Input {
    let stdin = io::stdin();
    if let Some(Ok(pipe)) =
        pipe_path(stdin.as_fd()).map(|path| OpenOptions::new().open_receiver(path))
    {
        return Box::new(pipe);
    }
    socket(stdin.as_fd()).map_or_else(
        || Box::new(tokio::io::stdin()) as Input,
        |socket| Box::new(socket),
    )
}

pub(super) fn stdout() -> Output {
    let stdout = io::stdout();
    if let Some(Ok(pipe)) =
        pipe_path(stdout.as_fd()).map(|path| OpenOptions::new().open_sender(path))
    {
        return Box::new(pipe);
    }
    socket(stdout.as_fd()).map_or_else(
        || Box::new(tokio::io::stdout()) as Output,
        |socket| Box::new(socket),
    )
}

/// Not for a named pipe: opened after its writer has gone, it would never report the end.
fn pipe_path(stream: BorrowedFd<'_>) -> Option<String> {
    let path = format!("/proc/self/fd/{}", stream.as_raw_fd());
    fs::read_link(&path)
        .ok()?
        .to_str()?
        .starts_with("pipe:")
        .then_some(path)
}

fn socket(stream: BorrowedFd<'_>) -> Option<UnixStream> {
    let file = File::from(stream.try_clone_to_owned().ok()?);
    let is_socket = file.metadata().ok()?.file_type().is_socket();
    let socket = is_socket.then(|| std::os::unix::net::UnixStream::from(OwnedFd::from(file)))?;
    socket.set_nonblocking(true).ok()?;
    UnixStream::from_std(socket).ok()
}
