//! The benchmark. Run it with `scripts/bench`; docs/performance.md has the method and the current figures.

mod content;
mod endurance;
mod first_call;
mod history;
mod hook;
mod mcp;
mod phone;
mod relay;
mod rpc;
mod rules;
mod screen;
mod slow_link;

use std::time::Duration;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    if wanted == [mcp::SERVE] {
        return mcp::serve();
    }
    if wanted == [endurance::BE_AN_AGENT] {
        return endurance::be_an_agent();
    }
    let parts: [(&str, fn()); _] = [
        ("hook", hook::run),
        ("peers", hook::beside_peers),
        ("first-call", first_call::run),
        ("rules", rules::run),
        ("slow-link", slow_link::run),
        ("relay", relay::run),
        ("screen", screen::run),
        ("mcp", mcp::run),
        ("content", content::run),
        ("history", history::run),
        ("window", screen::window),
        ("phone", phone::run),
        ("endurance", endurance::run),
    ];
    for (name, run) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            let before = ticks();
            run();
            let [all, stolen] = [0, 1].map(|which| ticks()[which] - before[which]);
            println!("({name}: the host kept {}% of the processor time for others)", 100 * stolen / all.max(1));
        }
    }
}

/// All processor time so far, and the part of it that a virtual machine wanted and did not get.
fn ticks() -> [u64; 2] {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<u64> = stat.split_whitespace().skip(1).take(8).map(|ticks| ticks.parse().unwrap()).collect();
    [ticks.iter().sum(), ticks[7]]
}

/// A field of the process's status, such as `VmRSS`.
fn megabytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

struct Times(Vec<Duration>);

impl Times {
    fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort();
        sorted[(sorted.len() - 1) * percent / 100].as_secs_f64() * 1000.0
    }

    fn print(&self, name: &str, floor: Option<&Times>) {
        let ratio = floor.map(|floor| format!("{:5.2} × floor", self.percentile(50) / floor.percentile(50)));
        let (median, slow) = (self.percentile(50), self.percentile(95));
        println!("{name:<52} median {median:7.3} ms   p95 {slow:7.3} ms   {}", ratio.unwrap_or_default());
    }
}
