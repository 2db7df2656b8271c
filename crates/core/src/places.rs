//! What a file's path says of it: where it lies, whether it holds secrets, and whether something will run it later.

use fast_glob::glob_match;

use crate::call::Origin;
use crate::defaults;
use crate::part::{FilePath, inside};
use crate::text::is_among;

/// Names of files that hold secrets, and of folders that hold only those.
const SECRET_NAMES: &str = ".env .env[._-]* *.env .envrc .flaskenv .dev.vars .dev.vars.* *.pem *.key *.p8 *.p12 *.pfx *.ppk \
                            *.jks *.keystore *.kdbx *.keytab *.ovpn *.keychain *.keychain-db *.tfstate *.tfstate.* *.tfvars \
                            *.tfvars.json id_rsa* id_dsa* id_ecdsa* id_ed25519* .npmrc .netrc _netrc .pypirc .pgpass .my.cnf \
                            .htpasswd .git-credentials .dockercfg .s3cfg .boto .vault-token .vault_pass* .terraformrc \
                            .sentryclirc .ssh .aws .azure .gnupg .kube .password-store .secret .secrets .secrets.* *.secret \
                            *.secrets secrets kubeconfig kubeconfig.* *.kubeconfig credentials .credentials.json \
                            .claude.json secret*.{json,yml,yaml,toml,txt,properties,ini} \
                            *[._-]secret{,s}.{json,yml,yaml,toml} *credentials*.{json,yml,yaml,toml,csv,ini,xml} \
                            client_secret*.json service{-,_,}account*.json *-adminsdk-*.json token.json local.settings.json \
                            key.properties keystore.properties wp-config.php .*_history .envrc.* .envs .env~ \
                            *.env.{bak,backup,old,local,prod,production} env.{local,prod,production,staging} \
                            {*.,}{private,cypress}.env.json .secret[._-]* .secrets_* *.{key,pem}.{bak,old} *.secret.exs \
                            *.decrypt.private.php *[._-]secret{,s}.{txt,properties} \
                            secret{,s}.{xcconfig,plist,config,sh,zsh,enc} credentials.{txt,properties} .credentials \
                            {*[._-],}creds{,-*}.json {*[._-],}{api{_,-,}key{,s},token}.txt \
                            {*db_,*root_,admin_,}password{,s}.txt api{_,-,}key{,s}.json {key,sa}.json ???*-sa.json \
                            {*-,}{sa,gcp,account,private,api}-key.json token.{pickle,pkl} .token .*_token .*secret_key \
                            {*[._-],}{deploy,ssh,private}[_-]key {.,.ansible-,}vault[_-]pass{,word}{,.txt} \
                            kubeconfig[_-]*.{yml,yaml,conf} kubeconfig[_-]{dev,prod,production,staging} \
                            *[_-]kubeconfig{,.yml,.yaml} talosconfig k3s.yaml *.tfplan *.pkrvars.hcl acme.json rclone.conf \
                            .dockerconfigjson rootkey.csv *accesskeys.csv kaggle.json .databrickscfg .modal.toml .renviron \
                            .httr-oauth .pg_service.conf .mylogin.cnf .authinfo .rbenv-vars .erlang.cookie .clasprc.json \
                            .runtimeconfig.json local_settings.py settings.local.php {signing,sentry}.properties secring.gpg \
                            *.snk *.publishsettings *.pubxml.user .mnemonic mnemonic.txt *keypair.json";

/// The same, where it takes more than a name to tell. A remote's URL can hold a token.
const SECRET_PATHS: &str = "auth.json **/{.*,opencode,composer}/auth.json **/.git/**/config **/.docker/config.json \
                            **/.config/{gh,glab-cli,gcloud,hub,op,rclone,sops,doctl}/** **/.m2/settings.xml \
                            **/.gradle/gradle.properties **/.local/share/keyrings/** **/library/keychains/** **/.mozilla/** \
                            **/{chrome,google-chrome,chromium,firefox}/**/{cookies,cookies.sqlite,login?data,logins.json} \
                            /etc/{shadow,gshadow,sudoers} /etc/ssh/*_key /etc/ssl/private/** /proc/**/environ \
                            **/bootstrap/cache/config.php **/app/etc/env.php **/.bundle/config **/.dvc/config.local \
                            **/.dbt/profiles.yml **/{group,host}_vars/**/vault{,.yml,.yaml} **/age/keys.txt \
                            **/playwright/.auth/** **/.vscode/sftp.json";

