//! HTTP/1.0 to loopback, by hand, so that a test chooses every header and when to hang up.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use crate::TIMEOUT;

pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: BufReader<TcpStream>,
}

/// Sends a request, and returns the connection that its response comes on.
pub fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> TcpStream {
    let (host, path) = url.strip_prefix("http://").and_then(|rest| rest.split_once('/')).unwrap();
    assert!(host.starts_with("127.0.0.1:"), "{url} is not on loopback");
    let own_host = headers.iter().all(|(name, _)| *name != "host").then_some(("host", host));
    let lines: String = headers.iter().chain(&own_host).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("{method} /{path} HTTP/1.0\r\n{lines}content-length: {}\r\n\r\n", body.len());
    let mut stream = TcpStream::connect(host).unwrap();
    stream.set_read_timeout(Some(2 * TIMEOUT)).unwrap();
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    stream
}

#[track_caller]
pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Response {
    Response::read(send(method, url, headers, body.as_bytes())).unwrap()
}

impl Response {
    /// `None` if the connection ends first.
    pub fn read(stream: TcpStream) -> Option<Self> {
        let mut body = BufReader::new(stream);
        let mut head = body.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let status = head.next()?.split(' ').nth(1)?.parse().ok()?;
        let header =
            |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()));
        Some(Self { status, headers: head.filter_map(header).collect(), body })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// The data of each event as it comes, or else each line of the body.
    pub fn messages(self) -> impl Iterator<Item = String> {
        let is_stream = self.header("content-type") == Some("text/event-stream");
        let data =
            move |line: String| if is_stream { line.strip_prefix("data: ").map(str::to_owned) } else { Some(line) };
        self.body.lines().map_while(Result::ok).filter_map(data).filter(|data| !data.is_empty())
    }
}
