//! Getting the programs onto a machine, and keeping hooks working when they are upgraded or moved.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use countersign_tests::console::Console;
use countersign_tests::desktop::{WINDOW, click, dialog_shows, sees, ui};
use countersign_tests::isolation::{isolated, on_a_desktop, private_etc};
use countersign_tests::process::{Ended, Running};
use countersign_tests::world::{Machine, Relay, files_in, write};
use countersign_tests::{assert_has, binary, eventually, rig};
use serde_json::{Value, json};

fn run(command: &mut Command) -> Ended {
    Running::fed(command, "").end()
}

/// By another process, since a file that this one has open for writing cannot be run.
fn put_program(machine: &Machine, source: &Path, target: &Path) {
    run(machine.program("install").arg("-D").args([source, target])).exits(0);
}

fn put_script(machine: &Machine, target: &Path, body: &str) {
    write(&machine.path("script"), format!("#!/bin/sh\n{body}\n"));
    put_program(machine, &machine.path("script"), target);
}

/// A folder that is served on loopback, with the script and the checksums that `scripts/package` adds.
struct Release {
    host: Machine,
    url: String,
}

impl Release {
    fn of(put: impl Fn(&Machine, &str, &Path)) -> Self {
        let (host, listener) = (Machine::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (url, folder) = (format!("http://{}/v1", listener.local_addr().unwrap()), host.path("v1"));
        for arch in ["x86_64", "aarch64"] {
            put(&host, arch, &folder.join(format!("countersign-linux-{arch}")));
        }
        let mut package = host.program(rig("../../scripts/package"));
        run(package.arg("checksums").env("PACKAGE_DIR", &folder).env("COUNTERSIGN_RELEASE_URL", &url)).exits(0);
        let root = host.path("");
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let file = fs::read(root.join(&head.collect::<String>().split(' ').nth(1).unwrap()[1..]));
                let status = if file.is_ok() { "200 OK" } else { "404 Not Found" };
                let _ = write!(stream, "HTTP/1.0 {status}\r\n\r\n").and(stream.write_all(&file.unwrap_or_default()));
            }
        });
        Self { host, url }
    }

    fn of_stand_ins() -> Self {
        Self::of(|host, arch, path| put_script(host, path, &format!("echo countersign for {arch}")))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.host.path("v1").join(name)
    }

    /// The script, on a machine for which `uname` says `system`.
    fn installer(&self, sandbox: &Machine, system: &str) -> Command {
        let (name, arch) = system.split_once(' ').unwrap();
        let uname = format!("case $1 in -s) echo {name};; -m) echo {arch};; *) echo {system};; esac");
        put_script(sandbox, &sandbox.path("tools/uname"), &uname);
        let mut command = sandbox.program("sh");
        command.arg(self.file("install.sh")).env("COUNTERSIGN_INSTALL_DIR", sandbox.path("my bin"));
        command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("tools").display()));
        command
    }
}

#[test]
fn the_install_script_picks_the_architecture_and_replaces_the_program_whole() {
    let (release, sandbox) = (Release::of_stand_ins(), Machine::default());
    let installed = sandbox.path("my bin/countersign");
    write(&installed, "the old program");
    let old = fs::File::open(&installed).unwrap();
    for (system, arch) in [("Linux x86_64", "x86_64"), ("Linux aarch64", "aarch64"), ("Linux arm64", "aarch64")] {
        run(&mut release.installer(&sandbox, system)).exits(0).says("to the PATH");
        run(&mut sandbox.program(&installed)).exits(0).says(arch);
        assert_eq!(installed.metadata().unwrap().permissions().mode() & 0o777, 0o755);
        assert_eq!(files_in(&sandbox.path("my bin")).len(), 1);
    }
    assert_ne!(old.metadata().unwrap().ino(), installed.metadata().unwrap().ino());
    assert_eq!(std::io::read_to_string(old).unwrap(), "the old program");
}

