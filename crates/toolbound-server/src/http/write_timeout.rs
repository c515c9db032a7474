//! A socket that gives up on a client who does not read. hyper has no timeout for that.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

pub(super) struct WriteTimeout<'a> {
    stream: Pin<&'a mut TcpStream>,
    timeout: Duration,
    /// Runs from the first write that had to wait until the next flush, so a trickle does not reset it.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl<'a> WriteTimeout<'a> {
    pub(super) fn new(stream: &'a mut TcpStream, timeout: Duration) -> Self {
        Self {
            stream: Pin::new(stream),
            timeout,
            deadline: None,
        }
    }
}

impl AsyncRead for WriteTimeout<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_read(context, buffer)
    }
}

impl AsyncWrite for WriteTimeout<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self {
            stream,
            timeout,
            deadline,
        } = self.get_mut();
        let written = stream.as_mut().poll_write_vectored(context, pieces);
        if written.is_ready() {
            return written;
        }
        let deadline = deadline.get_or_insert_with(|| Box::pin(sleep(*timeout)));
        deadline
            .as_mut()
            .poll(context)
            .map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.deadline = None;
        self.stream.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(context)
    }
}
