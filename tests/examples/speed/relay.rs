//! One relay process under steady load, on each database, at a tenth and in full.

use std::fs;
use std::time::Duration;

use countersign_tests::postgres::Postgres;
use countersign_tests::traffic::Traffic;
use countersign_tests::world::Relay;

use crate::megabytes;

const SANDBOXES_EACH: usize = 100;
const WARM_UP_SECONDS: u32 = 3;
const SECONDS: u32 = 10;

pub fn run() {
    countersign_home::socket::allow_many_connections();
    for is_postgres in [false, true] {
        for (people, a_second) in [(10, 200), (100, 2_000)] {
            measure(is_postgres.then(Postgres::start).inspect(Postgres::make_log_files), people, a_second);
        }
    }
}

fn measure(postgres: Option<Postgres>, people: usize, a_second: u32) {
    let mut relay =
        postgres.as_ref().map_or_else(Relay::start, |postgres| Relay::with(&["--database", &postgres.url()]));
    let pid = relay.process().child.id();
    let empty = megabytes(pid, "VmRSS");
    let mut traffic = Traffic::connect(&[&relay.url], people, SANDBOXES_EACH);
    let connected = megabytes(pid, "VmRSS");
    // Or the kernel would write out the new cluster, and the build, in the middle of the run.
    rustix::fs::sync();
    traffic.ask(WARM_UP_SECONDS * a_second, a_second);
    let warm_up = traffic.round_trips().len();

    let used =
        || [Some(pid), postgres.as_ref().map(Postgres::pid)].map(|pid| pid.map_or(Duration::ZERO, processor_time));
    let before = used();
    traffic.ask(SECONDS * a_second, a_second);
    let (mut times, after) = (traffic.round_trips().split_off(warm_up), used());
    times.sort();
    let percentile = |percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1000.0;
    let [own, database] =
        [0, 1].map(|which| (after[which].saturating_sub(before[which]) / (SECONDS * a_second)).as_micros());

    let name = if postgres.is_some() { "PostgreSQL" } else { "SQLite" };
    let (median, slow, peak) = (percentile(50), percentile(99), megabytes(pid, "VmHWM"));
    println!("relay on {name}, {} sandboxes, {a_second} round trips a second", people * SANDBOXES_EACH);
    println!("  median {median:.1} ms   p99 {slow:.1} ms");
    println!("  resident: {empty:.0} MB empty, {connected:.0} MB connected, {peak:.0} MB at most");
    println!("  processor for each round trip: {own} µs in the relay, {database} µs in PostgreSQL");
    println!("  load average {}", fs::read_to_string("/proc/loadavg").unwrap().trim());
}

/// Of a process and its living children.
fn processor_time(pid: u32) -> Duration {
    const TICK: Duration = Duration::from_millis(10);
    let ticks = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let field = |index| stat.rsplit_once(") ")?.1.split(' ').nth(index)?.parse::<u32>().ok();
        let is_ours = entry.file_name().to_str()?.parse() == Ok(pid) || field(1)? == pid;
        is_ours.then_some(field(11)? + field(12)?)
    };
    TICK * fs::read_dir("/proc").unwrap().flatten().filter_map(ticks).sum::<u32>()
}