/// These make a secret's name that of a sample.
const SAMPLE_ENDINGS: &str = "example sample template dist defaults schema pub";
/// Source code lives in folders called `secrets` too, though not in `.ssh`.
const CODE_ENDINGS: &str = "md js mjs ts tsx jsx py rb php rs go java kt swift cs c h cpp";

/// Files and folders whose content git, a shell, an editor or an agent runs by itself.
const RUNS_LATER: &str = ".git .gitconfig .githooks .husky .pre-commit-config.yaml .envrc .lefthook .lefthook-local \
                          mise.toml .mise.toml .mise devcontainer.json .claude .mcp.json .codex .gemini .qwen .bashrc \
                          .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile .zlogin \
                          .zlogout config.fish .vimrc .exrc .nvim.lua .tmux.conf .ssh launchagents launchdaemons .git-hooks \
                          githooks .vite-hooks .cargo-husky .huskyrc .pre-commit-config.yml prek.toml .overcommit.yml \
                          captainhook.json .simple-git-hooks.json .envrc.local .envrc.private .zshrc.local .bashrc.local \
                          .devcontainer.json .dir-locals.el .nvimrc .lazy.lua .rprofile .aider.conf.yml .crush.json";
const RUNS_LATER_PATHS: &str = "**/.vscode/{tasks,launch,settings,mcp}.json **/.zed/{tasks,settings}.json \
                                **/.idea/{workspace.xml,runconfigurations/**} **/.cursor/*.json \
                                **/{,.}lefthook{,-local}.{yml,yaml,toml,json} **/{,.}mise.*.toml \
                                **/mise/{config*.toml,conf.d/**} **/.config/{autostart,systemd,fish,git,mise}/** \
                                /etc/{profile,cron}*/** /etc/{profile,crontab} **/.{cursor,kiro,clinerules,kamal}/hooks/** \
                                **/.windsurf/hooks.json **/.{roo,amazonq,kiro/settings,junie/mcp}/mcp.json \
                                **/.continue/mcpservers/** **/.factory/{settings,mcp}.json **/.opencode/tool{,s}/** \
                                **/.idea/watchertasks.xml **/.zed/debug.json";

const CLAUDES_OWN_FOLDERS: &str =
    "agent* command* skill* rule* hook* plugin* output-style* workflow* routine* schedule*";

/// Below the home folder: what agents write for themselves, and what they are given to read.
const AGENTS_NOTES: &str = ".claude/{plans,projects/*/memory}/**/*.md .codex/memories/**/*.md .qwen/plans/*.md";
const AGENTS_LIBRARY: &str = ".claude/{plans,todos,tasks,teams,skills,plugins,agents,commands,rules} .claude/claude.md \
                              .claude/projects/*/{memory,*/tool-results} .codex/{skills,memories,plugins,prompts,agents.md} \
                              .agents/skills .{gemini,qwen}/{skills,tmp/*/tool-outputs} .copilot/skills .hermes/skills \
                              .local/share/opencode/tool-output";

const TEMPORARY_FOLDERS: [&str; 4] = ["/tmp", "/private/tmp", "/var/tmp", "/private/var/tmp"];
const TEMPORARY_PATHS: &str = "{/private,}/var/folders/*/*/t/** /*/users/*/appdata/local/temp/**";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In any of its worktrees.
    Project,
    AgentsNotes,
    AgentsLibrary,
    Scratch,
    Elsewhere,
}

fn is_any(globs: &str, text: &str) -> bool {
    // Most globs are ruled out by their first or last letter, which is far cheaper than matching.
    let may_be = |own: Option<&u8>, other| own.is_some_and(|own| b"*?[]{}".contains(own) || Some(own) == other);
    let may_match = |glob: &&str| {
        may_be(glob.as_bytes().first(), text.as_bytes().first())
            && may_be(glob.as_bytes().last(), text.as_bytes().last())
    };
    globs.split_ascii_whitespace().filter(may_match).any(|glob| glob_match(glob, text))
}

