//! A throw-away PostgreSQL cluster, reached only through a socket in its own folder.

use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::eventually;
use crate::process::{Running, folder_of_nobody, unprivileged};

pub struct Postgres {
    folder: TempDir,
    server: Option<Running>,
}

fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("run scripts/install-needs --for-tests");
    versions
        .map(|version| version.unwrap().path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
        .unwrap()
        .join(name)
}

impl Postgres {
    pub fn start() -> Self {
        let mut cluster = Self { folder: folder_of_nobody(), server: None };
        let options = ["--username=relay", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8"];
        Running::start(cluster.command("initdb").args(options)).end().exits(0);
        cluster.resume();
        cluster
    }

    fn command(&self, name: &str) -> Command {
        let (mut command, folder) = (Command::new(program(name)), self.folder.path());
        command.env_clear().current_dir(folder).env("PGDATA", folder.join("data")).env("PGHOST", folder);
        command.env("PGUSER", "relay").env("PGDATABASE", "postgres");
        unprivileged(&mut command);
        command
    }

    pub fn url(&self) -> String {
        format!("postgres:///postgres?user=relay&host={}", self.folder.path().display())
    }

    pub fn pid(&self) -> u32 {
        self.server.as_ref().unwrap().child.id()
    }

    /// A server in use recycles its log files. A new one stops every commit while it makes each.
    pub fn make_log_files(&self) {
        let switch = "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal() FROM generate_series(1, 24)";
        let steps = ["ALTER SYSTEM SET min_wal_size = '512MB'", "SELECT pg_reload_conf()", switch, "CHECKPOINT"];
        Running::start(self.command("psql").args(steps.iter().flat_map(|step| ["-c", step]))).end().exits(0);
    }

    /// Every connection that a relay has stays open and is never answered again, as after a failover. New ones work.
    pub fn go_silent(&self) {
        let list = "SELECT pid FROM pg_stat_activity WHERE application_name = 'countersign'";
        let backends = Running::start(self.command("psql").args(["-Atc", list])).end().exits(0).out;
        assert!(!backends.is_empty());
        for backend in backends.lines() {
            kill_process(Pid::from_raw(backend.parse().unwrap()).unwrap(), Signal::STOP).unwrap();
        }
    }

    /// Each connection that is made from now on stays so for its life, as one to a former primary does.
    pub fn set_read_only(&self, is_read_only: bool) {
        let change = format!("ALTER DATABASE postgres SET default_transaction_read_only = {is_read_only}");
        let steps = ["SET default_transaction_read_only = off", &change];
        Running::start(self.command("psql").args(steps.iter().flat_map(|step| ["-c", step]))).end().exits(0);
    }

    pub fn run(&self, statement: &str) {
        Running::start(self.command("psql").args(["-c", statement])).end().exits(0);
    }

    /// Ends every process at once with no checkpoint, so that the next start has to recover.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take()
            && server.is_running()
        {
            server.signal(Signal::QUIT);
            server.end();
        }
    }

    pub fn resume(&mut self) {
        let mut command = self.command("postgres");
        let mut server = Running::start(command.args(["-c", "listen_addresses=", "-k"]).arg(self.folder.path()));
        eventually("PostgreSQL", || {
            assert!(server.is_running(), "{}", server.err());
            self.command("pg_isready").output().unwrap().status.success().then_some(())
        });
        self.server = Some(server);
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
