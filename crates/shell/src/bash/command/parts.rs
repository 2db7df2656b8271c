//! Makes a command's parts: itself, its files and its folder.

use std::path::Path;

use countersign_core::activity::Activity;
use countersign_core::defaults;
use countersign_core::files::Kind;
use countersign_core::part::{Command, Part, Standing};
use countersign_core::places::Place;
use countersign_core::search::has_token;
use countersign_core::text::is_among;

use super::Context;
use crate::bash::operands::Named;
use crate::bash::{Analysis, Folders, remotes};
use crate::git;
use crate::programs::{Role, Usage};
use crate::word::ShellWord;

impl Analysis<'_> {
    pub(super) fn add_command(
        &mut self,
        typed: &[ShellWord],
        usage: &mut Usage,
        assignments: &[ShellWord],
        context: &Context<'_>,
        at: &Folders,
    ) {
        let origin = self.surroundings.origin;
        let (mut places, urls) = remotes::follow(usage, origin);
        let mut named = Named { usage, at, parts: urls, has_unknown: false };
        self.name_files(&mut named);
        assignments.iter().for_each(|assignment| self.mention(assignment, &mut named));
        let Named { usage, mut parts, has_unknown, .. } = named;

        let is_own = |folder: &&Path| {
            let file = self.surroundings.file(folder);
            countersign_core::part::inside(&origin.project.root, file.in_this_worktree()).is_some()
        };
        let others: Vec<_> = at.each().filter(|folder| !is_own(folder)).collect();
        let is_looking = usage.form.activity() == Activity::Looks;
        let uses_its_folder = !is_looking
            || usage.has("repository")
            || usage.could_have(Role::Name) && usage.with_role(Role::Name).next().is_none();
        if *at == Folders::Anywhere && uses_its_folder {
            parts.push(Part::Unknown("the folder that it runs in is only known when it runs".into()));
        }
        let is_elsewhere = !is_looking && !others.is_empty();
        if usage.form.activity() <= Activity::Everyday {
            places.clear();
        }
        for folder in others.iter().filter(|_| uses_its_folder) {
            if is_looking {
                parts.extend(self.surroundings.file_parts(folder, Part::Read));
            } else if self.place_of(folder) != Place::Scratch {
                places.push(self.surroundings.file(folder).real);
            }
        }
        if usage.has("repository") {
            let hazard =
                at.each().find_map(|folder| git::hazard(&self.surroundings.physical(folder), self.surroundings.files));
            match hazard {
                Some(why) => parts.push(Part::Unknown(why.into())),
                None => parts.extend(self.git_output(usage, at)),
            }
            let shows_settings =
                usage.form.verb.get(1).is_some_and(|verb| is_among("remote config", verb)) && !is_looking;
            let settings = at
                .each()
                .filter(|_| shows_settings)
                .filter_map(|folder| git::settings_of(folder, self.surroundings.files));
            let with_token = settings.filter(|file| has_token(file, self.surroundings.files));
            parts.extend(with_token.flat_map(|file| self.surroundings.file_parts(&file, Part::Read)));
        }

        let mut form = usage.form.clone();
        form.variables.extend(context.assignments.iter().map(|assignment| assignment.text.clone()));
        if let Some(words) = usage.words_for("global") {
            form.beyond.extend_from_slice(words);
            places.push("the whole machine".into());
        }
        form.place = (!places.is_empty()).then(|| places.join(", "));
        // To change something elsewhere is also to read there.
        if form.activity() > Activity::ReadsElsewhere {
            form.activities.retain(|activity| *activity != Activity::ReadsElsewhere);
        }
        let is_harmless = is_looking && !has_unknown && defaults::applies_in(origin);
        let to_words = |words: &[ShellWord]| words.iter().map(ShellWord::to_word).collect();
        let command = self.add(Part::Command(Box::new(Command {
            assignments: to_words(assignments),
            launched_by: to_words(&context.launched_by),
            words: to_words(typed),
            standing: if is_harmless { Standing::Harmless } else { Standing::NeedsAllow },
            is_elsewhere,
            names_unknown_files: has_unknown,
            form,
        })));
        for mut part in parts {
            part.file_mut()
                .and_then(|file| file.argument.as_mut())
                .into_iter()
                .for_each(|argument| argument.command = command);
            self.add(part);
        }
    }

    /// Copying or moving plain files puts no link anywhere.
    pub(super) fn note_links(&mut self, name: &str, usage: &Usage, at: &Folders) {
        let paths = |roles: &[Role]| -> Vec<_> {
            let words = roles.iter().flat_map(|role| usage.with_role(*role));
            words.flat_map(|word| self.paths_of(word, at).unwrap_or_default()).collect()
        };
        let is_plain = |path: &std::path::PathBuf| {
            let in_its_folder =
                path.parent().zip(path.file_name()).map(|(folder, name)| self.surroundings.physical(folder).join(name));
            self.surroundings.files.kind(path) != Some(Kind::Folder)
                && in_its_folder == Some(self.surroundings.physical(path))
        };
        if is_among("cp mv", name)
            && usage.words_for("links").is_some_and(<[_]>::is_empty)
            && paths(&[Role::Read, Role::Remove]).iter().all(is_plain)
        {
            return;
        }
        let targets = paths(&[Role::Write, Role::Destination]);
        let targets = if targets.is_empty() { at.each().map(Path::to_owned).collect() } else { targets };
        let real: Vec<_> = targets.iter().map(|path| self.surroundings.physical(path)).collect();
        self.moved.extend(real);
    }
}
