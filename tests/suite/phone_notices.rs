//! The manual's recipes for ntfy and Slack, with a server on loopback in the place of each.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use countersign_tests::console::Console;
use countersign_tests::{assert_has, eventually};

#[test]
fn each_recipe_sends_a_notice_and_a_link_and_nothing_of_the_call() {
    let (page, mut person) = (include_str!("../../docs/phone.md"), Console::start());
    let servers = [("ntfy", "https://ntfy.sh"), ("slack", "https://hooks.slack.com")].map(|(name, host)| {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let recipe = &page[page.find(&format!("notify set {name}")).unwrap()..].replace("\\\n", "");
        let recipe = recipe.lines().next().unwrap();
        let mut words = shlex::split(recipe).unwrap();
        let path = words.pop().unwrap().strip_prefix(host).unwrap().to_owned();
        words.push(format!("http://{}{path}", server.local_addr().unwrap()));
        person.approve(&Vec::from_iter(words.iter().map(String::as_str))).exits(0);
        server
    });
    let _call = person.machine.ask_shell("deploy --password hunter2");
    person.request();

    // Setting the second was itself a request, which the first told of.
    let [_, ntfy, slack] = [&servers[0], &servers[0], &servers[1]].map(|server| {
        let (mut stream, _) = eventually("the notice", || server.accept().ok());
        let mut reader = BufReader::new(&stream);
        let head = Vec::from_iter(reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).unwrap();
        let body = std::io::read_to_string(reader.take(length)).unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
        let head = head.join("\n");
        assert!(head.starts_with("POST /") && !format!("{head}{body}").contains("deploy"), "{head}{body}");
        (head, body)
    });
    assert_has(&ntfy.0, "Click: https://countersign.example.com/");
    assert_eq!(ntfy.1, "An agent is waiting for you.");
    let message: serde_json::Value = serde_json::from_str(&slack.1).unwrap();
    assert_has(message["text"].as_str().unwrap(), "<https://countersign.example.com/|");
}
