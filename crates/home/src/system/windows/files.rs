//! Access lists, the many names of one file, and files that cannot be replaced while they are open.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use countersign_core::files::is_remote;
use tempfile::NamedTempFile;
use windows_sys::Win32::Foundation::{ERROR_SHARING_VIOLATION, GENERIC_READ, GENERIC_WRITE};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, CREATE_NEW, CreateDirectoryW, CreateFileW, FILE_ATTRIBUTE_NORMAL,
    FILE_FLAG_BACKUP_SEMANTICS, FILE_SHARE_DELETE, FILE_SHARE_READ, GetDiskFreeSpaceExW, GetFileInformationByHandle,
};

use super::security::{self, Access};
use super::{is_error, owned, succeeded, wide};

/// How long a reader or a virus scanner may keep a file from being replaced.
const REPLACE_TIMEOUT: Duration = Duration::from_secs(2);

/// In the form that lifts the limit of 260 characters. Its folder must exist.
fn long(path: &Path) -> io::Result<Vec<u16>> {
    let path = std::path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::NotFound)?;
    Ok(wide(folder.canonicalize()?.join(name)))
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| *folder != Path::new("") && !folder.is_dir()).collect();
    for folder in missing.into_iter().rev() {
        let (name, access) = (long(folder)?, Access::private_file()?);
        // SAFETY: the name is terminated, and the descriptor outlives the call.
        let created = succeeded(unsafe { CreateDirectoryW(name.as_ptr(), &access.attributes()) });
        created.or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

pub fn make_private(folder: &Path) -> io::Result<()> {
    Access::private_file()?.give_to(folder)
}

/// Options for a file that is as private as its folder.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options
}

/// Lets everyone read a file or folder that was made private, if they may read the folder that it is in.
pub fn make_public(path: &Path) -> io::Result<()> {
    security::inherit_access(path)
}

/// Tells one version of a file from another without reading it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp([u32; 5]);

fn about(path: &Path) -> io::Result<BY_HANDLE_FILE_INFORMATION> {
    let file = File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?;
    let mut about = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `about` is writable.
    succeeded(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut about) }).map(|()| about)
}

pub fn stamp(path: &Path) -> Option<Stamp> {
    let about = about(path).ok()?;
    let written = about.ftLastWriteTime;
    let (high, low) = (written.dwHighDateTime, written.dwLowDateTime);
    Some(Stamp([about.nFileIndexHigh, about.nFileIndexLow, about.nFileSizeLow, high, low]))
}

/// Tells a file or folder from a copy of it, and from another that has taken its place.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Identity([u32; 3]);

pub fn identity(path: &Path) -> io::Result<Identity> {
    about(path).map(|about| Identity([about.dwVolumeSerialNumber, about.nFileIndexHigh, about.nFileIndexLow]))
}

/// A file beside `path`, to take its place. It has the access list of `path`, or else is private.
pub fn stage(path: &Path) -> io::Result<NamedTempFile> {
    let access = Access::of_file(path).or_else(|_| Access::private_file())?;
    tempfile::Builder::new().make_in(path.parent().unwrap_or(path), |path| {
        let (name, attributes) = (long(path)?, access.attributes());
        let (uses, shares) = (GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE);
        // SAFETY: the name is terminated, and the descriptor outlives the call.
        unsafe {
            owned(CreateFileW(name.as_ptr(), uses, shares, &attributes, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, null_mut()))
        }
        .map(File::from)
    })
}

pub fn put_in_place(file: NamedTempFile, path: &Path) -> io::Result<()> {
    let is_in_use =
        |error: &io::Error| error.kind() == ErrorKind::PermissionDenied || is_error(error, ERROR_SHARING_VIOLATION);
    let (mut staged, started) = (file.into_temp_path(), Instant::now());
    while let Err(error) = fs::rename(&staged, path) {
        if !is_in_use(&error) || started.elapsed() > REPLACE_TIMEOUT {
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    staged.disable_cleanup(true);
    Ok(())
}

/// NTFS keeps its changes to names in one log, and flushing a file writes that log out as far as the file's last change.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    let open = |path| File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path);
    // Not every file system can flush a folder.
    let flush = |path| open(path).and_then(|file| file.sync_all());
    flush(path.parent().unwrap_or(path)).or_else(|_| flush(path))
}

/// A file as it was when it was opened. It is read at once, since an open file may keep a newer one from its place.
pub struct Opened(Vec<u8>);

impl Opened {
    pub fn open(path: &Path) -> io::Result<Self> {
        fs::read(path).map(Self)
    }

    pub fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        Some(self.0.get(usize::try_from(offset).ok()?..)?.get(..length)?.to_vec())
    }
}

pub fn free_bytes(path: &Path) -> Option<u64> {
    let (folder, mut free) = (wide(path.ancestors().find(|folder| folder.is_dir())?), 0);
    // SAFETY: the name is terminated, and null declines the other two figures.
    succeeded(unsafe { GetDiskFreeSpaceExW(folder.as_ptr(), &mut free, null_mut(), null_mut()) }).ok().map(|()| free)
}

/// The one name of a file whose links have been followed already: with no short names such as `PROGRA~1`, and on its
/// real drive. What does not exist yet is kept as written.
pub fn true_name(path: PathBuf) -> PathBuf {
    if is_remote(&path) || !path.is_absolute() {
        return path;
    }
    let named = path.ancestors().find_map(|start| {
        let real = start.canonicalize().ok()?.into_os_string().into_string().ok()?;
        let mut real = PathBuf::from(match real.strip_prefix(r"\\?\UNC\") {
            Some(share) => format!(r"\\{share}"),
            None => real.trim_start_matches(r"\\?\").to_owned(),
        });
        real.extend(path.strip_prefix(start).ok()?);
        Some(real)
    });
    named.unwrap_or(path)
}

pub fn make_runnable(path: &Path) -> io::Result<()> {
    make_public(path)
}

/// Whether only an administrator can change it, or put another in its place.
pub fn is_administrators(path: &Path) -> bool {
    path.starts_with(r"C:\Program Files")
}
