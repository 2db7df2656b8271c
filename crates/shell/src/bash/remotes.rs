//! The hosts, repositories and branches that a command's arguments name.

use countersign_core::activity::{Activity, is_this_machine, names_any};
use countersign_core::call::{Origin, ProjectId};
use countersign_core::part::Part;
use countersign_core::rule::normal_url;

use crate::programs::{Role, Usage};
use crate::word::ShellWord;

/// To push to a remote of such a name is to deploy, which an answer for `origin` does not cover.
const DEPLOYING_REMOTES: &str = "heroku dokku azure deploy live prod production staging";

/// Returns the places that it works on, and a part for each URL.
pub fn follow(usage: &mut Usage, origin: &Origin) -> (Vec<String>, Vec<Part>) {
    let (mut places, mut parts) = (Vec::new(), Vec::new());
    for (role, word) in usage.arguments.clone() {
        let typed = std::slice::from_ref(&word.source);
        // What comes before the first expansion.
        let settled = word.known().unwrap_or_else(|| word.text.split(['$', '`']).next().unwrap_or(""));
        match role {
            Role::Url => match address(settled, word.is_run_time) {
                Some(url) => {
                    usage.raise(if is_this_machine(&url) { Activity::Everyday } else { Activity::ReadsElsewhere }, &[]);
                    places.extend(url.host_str().map(str::to_owned));
                    parts.push(Part::Reaches(url.into()));
                }
                None if settled.starts_with("file:") => usage.raise(Activity::Dangerous, typed),
                None => usage.raise(Activity::Unknown, typed),
            },
            Role::Remote | Role::Place | Role::Repo if word.has_any_start => usage.raise(Activity::Unknown, typed),
            Role::Remote if word.text.contains([':', '/']) && ProjectId::of_remote(&word.text) != origin.project.id => {
                usage.raise(Activity::ReadsElsewhere, &[]);
                usage.form.beyond.push(word.text.clone());
                places.push(ProjectId::of_remote(&word.text).0);
            }
            Role::Remote if usage.could_have(Role::Refspec) && !word.text.contains([':', '/']) => {
                places.extend(names_any(DEPLOYING_REMOTES, &word.text).then(|| word.text.clone()))
            }
            Role::Read | Role::Write | Role::Destination if usage.form.activity() == Activity::ChangesRemote => {
                let way = if role == Role::Read { "from" } else { "to" };
                places.extend(far_end(&word.text).map(|far| format!("{far} ({way})")));
            }
            Role::Repo => {
                let is_own = |name: &String| {
                    origin.project.id.0.to_lowercase().ends_with(&format!("/{name}"))
                        && !origin.project.id.0.starts_with('/')
                };
                if let Some(other) = repository(&word.text).filter(|name| !is_own(name)) {
                    usage.raise(Activity::ReadsElsewhere, &[]);
                    places.push(other);
                }
            }
            Role::Place => places.push(word.text.clone()),
            Role::Refspec => usage.form.values.extend(branches(&word, origin)),
            _ => {}
        }
    }
    // With nothing named, git pushes the present branch to `origin`.
    if usage.could_have(Role::Refspec) && usage.with_role(Role::Refspec).next().is_none() {
        let remote = usage.with_role(Role::Remote).next().is_none().then(|| "origin".to_owned());
        usage.form.values.extend(origin.project.branch.clone().into_iter().chain(remote));
    }
    places.extend(usage.environment.clone());
    places.sort();
    places.dedup();
    (places, parts)
}

/// The host of `host:path`, or the bucket of `s3://bucket/path`.
fn far_end(file: &str) -> Option<&str> {
    let (start, rest) = file.split_once(':').filter(|(start, _)| start.len() > 1 && !start.contains('/'))?;
    rest.strip_prefix("//").map_or(Some(start), |rest| rest.split('/').next())
}

/// With `is_cut`, more text follows when it runs, so the host counts only if it has ended.
fn address(text: &str, is_cut: bool) -> Option<url::Url> {
    let whole = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let rest = whole.split_once("://")?.1;
    let authority = rest.split(['/', '?', '#']).next()?;
    // Programs differ on where such a host ends.
    let is_plain = !authority.contains(['\\', '{', '@']) && (!is_cut || authority.len() < rest.len());
    normal_url(&whole).filter(|_| is_plain)
}

/// `owner/name` in lower case, or the start of an API's path. `None` for what can only mean the project's own.
fn repository(text: &str) -> Option<String> {
    let text = text.to_lowercase();
    let path = text.split_once("://").map_or(&text[..], |(_, rest)| rest.split_once('/').map_or("", |(_, path)| path));
    let steps: Vec<_> = path.split('?').next()?.split('/').filter(|step| !step.is_empty()).collect();
    let is_foreign_host = text.contains("://")
        && !["://github.com/", "://api.github.com/", "://gitlab.com/"].iter().any(|host| text.contains(host));
    match steps[..] {
        _ if is_foreign_host || steps.contains(&"..") => {
            Some(text.split('?').next()?.split('/').take(5).collect::<Vec<_>>().join("/"))
        }
        ["repos", "{owner}" | ":owner", "{repo}" | ":repo", ..] => None,
        ["repos" | "github.com", owner, name, ..] => Some(format!("{owner}/{name}")),
        [host, ..] if host.contains('.') => Some(steps.iter().take(3).copied().collect::<Vec<_>>().join("/")),
        ["user"] | ["users" | "search" | "gists" | "notifications", ..] => Some(steps[0].to_owned()),
        [owner, name, ..] => Some(format!("{owner}/{}", name.trim_end_matches(".git"))),
        _ => None,
    }
}

/// The branches that a refspec such as `+HEAD:refs/heads/main` is about.
fn branches(refspec: &ShellWord, origin: &Origin) -> Vec<String> {
    let target = refspec.text.trim_start_matches('+').rsplit(':').next().unwrap_or("");
    match target.trim_start_matches("refs/").trim_start_matches("heads/") {
        "HEAD" | "@" => Vec::from_iter(origin.project.branch.clone()),
        name => vec![name.to_owned()],
    }
}