#[test]
fn a_download_that_is_not_the_release_is_neither_run_nor_installed() {
    const PROGRAM: &str = "countersign-linux-x86_64";
    fn tamper(release: &Release, _: &mut Command) {
        write(&release.file(PROGRAM), "#!/bin/sh\ntouch ran\n");
    }
    fn tamper_with_both(release: &Release, installer: &mut Command) {
        let sum = || run(release.host.program("sha256sum").arg(PROGRAM).current_dir(release.file(""))).out;
        installer.env("COUNTERSIGN_SHA256", &sum()[..64]);
        tamper(release, installer);
        write(&release.file("SHA256SUMS"), sum());
    }
    type Spoil = fn(&Release, &mut Command);
    let cases: [(&str, Spoil, &str); 7] = [
        ("Linux x86_64", tamper, "has the SHA-256"),
        ("Linux x86_64", tamper_with_both, "has the SHA-256"),
        ("Linux x86_64", |release, _| write(&release.file("SHA256SUMS"), "<html>"), "does not list"),
        ("Linux x86_64", |release, _| fs::remove_file(release.file(PROGRAM)).unwrap(), "cannot download"),
        ("Linux x86_64", |_, installer| _ = installer.arg("--help"), "sh install.sh URL"),
        ("Linux riscv64", |_, _| {}, "no static program for Linux riscv64"),
        ("Darwin arm64", |_, _| {}, "no static program for Darwin arm64"),
    ];
    for (system, spoil, why) in cases {
        let (release, sandbox) = (Release::of_stand_ins(), Machine::default());
        write(&sandbox.path("my bin/countersign"), "the old program");
        let mut installer = release.installer(&sandbox, system);
        spoil(&release, &mut installer);
        run(&mut installer).exits(1).says(why);
        let left: Vec<_> = files_in(&sandbox.path("my bin")).iter().flat_map(fs::read_to_string).collect();
        assert_eq!(left, ["the old program"]);
        assert!(!sandbox.project.join("ran").exists());
    }
}

/// Gives the hook in Claude Code's settings a command to judge.
fn installed_hook(machine: &Machine, command: &str) -> Running {
    let settings = fs::read(machine.user_folder().join(".claude/settings.json")).unwrap();
    let settings: Value = serde_json::from_slice(&settings).unwrap();
    let hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    Running::fed(
        machine.program("sh").args(["-c", hook]),
        machine.payload("Bash", json!({ "command": command })).to_string(),
    )
}

#[test]
fn the_set_up_for_a_sandbox_installs_a_release_and_gates_its_agent() {
    isolated(sets_a_sandbox_up_from_a_release);
}

fn sets_a_sandbox_up_from_a_release() {
    let release = Release::of(|host, arch, path| match arch == std::env::consts::ARCH {
        true => put_program(host, &binary("countersign"), path),
        false => put_script(host, path, "exit 1"),
    });
    let relay = Relay::start();
    let (mut person, _) = Console::behind(&relay);
    let set_up = person.invite(&["--for", "container", "--download", &format!("{}/install.sh", release.url)]);
    let paragraphs: Vec<_> = set_up.split("\n\n").collect();
    let sandbox = Machine::sandbox(paragraphs[1].trim().strip_prefix("COUNTERSIGN_TOKEN=").unwrap());
    private_etc(&sandbox.user_folder());
    let set_up = || {
        let mut shell = sandbox.program("sh");
        shell.args(["-c", paragraphs[3]]).env("COUNTERSIGN_INSTALL_DIR", sandbox.user_folder().join(".local/bin"));
        run(shell.env("PATH", "/usr/bin:/bin"))
    };
    set_up().exits(0).says("Claude Code is now gated");
    person.answers("once", installed_hook(&sandbox, "make deploy")).decides("allow");

    fs::remove_file(release.file("install.sh")).unwrap();
    assert_ne!(set_up().code, Some(0));
}

