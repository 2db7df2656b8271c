//! Changes to an agent's files, gathered first so that they can be shown, and so that a fault changes nothing.
//!
//! Each file is drafted as it would be without Countersign, and then with what is wanted now. So installing again
//! leaves nothing of an earlier installation behind.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use countersign_home::disk::physical;
use countersign_home::files;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hook::runs_our_hook;
use super::{InstallError, Plan, Step, undo};
use crate::dialects::Agent;
use crate::document::{self, Syntax};
use crate::servers::OWN_FILE_MIB;

/// What `install` found in each file, and what it left there.
#[derive(Default, Serialize, Deserialize)]
struct Receipt {
    files: BTreeMap<PathBuf, Written>,
}

/// In hex.
#[derive(Serialize, Deserialize)]
struct Written {
    before: Option<String>,
    after: String,
}

struct File {
    /// With links followed, so that a linked file stays linked.
    real: PathBuf,
    current: Option<Vec<u8>>,
    /// Without anything of ours.
    bare: Option<Vec<u8>>,
    wanted: Wanted,
    steps: Vec<String>,
}

enum Wanted {
    Settings(Value),
    /// A file that is ours alone, or none.
    Whole(Option<String>),
}

pub struct Draft {
    agent: &'static Agent,
    receipt: Receipt,
    receipt_path: PathBuf,
    files: BTreeMap<PathBuf, File>,
    plan: Plan,
}

pub(super) fn refused(path: &Path) -> impl Fn(String) -> InstallError {
    move |why| InstallError::Settings { path: path.into(), why }
}

/// A file of ours alone, and no settings.
pub(super) fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "js" || end == "sh")
}

impl Draft {
    pub(super) fn open(agent: &'static Agent, receipt_path: PathBuf) -> Result<Self, InstallError> {
        let receipt: Receipt = files::read_versioned(&receipt_path).ok().flatten().unwrap_or_default();
        let known: Vec<_> = receipt.files.keys().cloned().collect();
        let mut draft = Self { agent, receipt, receipt_path, files: BTreeMap::new(), plan: Plan::default() };
        known.iter().try_for_each(|path| draft.restore(path))?;
        Ok(draft)
    }

    fn file(&mut self, path: &Path) -> Result<&mut File, InstallError> {
        if !self.files.contains_key(path) {
            let file = self.load(path).map_err(refused(path))?;
            self.files.insert(path.into(), file);
        }
        Ok(self.files.get_mut(path).expect("it was just put there"))
    }

    fn load(&self, path: &Path) -> Result<File, String> {
        let (real, syntax) = (physical(path), Syntax::of(path));
        let current = document::bytes(&real, OWN_FILE_MIB)?;
        let file = |current, bare, wanted| Ok(File { real, current, bare, wanted, steps: Vec::new() });
        if is_script(path) {
            let bare = current.clone().filter(|bytes| !runs_our_hook(&String::from_utf8_lossy(bytes), self.agent));
            return file(current, bare, Wanted::Whole(None));
        }
        let written = self.receipt.files.get(path).and_then(|Written { before, after }| {
            Some((before.as_ref().map(hex::decode).transpose().ok()?, hex::decode(after).ok()?))
        });
        let read = |bytes: &Option<Vec<u8>>| syntax.read(bytes.as_deref().unwrap_or_default());
        let bare = match (&current, written) {
            (None, _) => None,
            (Some(current), Some((before, after))) if *current == after => before,
            (Some(bytes), written) => {
                let mut value = syntax.read(bytes)?;
                if let Some((before, after)) = &written {
                    undo::revert(&mut value, &read(before)?, &syntax.read(after)?);
                }
                undo::remove_ours(&mut value, self.agent);
                let was_ours_alone =
                    matches!(written, Some((None, _))) && value.as_object().is_some_and(|keys| keys.is_empty());
                (!was_ours_alone).then(|| syntax.rewrite(bytes, &value)).transpose()?
            }
        };
        let wanted = Wanted::Settings(read(&bare)?);
        file(current, bare, wanted)
    }

    /// Takes everything of ours out of the file.
    pub fn restore(&mut self, path: &Path) -> Result<(), InstallError> {
        self.file(path).map(drop)
    }

    pub fn value(&mut self, path: &Path) -> Result<&Value, InstallError> {
        Ok(if let Wanted::Settings(value) = &self.file(path)?.wanted { value } else { &Value::Null })
    }

    /// As the file is now, with whatever is ours.
    pub fn current(&mut self, path: &Path) -> Result<Value, InstallError> {
        Ok(self.file(path)?.current.as_deref().and_then(|bytes| Syntax::of(path).read(bytes).ok()).unwrap_or_default())
    }

