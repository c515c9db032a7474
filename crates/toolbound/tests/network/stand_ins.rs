//! The servers that the tests connect to.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

/// Where the made-up names lead.
pub(crate) const REMOTE: &str = "127.0.0.2";
pub(crate) const LOCAL: &str = "127.0.0.1";

pub(crate) struct Server {
    pub(crate) port: u16,
    log: Log,
}

/// What a server has noted.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub(crate) fn add(&self, entry: impl Into<String>) {
        self.0.lock().unwrap().push(entry.into());
    }
}

impl Server {
    /// Has `serve` take each connection on a thread of its own.
    pub(crate) fn start(
        address: &str,
        serve: impl Fn(&TcpStream, &Log) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            log: Log::default(),
        };
        let shared = Arc::new((serve, server.log.clone()));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                thread::spawn(move || shared.0(&socket, &shared.1));
            }
        });
        server
    }

    /// Serves the files of `folder` by HTTP, and notes the head of each request.
    pub(crate) fn of_files(address: &str, folder: PathBuf) -> Self {
        Self::start(address, move |mut socket, log| {
            let head = read_head(socket)?;
            log.add(&head);
            let path = head.split([' ', '?']).nth(1).unwrap_or("/");
            let mut file = folder.join(path.trim_start_matches('/'));
            let mut kind = "application/octet-stream";
            if file.is_dir() {
                (file, kind) = (file.join("index.html"), "text/html");
            }
            let (status, body) = match fs::read(file) {
                Ok(body) => ("200 OK", body),
                Err(_) => ("404 Not Found", Vec::new()),
            };
            let fields = format!("Content-Type: {kind}\r\nContent-Length: {}", body.len());
            let head = format!("HTTP/1.1 {status}\r\n{fields}\r\nConnection: close\r\n\r\n");
            socket.write_all(&[head.as_bytes(), &body].concat())
        })
    }

    /// Answers every HTTP request with `text`, and notes its head.
    pub(crate) fn saying(address: &str, text: &'static str) -> Self {
        Self::start(address, move |mut socket, log| {
            log.add(read_head(socket)?);
            socket.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{text}").as_bytes())
        })
    }

    /// Sends back what it gets, and notes how each connection has ended.
    pub(crate) fn echoing(address: &str) -> Self {
        Self::start(address, |socket, log| {
            let copied = io::copy(&mut &*socket, &mut &*socket);
            log.add(copied.map_or("reset".to_owned(), |bytes| format!("{bytes} bytes")));
            socket.shutdown(Shutdown::Write)
        })
    }

    pub(crate) fn log(&self) -> Vec<String> {
        self.log.0.lock().unwrap().clone()
    }
}

pub(crate) fn read_head(socket: &TcpStream) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1, socket);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    Ok(head)
}