#[test]
fn the_lite_program_runs_the_hook_for_as_long_as_the_whole_one_that_it_came_with_is_beside_it() {
    let mut person = Console::start();
    let sandbox = Machine::sandbox(&person.invite(&[]));
    let [whole, lite] = ["countersign", "countersign-lite"].map(|name| {
        put_program(&sandbox, &binary(name), &sandbox.path("my bin").join(name));
        sandbox.path("my bin").join(name)
    });
    run(sandbox.program(&whole).args(["install", "claude"])).exits(0);
    assert_has(&fs::read_to_string(sandbox.user_folder().join(".claude/settings.json")).unwrap(), "-lite' hook claude");
    person.answers("always", installed_hook(&sandbox, "make docs")).decides("allow");
    person.is_not_asked(installed_hook(&sandbox, "make docs")).decides("allow");

    for program in [&whole, &lite] {
        fs::rename(program, sandbox.path("moved")).unwrap();
        installed_hook(&sandbox, "make docs").end().exits(2).says("crashed or is missing");
        sandbox.run(&["doctor"]).exits(1).says(&format!("{} is gone", program.display()));
        fs::rename(sandbox.path("moved"), program).unwrap();
    }

    run(sandbox.program("touch").args(["-d", "yesterday"]).arg(&lite)).exits(0);
    put_script(&sandbox, &whole, "echo the new program got $1 $2");
    installed_hook(&sandbox, "make docs").end().exits(0).says("the new program got hook claude");
}

#[test]
fn the_programs_are_position_independent() {
    for name in ["countersign", "countersign-lite"] {
        let header = run(Machine::default().program("readelf").arg("--file-header").arg(binary(name)));
        header.exits(0).says("DYN (Position-Independent Executable file)");
    }
}

#[test]
fn only_a_program_that_is_static_and_position_independent_is_packed_for_sandboxes() {
    let machine = Machine::default();
    let (arch, source) = (std::env::consts::ARCH, machine.path("main.c"));
    let (built, packed) = (machine.path(&format!("{arch}-unknown-linux-musl/release")), machine.path("packed"));
    fs::create_dir_all(&built).unwrap();
    let cases = [
        ("-pie", 0, Some("is not static")),
        ("-static", 0, Some("is not position-independent")),
        ("-static-pie", 1, Some("does not start")),
        ("-static-pie", 0, None),
    ];
    for (linking, exit_code, fault) in cases {
        write(&source, format!("int main(void) {{ return {exit_code}; }}"));
        run(machine.program("cc").args(["-fPIE", linking, "-o"]).arg(built.join("countersign")).arg(&source)).exits(0);
        let mut package = machine.program(rig("../../scripts/package"));
        package.args(["--no-build", "program"]).env("CARGO_TARGET_DIR", machine.path("")).env("PACKAGE_DIR", &packed);
        run(&mut package).exits(fault.is_some().into()).says(fault.unwrap_or_default());
        assert_eq!(packed.join(format!("countersign-linux-{arch}")).exists(), fault.is_none());
    }
}

#[test]
fn the_program_asks_from_a_container_with_only_the_c_library() {
    isolated(|| {
        let mut relay = Relay::start();
        relay.url = relay.url.replace("127.0.0.1", "localhost");
        let (mut person, token) = Console::behind(&relay);
        let sandbox = Machine::sandbox(&token);
        let root = sandbox.path("root");
        put_program(&sandbox, &binary("countersign"), &root.join("countersign"));
        let libraries = run(sandbox.program("ldd").arg(binary("countersign"))).exits(0).out;
        for library in libraries.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
            put_program(&sandbox, &Path::new("/").join(library), &root.join(library));
        }
        let ask = || {
            let enter = r#"mkdir -p proc dev; mount --rbind /proc proc
                for name in null random urandom; do touch dev/$name; mount --bind /dev/$name dev/$name; done
                exec env -u HOME -u COUNTERSIGN_HOME /usr/sbin/chroot . /countersign ask --shell make"#;
            Running::start(sandbox.program("unshare").args(["--mount", "sh", "-ec", enter]).current_dir(&root))
        };
        ask().end().exits(2).says("set COUNTERSIGN_HOME");

        write(&root.join("etc/hosts"), "127.0.0.1 localhost\n");
        write(&root.join("etc/passwd"), format!("agent:x:{}:0::/agent:/\n", rustix::process::getuid().as_raw()));
        person.answers("once", ask()).exits(0);
        assert!(root.join("agent/.local/share/countersign").is_dir());
    });
}

