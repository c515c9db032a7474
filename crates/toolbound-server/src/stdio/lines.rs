//! Lines in and out, in bounded memory.

use std::{io, mem};

use bytes::Bytes;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::{mpsc, watch};

use super::streams::{Input, Output};
use crate::intake::JsonScanner;

#[derive(Default)]
pub(super) struct Line {
    /// The start of the line, if it is too long.
    pub(super) text: Vec<u8>,
    /// Has seen the whole line.
    pub(super) scanner: JsonScanner,
}

pub(super) struct LineReader {
    input: BufReader<Input>,
    line: Line,
}

impl LineReader {
    pub(super) fn new(input: Input) -> Self {
        Self {
            input: BufReader::new(input),
            line: Line::default(),
        }
    }

    /// The next line that is not blank, or nothing at the end. Dropping the future loses no input.
    pub(super) async fn next(&mut self, longest: usize) -> Option<Line> {
        loop {
            // In a burst of requests, each is answered or admitted before the next is read.
            if !self.input.buffer().is_empty() {
                tokio::task::yield_now().await;
            }
            let read = self.input.fill_buf().await.unwrap_or_else(|error| {
                tracing::error!(%error, "cannot read the standard input, so it counts as ended");
                &[]
            });
            let line_end = memchr::memchr(b'\n', read);
            let input_ended = read.is_empty();
            let piece = &read[..line_end.unwrap_or(read.len())];
            let room = longest - self.line.text.len();
            self.line
                .text
                .extend_from_slice(&piece[..piece.len().min(room)]);
            self.line.scanner.feed(piece);
            let used = line_end.map_or(read.len(), |end| end + 1);
            self.input.consume(used);

            if line_end.is_some() || input_ended {
                let line = mem::take(&mut self.line);
                if line.text.len() == longest || !line.text.trim_ascii().is_empty() {
                    return Some(line);
                } else if input_ended {
                    return None;
                }
            }
        }
    }
}

/// Queues lines for the client. The queue is bounded by its users, who wait for [`has_room`](Self::has_room).
#[derive(Clone)]
pub(super) struct LineWriter {
    queue: mpsc::UnboundedSender<Vec<Bytes>>,
    unwritten: watch::Sender<usize>,
    capacity: usize,
}

impl LineWriter {
    /// The future does the writing, and ends when the reader has gone.
    pub(super) fn new(
        output: Output,
        capacity: usize,
    ) -> (Self, impl Future<Output = io::Result<()>>) {
        let (queue, mut lines) = mpsc::unbounded_channel::<Vec<Bytes>>();
        let unwritten = watch::Sender::new(0);
        let writer = Self {
            queue,
            unwritten: unwritten.clone(),
            capacity,
        };
        let writing = async move {
            let mut output = BufWriter::new(output);
            while let Some(pieces) = lines.recv().await {
                let length = line_length(&pieces);
                for piece in pieces {
                    output.write_all(&piece).await?;
                }
                output.write_all(b"\n").await?;
                output.flush().await?;
                unwritten.send_modify(|bytes| *bytes -= length);
            }
            Ok(())
        };
        (writer, writing)
    }

    /// Queues `pieces` as one line. If the reader has gone, the server is already stopping.
    pub(super) fn push(&self, pieces: Vec<Bytes>) {
        let length = line_length(&pieces);
        self.unwritten.send_modify(|bytes| *bytes += length);
        drop(self.queue.send(pieces));
    }

    pub(super) fn is_full(&self) -> bool {
        *self.unwritten.borrow() > self.capacity
    }

    pub(super) async fn has_room(&self) {
        self.drained_to(self.capacity).await;
    }

    pub(super) async fn flushed(&self) {
        self.drained_to(0).await;
    }

    async fn drained_to(&self, level: usize) {
        drop(
            self.unwritten
                .subscribe()
                .wait_for(|&bytes| bytes <= level)
                .await,
        );
    }
}

fn line_length(pieces: &[Bytes]) -> usize {
    pieces.iter().map(Bytes::len).sum::<usize>() + "\n".len()
}
