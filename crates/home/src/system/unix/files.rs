//! Modes, inodes and `rename`.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::files::optional;

pub fn create_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options for a file that only its owner may read.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

pub fn make_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, PermissionsExt::from_mode(0o700))
}

/// Lets everyone read a file or folder that was made private.
pub fn make_public(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, PermissionsExt::from_mode(if path.is_dir() { 0o755 } else { 0o644 }))
}

pub fn make_runnable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, PermissionsExt::from_mode(0o755))
}

/// Whether only root can change it, or put another in its place.
pub fn is_administrators(path: &Path) -> bool {
    path.ancestors().all(|step| step.metadata().is_ok_and(|about| about.uid() == 0 && about.mode() & 0o022 == 0))
}

/// Tells one version of a file from another without reading it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp(u64, u64, i64, i64);

pub fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|file| Stamp(file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// Tells a file or folder from a copy of it, and from another that has taken its place.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Identity(u64, u64, Option<std::time::SystemTime>);

pub fn identity(path: &Path) -> io::Result<Identity> {
    fs::metadata(path).map(|file| Identity(file.dev(), file.ino(), file.created().ok()))
}

/// A private file beside `path`, to take its place.
pub fn stage(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(path.parent().unwrap_or(path))
}

/// A file that is replaced keeps its permissions.
pub fn put_in_place(file: NamedTempFile, path: &Path) -> io::Result<()> {
    optional(fs::metadata(path))?.map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))?;
    Ok(file.persist(path).map(drop)?)
}

pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// A file as it was when it was opened, however it has been replaced since.
pub struct Opened(File);

impl Opened {
    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    pub fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }
}

pub fn free_bytes(path: &Path) -> Option<u64> {
    rustix::fs::statvfs(path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The one name of a file whose links have been followed already.
pub fn true_name(path: PathBuf) -> PathBuf {
    if cfg!(target_os = "macos") { as_the_disk_spells(path, Path::new("/System/Volumes/Data")) } else { path }
}

/// macOS ignores case, and has most top folders a second time in `data_volume`, with no link between the two. What
/// does not exist yet is kept as written.
fn as_the_disk_spells(path: PathBuf, data_volume: &Path) -> PathBuf {
    let file = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let named = path.ancestors().find_map(|start| {
        let real = start.canonicalize().ok()?;
        let usual = real.strip_prefix(data_volume).ok().map(|rest| Path::new("/").join(rest));
        let mut real = usual.filter(|usual| file(usual) == file(&real)).unwrap_or(real);
        real.extend(path.strip_prefix(start).ok()?);
        Some(real)
    });
    named.unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_the_data_volume_has_its_usual_name_only_if_that_is_the_same_file() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().canonicalize().unwrap();
        let (usual, volume) = (folder.join("key"), folder.join("volume"));
        let second = volume.join(usual.strip_prefix("/").unwrap());
        fs::create_dir_all(second.parent().unwrap()).unwrap();
        fs::write(&usual, "").unwrap();
        fs::write(&second, "").unwrap();
        assert_eq!(as_the_disk_spells(second.clone(), &volume), second);

        fs::remove_file(&second).unwrap();
        fs::hard_link(&usual, &second).unwrap();
        assert_eq!(as_the_disk_spells(second.clone(), &volume), usual);
        assert_eq!(as_the_disk_spells(second.join("new/file"), &volume), usual.join("new/file"));
    }
}
