//! Takes the records of a run, as the command line does.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use serde_json::Value;
use tidemark_report::{Reason, Record, Report, Reporter, Suppressions, json};

const TOKEN: &str = "token";

pub struct Listener {
    name: String,
    server: JoinHandle<Value>,
}

impl Listener {
    pub fn start() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("tidemark-test-{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        Self { name, server: thread::spawn(move || serve(&socket)) }
    }

    /// The value for `TIDEMARK_REPORT_TO`, if the listener is said to be `user`'s.
    pub fn address(&self, user: u32) -> String {
        format!("{}:{user}:{TOKEN}", self.name)
    }

    /// The JSON report on all that came, but for the checks that the program asked for.
    pub fn finish(self) -> Value {
        // A process that hung up without a word has ended the server already.
        let _ = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&self.name).unwrap());
        self.server.join().expect("every record is well formed")
    }
}

/// Serves until a connection brings nothing.
fn serve(socket: &UnixListener) -> Value {
    let (mut reporter, mut total) = (Reporter::new(Suppressions::default(), Vec::new()), Report::default());
    for connection in socket.incoming() {
        let (mut connection, mut bytes) = (connection.unwrap(), Vec::new());
        if connection.read_to_end(&mut bytes).unwrap() == 0 {
            break;
        }
        assert!(bytes.starts_with(Record::first_line(TOKEN).as_bytes()));
        let record = Record::parse(&bytes).unwrap();
        let report = reporter.report(&record, &mut |_, _| {});
        // A process that only announces itself does not wait.
        let _ = connection.write_all(&[report.has_findings().into(), 0]);
        if record.reason != Reason::Call {
            total.merge(report);
        }
    }
    let mut text = Vec::new();
    json::write(&mut text, &total, reporter.frames()).unwrap();
    serde_json::from_slice(&text).unwrap()
}
