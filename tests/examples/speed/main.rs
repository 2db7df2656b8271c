//! The benchmark. Run it with `scripts/bench`; docs/performance.md has the method and the current figures.

mod content;
mod history;
mod hook;
mod mcp;
mod rules;
mod screen;

use std::time::Duration;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    if wanted == [mcp::SERVE] {
        return mcp::serve();
    }
    let parts: [(&str, fn()); _] = [
        ("hook", hook::run),
        ("rules", rules::run),
        ("dialogs", rules::count_dialogs),
        ("relay", countersign_tests::relay_speed::run),
        ("screen", screen::run),
        ("mcp", mcp::run),
        ("content", content::run),
        ("history", history::run),
        ("window", screen::window),
    ];
    for (name, run) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run();
        }
    }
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
