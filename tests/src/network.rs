//! A small internet inside an isolated test: machines on networks of their own, a real nginx and a real Squid.
//!
//! The test's own namespace is the server room, at [`SERVERS`]. Nothing is forwarded between the networks.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use crate::console::Console;
use crate::eventually;
use crate::isolation::private_etc;
use crate::process::{Ended, Running};
use crate::world::{Machine, write};

pub const SERVERS: &str = "10.77.0.1";
pub const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");
pub const PROXY_USER: &str = "agent";
/// As the proxy knows it, and as a URL has to spell it.
pub const PROXY_PASSWORD: (&str, &str) = ("hunter2@/x", "hunter2%40%2Fx");

/// Runs a line of plain words.
#[track_caller]
fn run(command: &mut Command, words: &str) {
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    Running::start(command.env("PATH", path).args(words.split_whitespace())).end().exits(0);
}

pub struct Internet {
    room: Machine,
    networks: u8,
    servers: Vec<Running>,
}

impl Default for Internet {
    /// `relay.test` and `barred.test` name the servers, and the authority `public` has signed a certificate for both.
    fn default() -> Self {
        let internet = Self { room: Machine::default(), networks: 0, servers: Vec::new() };
        // Squid gives up root before it reads its files.
        fs::set_permissions(internet.path(""), fs::Permissions::from_mode(0o777)).unwrap();
        private_etc(&internet.path(""));
        for (name, content) in [
            ("/etc/hosts", format!("127.0.0.1 localhost\n{SERVERS} relay.test barred.test proxy.test\n")),
            ("/etc/resolv.conf", "nameserver 127.0.0.1\n".into()),
        ] {
            // It may be a link to the real machine's file.
            let _ = fs::remove_file(name);
            fs::write(name, content).unwrap();
        }
        internet.run("mount -t tmpfs tmpfs /dev/shm");
        internet.run(&format!("ip address add {SERVERS}/32 dev lo"));
        let new = "openssl req -x509 -nodes -newkey rsa:2048 -days 2";
        for name in ["public", "company"] {
            internet.run(&format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.pem"));
        }
        internet.run(&format!(
            "{new} -subj /CN=relay.test -keyout relay.key -out relay.pem -CA public.pem -CAkey public.key \
             -addext subjectAltName=DNS:relay.test,DNS:barred.test -addext basicConstraints=CA:FALSE"
        ));
        internet.run("chmod 644 company.key");
        // It is the one root that the system trusts.
        fs::remove_dir_all("/etc/ssl/certs").unwrap();
        write("/etc/ssl/certs/ca-certificates.crt".as_ref(), fs::read(internet.path("public.pem")).unwrap());
        internet
    }
}

impl Internet {
    pub fn path(&self, name: &str) -> PathBuf {
        self.room.path(name)
    }

    #[track_caller]
    fn run(&self, words: &str) {
        run(Command::new("env").current_dir(self.path("")), words);
    }

    /// What a server has logged, such as `nginx-443.log`.
    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn serve(&mut self, program: &str, args: &[&str], port: u16) {
        let mut server = Running::start(self.room.program(format!("/usr/sbin/{program}")).args(args));
        eventually(program, || {
            assert!(server.is_running(), "{program} ended");
            TcpStream::connect((SERVERS, port)).ok()
        });
        self.servers.push(server);
    }