impl FilePath {
    pub fn place(&self, origin: &Origin) -> Place {
        if defaults::applies_in(origin) && inside(&origin.project.root, self.in_this_worktree()).is_some() {
            return Place::Project;
        }
        let Some(in_home) = origin.user_home.as_deref().and_then(|home| inside(home, &self.real)) else {
            return if is_scratch(&self.real, origin) { Place::Scratch } else { Place::Elsewhere };
        };
        let in_home = in_home.to_lowercase();
        let is_in = |glob: &str| glob_match(glob, &in_home) || glob_match(format!("{glob}/**"), &in_home);
        match () {
            () if is_any(AGENTS_NOTES, &in_home) => Place::AgentsNotes,
            () if AGENTS_LIBRARY.split_whitespace().any(is_in) => Place::AgentsLibrary,
            () if is_any(TEMPORARY_PATHS, &self.real.to_lowercase()) => Place::Scratch,
            () => Place::Elsewhere,
        }
    }

    pub fn is_secret(&self, origin: &Origin) -> bool {
        self.telling_names(origin).any(|name| is_secret_path(&name))
    }

    pub fn runs_later(&self, origin: &Origin) -> bool {
        self.telling_names(origin).any(|name| !later_running_steps(&name).is_empty())
    }

    /// Each of its names in lower case, without the folders that hold the project: those say nothing of the file.
    pub(crate) fn telling_names(&self, origin: &Origin) -> impl Iterator<Item = String> {
        let root = Some(origin.project.root.as_str()).filter(|root| root.len() > 1);
        let names = std::iter::once(self.in_this_worktree()).chain(self.aliases.iter().map(String::as_str));
        names.map(move |name| root.and_then(|root| inside(root, name)).unwrap_or(name).to_lowercase())
    }
}

/// `path` is in lower case.
pub(crate) fn is_secret_path(path: &str) -> bool {
    let is_harmless = |name: &str| {
        let mut endings = name.rsplit('.').take(name.matches('.').count());
        endings.next().is_some_and(|last| is_among(SAMPLE_ENDINGS, last))
            || endings.any(|inner| is_among("example sample template", inner))
    };
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_code = name.rsplit_once('.').is_some_and(|(_, ending)| is_among(CODE_ENDINGS, ending));
    let is_secret_folder =
        |step: &str| is_any(SECRET_NAMES, step) && (step.starts_with('.') || !(is_code || is_harmless(name)));
    (is_any(SECRET_NAMES, name) && !is_harmless(name))
        || (!name.ends_with(".pub") && folders.split('/').any(is_secret_folder))
        || is_any(SECRET_PATHS, path)
}

/// The steps of `path`, which is in lower case, that make it a file which runs later.
pub(crate) fn later_running_steps(path: &str) -> Vec<&str> {
    // Claude Code keeps whole checkouts in there.
    let path = path.rsplit_once(".claude/worktrees/").map_or(path, |(_, rest)| rest);
    // People keep plans and notes beside the folders from which it takes commands and instructions.
    let is_a_note = |(folder, rest): &(&str, &str)| {
        rest.ends_with(".md") && !rest.ends_with("claude.md") && !is_any(CLAUDES_OWN_FOLDERS, folder)
    };
    let note = path.strip_prefix(".claude/").and_then(|rest| rest.split_once('/')).filter(is_a_note);
    let path = if note.is_some() { &path[".claude/".len()..] } else { path };
    if glob_match("**/.claude/plans/*.md", path) {
        return Vec::new();
    }
    let is_marked = |step: &&str| {
        step.starts_with('.') || *step == "etc" || ["lefthook", "mise"].iter().any(|tool| step.starts_with(tool))
    };
    let by_path = is_any(RUNS_LATER_PATHS, path).then(|| path.split('/').filter(is_marked)).into_iter().flatten();
    path.split('/').filter(|step| !step.is_empty() && is_among(RUNS_LATER, step)).chain(by_path).collect()
}

/// A folder there that holds the project or the home folder is no more scratch than they are.
fn is_scratch(path: &str, origin: &Origin) -> bool {
    let holds_work = |folder: &str| {
        [Some(&origin.project.root), origin.user_home.as_ref()]
            .into_iter()
            .flatten()
            .any(|own| inside(folder, own).is_some())
    };
    match TEMPORARY_FOLDERS.iter().find_map(|folder| Some((folder, inside(folder, path)?))) {
        Some((_, "")) => true,
        Some((folder, rest)) => !holds_work(&format!("{folder}/{}", rest.split('/').next().unwrap_or(rest))),
        None => is_any(TEMPORARY_PATHS, &path.to_lowercase()),
    }
}