#[test]
fn hooks_and_the_login_entry_follow_an_app_image_that_is_upgraded_and_moved() {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        let (content, first, second) = (laptop.path("content"), laptop.path("1.AppImage"), laptop.path("2.AppImage"));
        for name in ["countersign", "countersign-desktop", "countersign-lite"] {
            put_program(&laptop, &binary(name), &content.join(name));
        }
        // As the real runtime does, it shows its files in a new place, and only while the app runs.
        let mount = r#"export APPIMAGE=$0 APPDIR=${0%/*}/mount$$; mv "${0%/*}/content" "$APPDIR""#;
        put_script(
            &laptop,
            &first,
            &format!(r#"{mount}; "$APPDIR/countersign-desktop" "$@"; mv "$APPDIR" "${{0%/*}}/content""#),
        );
        let quit = || {
            ui(&["tray-click", "Quit"]);
            eventually("the unmount", || content.exists().then_some(()));
        };
        let entry = laptop.user_folder().join(".config/autostart/countersign.desktop");
        let starts_at_login = |image: &Path| {
            let names_it = |entry: &String| entry.contains(image.to_str().unwrap());
            eventually("the login entry", || fs::read_to_string(&entry).ok().filter(names_it));
        };

        write(&laptop.user_folder().join(".claude/settings.json"), "{}");
        let _app = Running::start(&mut laptop.program(&first));
        ui(&["click", WINDOW, "Gate Claude Code"]);
        sees(&["text", WINDOW], "Gated from its next start");
        ui(&["click", WINDOW, "Start at login"]);
        starts_at_login(&first);
        quit();

        let hook = installed_hook(&laptop, "make deploy");
        dialog_shows("make deploy");
        click("Allow once");
        hook.end().decides("allow");
        quit();

        put_script(&laptop, &content.join("countersign-lite"), "echo the new program");
        fs::rename(&first, &second).unwrap();
        let _app = Running::start(laptop.program(&second).arg("--background"));
        starts_at_login(&second);
        installed_hook(&laptop, "make deploy").end().says("the new program");
        quit();
    });
}

#[test]
fn an_app_that_is_upgraded_while_it_runs_still_opens_its_window() {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        let app = laptop.path("bin/countersign-desktop");
        put_program(&laptop, &binary("countersign-desktop"), &app);
        let _app = Running::start(laptop.program(&app).arg("--background"));
        sees(&["tray"], "No requests waiting");
        put_program(&laptop, &binary("countersign-desktop"), &app);
        ui(&["tray-click", "Open Countersign"]);
        sees(&["text", WINDOW], "Welcome to Countersign");
    });
}

#[test]
fn shells_complete_commands_and_options() {
    let machine = Machine::default();
    let script = machine.run(&["completions", "bash"]).exits(0).out;
    for (line, offered) in [("ru", "rules"), ("rules im", "import"), ("invite --for codex-", "codex-cloud")] {
        let complete = format!(
            "{script}\nCOMP_WORDS=(countersign {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))\n\
             _countersign countersign \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        assert_eq!(Running::fed(&mut machine.program("bash"), complete).end().out.trim(), offered);
    }
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        machine.run(&["completions", shell]).exits(0).says("unattended");
    }
    machine.run(&["completions", "cmd"]).exits(2).says("bash");
}

#[test]
fn the_manual_has_a_page_for_every_command_in_the_help() {
    let machine = Machine::default();
    machine.run(&["manual", "man/man1"]).exits(0);
    let page = |name: &str| fs::read_to_string(machine.project.join(format!("man/man1/{name}.1"))).expect(name);
    let help = machine.run(&["--help"]).exits(0).out;
    let listed = help.lines().take_while(|line| *line != "Options:").filter(|line| line.starts_with("  "));
    let commands: Vec<_> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands[0] == "install" && commands.contains(&"ask") && commands.contains(&"completions"));
    for command in commands.into_iter().filter(|command| *command != "help") {
        assert_has(&page("countersign"), &format!(r"countersign\-{command}(1)"));
        assert_has(&page(&format!("countersign-{command}")), ".SH SYNOPSIS");
    }
    assert_has(&page("countersign-rules-check"), r"\-\-shell");
    machine.run(&["manual", ".git/HEAD"]).exits(1).says("cannot write the manual to .git/HEAD");
}