    /// `what` says what `change` does, for the person.
    pub fn edit(
        &mut self,
        path: &Path,
        what: &str,
        change: impl FnOnce(&mut Value) -> Result<(), String>,
    ) -> Result<(), InstallError> {
        let file = self.file(path)?;
        if let Wanted::Settings(value) = &mut file.wanted {
            change(value).map_err(refused(path))?;
        }
        file.steps.extend(file.steps.iter().all(|step| step != what).then(|| what.to_owned()));
        Ok(())
    }

    /// A change to what is the person's, which `uninstall` does not undo. It must come before any other to the file.
    pub fn amend(&mut self, path: &Path, what: &str, change: impl FnOnce(&mut Value)) -> Result<(), InstallError> {
        let file = self.file(path)?;
        if let (Wanted::Settings(value), Some(bare)) = (&mut file.wanted, &mut file.bare) {
            change(value);
            *bare = Syntax::of(path).rewrite(bare, value).map_err(refused(path))?;
            file.steps.push(what.into());
        }
        Ok(())
    }

    pub fn set(&mut self, path: &Path, table: &[&str], key: &str, value: Value) -> Result<(), InstallError> {
        let what = format!("set {} to {value}", [table, &[key]].concat().join("."));
        self.edit(path, &what, |settings| {
            document::table_at(settings, table).map(|table| _ = table.insert(key.into(), value))
        })
    }

    /// An entry that is there already keeps its place, since an agent may know the others by theirs.
    pub fn add_hook(&mut self, path: &Path, event: &str, entry: Value) -> Result<(), InstallError> {
        let (agent, current) = (self.agent, self.current(path)?);
        let is_ours = |old: &Value| super::is_ours(old, agent) || super::is_ours(&old["hooks"][0], agent);
        let place = document::items(&current["hooks"][event]).iter().position(is_ours);
        self.edit(path, &format!("add a hook for {event}"), |settings| {
            document::add_to_list(settings, &["hooks"], event, entry)?;
            let later =
                settings["hooks"][event].as_array_mut().zip(place).and_then(|(list, place)| list.get_mut(place..));
            if let Some(later @ [_, ..]) = later {
                later.rotate_right(1);
            }
            Ok(())
        })
    }

    pub fn write(&mut self, path: &Path, what: &str, text: String) -> Result<(), InstallError> {
        let file = self.file(path)?;
        if file.bare.is_some() {
            return Err(refused(path)("it is not Countersign's; give it another name".into()));
        }
        (file.wanted, file.steps) = (Wanted::Whole(Some(text)), vec![what.into()]);
        Ok(())
    }

    pub(super) fn remark(&mut self, remark: String) {
        self.plan.remarks.extend((!self.plan.remarks.contains(&remark)).then_some(remark));
    }

    /// For a file of Countersign's own.
    pub(super) fn keep(&mut self, path: PathBuf, bytes: Option<Vec<u8>>) {
        self.plan.writes.push((path, bytes));
    }

    pub(super) fn finish(self) -> Result<Plan, InstallError> {
        let (mut plan, mut receipt, mut writes) = (self.plan, Receipt::default(), Vec::new());
        for (path, file) in self.files {
            let after = file.bytes(Syntax::of(&path)).map_err(refused(&path))?;
            if let Some(after) = after.as_ref().filter(|after| Some(*after) != file.bare.as_ref()) {
                receipt
                    .files
                    .insert(path.clone(), Written { before: file.bare.map(hex::encode), after: hex::encode(after) });
            }
            if after != file.current {
                let what = if file.steps.is_empty() { vec!["take Countersign out".into()] } else { file.steps };
                plan.steps.push(Step { file: path, what });
                plan.read.push((file.real.clone(), file.current));
                writes.push((file.real, after));
            }
        }
        // Settings never name a script that is not there.
        writes.sort_by_key(|(path, bytes)| is_script(path) != bytes.is_some());
        // Whenever a crash comes, the receipt is there for every file that has been changed.
        match receipt.files.is_empty() {
            true => writes.push((self.receipt_path, None)),
            false => writes.insert(0, (self.receipt_path, Some(files::versioned(&receipt)))),
        }
        plan.writes.extend(writes);
        Ok(plan)
    }
}

impl File {
    fn bytes(&self, syntax: Syntax) -> Result<Option<Vec<u8>>, String> {
        let wanted = match &self.wanted {
            Wanted::Settings(wanted) => wanted,
            Wanted::Whole(text) => return Ok(text.clone().map(String::into_bytes).or(self.bare.clone())),
        };
        if syntax.read(self.bare.as_deref().unwrap_or_default())? == *wanted {
            return Ok(self.bare.clone());
        }
        let blank: &[u8] = if syntax == Syntax::Json { b"{}\n" } else { b"" };
        syntax.rewrite(self.current.as_deref().unwrap_or(blank), wanted).map(Some)
    }
}
