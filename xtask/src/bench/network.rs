//! What a private loopback and host names cost: for each call, and for each byte.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::{io, thread};

use anyhow::Result;
use serde_json::json;

use super::Bench;
use super::calls::Client;
use super::measure::{TRUE, medians, seconds, spawn_and_call_medians};

const DOWNLOAD_MIB: usize = 1024;
const ALLOWED_GROWTH_KIB: f64 = 1024.0;

pub(super) fn calls_and_a_download(bench: &mut Bench) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        listener
            .incoming()
            .try_for_each(|socket| send_zeros(&socket?))
    });
    let curl = format!("/usr/bin/curl\tGREEN\t-q -fsS -o /dev/null localhost:{port}/{{mib:int}}");
    let rows = format!(
        "private\t{TRUE}\tGREEN\t\targs=none sandbox=on net=private\n\
         names\t{TRUE}\tGREEN\t\targs=none sandbox=on net=pkg.example,*.cdn.example\n\
         direct\t{curl}\tsandbox=on net=on\n\
         filtered\t{curl}\tsandbox=on net=localhost:{port}\n"
    );
    let mut client = Client::connect(&mut bench.site("network", &rows)?.command("serve"))?;
    warm_calls(bench, &mut client)?;
    download(bench, &mut client)
}

fn warm_calls(bench: &mut Bench, client: &mut Client) -> Result<()> {
    let tools = ["private", "names"];
    let times = spawn_and_call_medians(|tool| client.call(tools[tool], json!({})).map(drop))?;
    let [bare, private, names] = times.map(|time| time * 1e6);
    println!("spawn {bare:.0} µs, net=private {private:.0} µs, host names {names:.0} µs");
    bench.report(
        "A call with net=private / a bare spawn",
        private / bare,
        3.0,
    );
    bench.report("The same with host names", names / bare, 3.0);
    Ok(())
}

fn download(bench: &mut Bench, client: &mut Client) -> Result<()> {
    // curl fails if the download is cut short.
    let fetch =
        |client: &mut Client, tool, mib: usize| client.call(tool, json!({"mib": mib})).map(drop);
    let tools = ["direct", "filtered"];
    for tool in tools {
        fetch(client, tool, 1)?;
    }
    let memory_before = client.kib("VmHWM")?;
    let [direct, filtered] = medians(9, |contender| {
        seconds(|| fetch(client, tools[contender], DOWNLOAD_MIB))
    })?;
    let growth = client.kib("VmHWM")? - memory_before;
    println!(
        "1 GiB: {direct:.2} s directly, {filtered:.2} s filtered; the server grew by {growth:.0} KiB"
    );
    bench.report(
        "A filtered download's time / a direct one's",
        filtered / direct,
        2.0,
    );
    bench.report(
        "Its growth in memory / 1 MiB",
        growth / ALLOWED_GROWTH_KIB,
        1.0,
    );
    Ok(())
}

/// Answers `GET /N` with N MiB.
fn send_zeros(mut socket: &TcpStream) -> io::Result<()> {
    let lines = BufReader::new(socket).lines().map_while(Result::ok);
    let head = String::from_iter(lines.take_while(|line| !line.is_empty()));
    let mib = head.split([' ', '/']).find_map(|word| word.parse().ok());
    let mib: usize = mib.unwrap_or_default();
    write!(
        socket,
        "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n",
        mib << 20
    )?;
    let block = vec![0; 1 << 20];
    (0..mib).try_for_each(|_| socket.write_all(&block))
}
