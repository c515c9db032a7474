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
    if let Some(path) = pipe_path(stdin.as_fd())
        && let Ok(pipe) = OpenOptions::new().open_receiver(path)
    {
        return Box::new(pipe);
    }
    match socket(stdin.as_fd()) {
        Some(socket) => Box::new(socket),
        None => Box::new(tokio::io::stdin()),
    }
}

pub(super) fn stdout() -> Output {
    let stdout = io::stdout();
    if let Some(path) = pipe_path(stdout.as_fd())
        && let Ok(pipe) = OpenOptions::new().open_sender(path)
    {
        return Box::new(pipe);
    }
    match socket(stdout.as_fd()) {
        Some(socket) => Box::new(socket),
        None => Box::new(tokio::io::stdout()),
    }
}

/// The path that opens `stream` afresh, if it is a pipe without a name. A named pipe that is
/// opened after its writer has gone would never report the end of input.
fn pipe_path(stream: BorrowedFd<'_>) -> Option<String> {
    let path = format!("/proc/self/fd/{}", stream.as_raw_fd());
    let target = fs::read_link(&path).ok()?;
    if !target.to_str()?.starts_with("pipe:") {
        return None;
    }
    Some(path)
}

fn socket(stream: BorrowedFd<'_>) -> Option<UnixStream> {
    let file = File::from(stream.try_clone_to_owned().ok()?);
    if !file.metadata().ok()?.file_type().is_socket() {
        return None;
    }
    let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
    socket.set_nonblocking(true).ok()?;
    UnixStream::from_std(socket).ok()
}