    /// nginx with TLS on `port`, taking turns among `relays`. Returns the address, which has a path prefix.
    pub fn nginx(&mut self, port: u16, relays: &[&str], directives: &str) -> String {
        let (folder, config) = (self.path("").display().to_string(), self.path(&format!("nginx-{port}.conf")));
        let relays: String = relays.iter().map(|url| format!("server {};", url.trim_start_matches("ws://"))).collect();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path {folder}{kind}-{port};")).concat();
        write(
            &config,
            format!(
                "daemon off; master_process off; pid {folder}nginx-{port}.pid; events {{}}
                 http {{
                   {temporary} log_format brief '$remote_addr $request_method $request_uri $status $upstream_addr';
                   access_log {folder}nginx-{port}.log brief; upstream relays {{ {relays} }}
                   server {{
                     listen {SERVERS}:{port} ssl; ssl_certificate {folder}relay.pem; ssl_certificate_key {folder}relay.key;
                     location /team/countersign/ {{ proxy_pass http://relays/; proxy_http_version 1.1; {directives} }}
                     include {DEPLOY}/nginx-location.conf;
                     location / {{ return 404; }}
                   }}
                 }}"
            ),
        );
        self.serve("nginx", &["-e", "stderr", "-c", config.to_str().unwrap()], port);
        format!("https://relay.test:{port}/team/countersign")
    }

    /// Squid, which wants a password and lets through only `relay.test`. Returns the value for `HTTPS_PROXY`.
    pub fn squid(&mut self, port: u16, re_signs: bool) -> String {
        let (folder, config) = (self.path("").display().to_string(), self.path(&format!("squid-{port}.conf")));
        let hash = Running::start(Command::new("openssl").args(["passwd", "-apr1", PROXY_PASSWORD.0])).end().exits(0);
        write(&self.path("passwords"), format!("{PROXY_USER}:{}", hash.out));
        let bump = format!(
            "ssl-bump tls-cert={folder}company.pem tls-key={folder}company.key generate-host-certificates=on
             sslcrtd_program /usr/lib/squid/security_file_certgen\nsslcrtd_children 1 startup=1
             tls_outgoing_options cafile={folder}public.pem\nssl_bump bump all"
        );
        let lines = format!(
            "http_port {SERVERS}:{port} {}
             auth_param basic program /usr/lib/squid/basic_ncsa_auth {folder}passwords
             acl known proxy_auth REQUIRED\nacl relay dstdomain -n relay.test
             http_access deny !known\nhttp_access allow relay\nhttp_access deny all
             access_log stdio:{folder}squid-{port}.log\ncache_log /dev/null\npid_filename none\nnetdb_filename none
             cache deny all\ncache_mem 0\npinger_enable off\nvisible_hostname proxy.test\nmax_filedescriptors 1024\n",
            if re_signs { &bump } else { "" }
        );
        write(&config, lines.lines().map(|line| format!("{}\n", line.trim())).collect::<String>());
        self.serve("squid", &["-N", "-d1", "-n", &format!("test{port}"), "-f", config.to_str().unwrap()], port);
        format!("http://{PROXY_USER}:{}@proxy.test:{port}", PROXY_PASSWORD.1)
    }

    /// Puts `machine` on a network of its own, from which it reaches the servers.
    pub fn attach(&mut self, machine: Machine) -> Host {
        let holder = Running::start(Command::new("unshare").args(["--net", "sh", "-c", "echo; exec cat"]));
        eventually("a namespace", || holder.line_from(0));
        let host = Host { machine, variables: Vec::new(), holder };
        host.ip("link set lo up");
        self.plug_in(&host);
        host
    }

    /// Gives `host` a new link and a new address.
    pub fn plug_in(&mut self, host: &Host) {
        self.networks += 1;
        let (network, holder) = (self.networks, host.holder.child.id());
        self.run(&format!("ip link add net{network} up type veth peer name cable netns {holder}"));
        self.run(&format!("ip address add 10.77.{network}.1/24 dev net{network}"));
        host.ip(&format!("address add 10.77.{network}.2/24 dev cable"));
        host.ip("link set cable up");
        host.ip(&format!("route add {SERVERS} via 10.77.{network}.1"));
    }
}

/// A machine in a network namespace of its own.
pub struct Host {
    pub machine: Machine,
    variables: Vec<(String, String)>,
    holder: Running,
}

impl Host {
    pub fn with(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().to_str().unwrap().into()));
        self
    }

    fn enter(&self) -> Command {
        let mut command = self.machine.program("nsenter");
        command.args(["--net", "--target", &self.holder.child.id().to_string()]).envs(self.variables.clone());
        command
    }

    #[track_caller]
    fn ip(&self, words: &str) {
        run(self.enter().arg("ip"), words);
    }

    /// Its connections die without a word to either end.
    pub fn unplug(&self) {
        self.ip("link delete cable");
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(self.enter().arg(crate::binary("countersign")).args(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Ended {
        self.start(args).end()
    }

    pub fn console(&self) -> Console {
        Console::of(&self.machine, self.start(&["console", "--json"]))
    }
}
