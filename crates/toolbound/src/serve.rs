//! `toolbound serve`.

use std::io::{self, IsTerminal, Write};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::process::ExitCode;

use clap::Args;
use toolbound_runtime::Builder;
use toolbound_runtime::internal::Operator;
use toolbound_server::{HttpBuilder, HttpServer, ServeError, serve_stdio};

use crate::limit_flags::ServerLimits;
use crate::{Outcome, cli, foreground, terminal};

/// Offer the tools to MCP clients, on stdio or over HTTP
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  toolbound -C ~/project serve
  toolbound serve --limit max_result_size=8000
  toolbound serve --http 127.0.0.1:8080 --allow-host tools.example.com")]
pub(crate) struct Serve {
    /// Listen at ADDR/mcp. A port alone means 127.0.0.1, and port 0 any free one
    #[arg(long, value_name = "ADDR", value_parser = address)]
    http: Option<SocketAddr>,
    /// Ask for no token. Only a loopback address allows this
    #[arg(long, requires = "http")]
    no_auth: bool,
    /// Also answer to this Host, such as a proxy's name
    #[arg(long, requires = "http", value_name = "HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Also take requests with this Origin, such as `https://tools.example.com`
    #[arg(long, requires = "http", value_name = "ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<String>,
    /// Give the latency metrics each tool's name, which any token can then read
    #[arg(long, requires = "http")]
    metrics_by_tool: bool,
    #[command(flatten)]
    limits: ServerLimits,
}

impl Serve {
    pub(crate) fn run(self, builder: Builder) -> Outcome {
        let runtime = &builder.limits(self.limits.overrides()).build()?;
        let stop = foreground::cancel_on_signal()?;
        // A database that is only away is waited for, and the log says so.
        if let Some(trouble) = Operator::of(runtime).store_trouble()
            && trouble.is_permanent
        {
            return Err(trouble.message.into());
        }
        // The URL comes first on stderr, for whoever waits to read it.
        let server = self.http.map(|address| self.listen(address)).transpose()?;
        Operator::of(runtime)
            .allowlist_trouble()
            .into_iter()
            .for_each(terminal::warning);
        match server {
            Some(server) => server.serve(runtime, &stop),
            None => {
                if io::stdin().is_terminal() {
                    terminal::note(
                        "waiting for MCP messages on stdin; an MCP host usually starts this command",
                    );
                }
                serve_stdio(runtime, &stop)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn listen(self, address: SocketAddr) -> Result<HttpServer, ServeError> {
        let builder = HttpServer::builder(address);
        let builder = if self.no_auth {
            builder.no_auth()
        } else {
            builder
        };
        let builder = if self.metrics_by_tool {
            builder.metrics_by_tool()
        } else {
            builder
        };
        let builder = self
            .allow_host
            .into_iter()
            .fold(builder, HttpBuilder::allow_host);
        let builder = self
            .allow_origin
            .into_iter()
            .fold(builder, HttpBuilder::allow_origin);
        let server = builder.bind().map_err(|error| match error {
            ServeError::Listen(..) | ServeError::System(_) => error,
            _ => cli::wrong_usage(error),
        })?;
        // One write, so that whoever waits for this line never sees half a port number.
        drop(io::stderr().write_all(format!("listening on {}\n", server.url()).as_bytes()));
        if !address.ip().to_canonical().is_loopback() {
            terminal::warning(
                "tokens and output cross the network unencrypted; put a TLS proxy in front",
            );
        }
        Ok(server)
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text
        .to_socket_addrs()
        .map_err(|error| format!("{error}; give one such as 127.0.0.1:8080"))?;
    found
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| "the name has no address; give an IP address".to_owned())
}
