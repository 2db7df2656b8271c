//! Who this user is, and access lists that admit nobody else.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetNamedSecurityInfoW,
    GetSecurityInfo, SDDL_REVISION_1, SE_FILE_OBJECT, SE_KERNEL_OBJECT, SetNamedSecurityInfoW,
};
use windows_sys::Win32::Security::{
    ACL, ACL_REVISION, DACL_SECURITY_INFORMATION, GetSecurityDescriptorDacl, GetTokenInformation, InitializeAcl,
    OWNER_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, PSECURITY_DESCRIPTOR, PSID, SECURITY_ATTRIBUTES,
    TOKEN_DUPLICATE, TOKEN_QUERY, TOKEN_USER, TokenUser, UNPROTECTED_DACL_SECURITY_INFORMATION,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{owned, succeeded, wide};

pub fn own_token() -> io::Result<OwnedHandle> {
    let mut token = null_mut();
    // SAFETY: `token` is writable, and is a new handle if the call succeeds.
    unsafe {
        succeeded(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY | TOKEN_DUPLICATE, &mut token))?;
        owned(token)
    }
}

/// As `S-1-5-…`.
fn this_user() -> io::Result<String> {
    // Aligned for `TOKEN_USER`, with room for the longest SID.
    let (token, mut buffer, mut length) = (own_token()?, [0_u64; 16], 0);
    let (place, size) = (buffer.as_mut_ptr(), size_of_val(&buffer) as u32);
    // SAFETY: the buffer has the size that is given, and afterwards holds a `TOKEN_USER` and the SID it points to.
    unsafe {
        succeeded(GetTokenInformation(token.as_raw_handle(), TokenUser, place.cast(), size, &mut length))?;
        sid_text((*place.cast::<TOKEN_USER>()).User.Sid)
    }
}

/// # Safety
///
/// `sid` is null or points to a SID.
unsafe fn sid_text(sid: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: on success `text` is a terminated string, which is ours to free.
    unsafe {
        succeeded(ConvertSidToStringSidW(sid, &mut text))?;
        let length = (0..).take_while(|at| *text.add(*at) != 0).count();
        let result = String::from_utf16_lossy(std::slice::from_raw_parts(text, length));
        LocalFree(text.cast());
        Ok(result)
    }
}

fn status(code: u32) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code.cast_signed())) }
}

/// Only an administrator can make an object that another user owns.
pub fn is_own(object: &impl AsRawHandle) -> io::Result<bool> {
    let (mut owner, mut held, none) = (null_mut(), Access(null_mut()), null_mut());
    let (handle, what) = (object.as_raw_handle(), OWNER_SECURITY_INFORMATION);
    // SAFETY: `owner` points into `held`, which outlives its use.
    unsafe {
        status(GetSecurityInfo(handle, SE_KERNEL_OBJECT, what, &mut owner, null_mut(), none, none, &mut held.0))?;
        Ok(sid_text(owner)? == this_user()?)
    }
}

/// Drops a file's own access list, so that it has its folder's.
pub fn inherit_access(path: &Path) -> io::Result<()> {
    let (path, mut empty) = (wide(path), ACL::default());
    let what = DACL_SECURITY_INFORMATION | UNPROTECTED_DACL_SECURITY_INFORMATION;
    // SAFETY: an empty list is just its header, and the path is terminated.
    unsafe {
        succeeded(InitializeAcl(&mut empty, size_of::<ACL>() as u32, ACL_REVISION))?;
        status(SetNamedSecurityInfoW(path.as_ptr(), SE_FILE_OBJECT, what, null_mut(), null_mut(), &empty, null()))
    }
}

/// A security descriptor.
pub struct Access(PSECURITY_DESCRIPTOR);

impl Access {
    /// For this user and the system, as is all that is made inside it.
    pub fn private_file() -> io::Result<Self> {
        Self::parse(&format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)", this_user()?))
    }

    /// The owner is named, since an elevated process would make it the administrators'.
    pub fn private_pipe() -> io::Result<Self> {
        let user = this_user()?;
        Self::parse(&format!("O:{user}D:P(A;;GA;;;{user})"))
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        let (path, mut access, what) = (wide(path), Self(null_mut()), DACL_SECURITY_INFORMATION);
        let (no_sid, no_list) = (null_mut(), null_mut());
        // SAFETY: the path is terminated, and the result is ours to free.
        status(unsafe {
            GetNamedSecurityInfoW(path.as_ptr(), SE_FILE_OBJECT, what, no_sid, no_sid, no_list, no_list, &mut access.0)
        })?;
        Ok(access)
    }

    fn parse(text: &str) -> io::Result<Self> {
        let (text, mut access) = (wide(text), Self(null_mut()));
        // SAFETY: the text is terminated, and the result is ours to free.
        succeeded(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &mut access.0,
                null_mut(),
            )
        })?;
        Ok(access)
    }

    /// What is in the folder inherits it too.
    pub fn give_to(&self, folder: &Path) -> io::Result<()> {
        let (folder, mut list, mut is_present, mut is_default) = (wide(folder), null_mut(), 0, 0);
        let what = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
        // SAFETY: `list` points into `self`, and the path is terminated.
        unsafe {
            succeeded(GetSecurityDescriptorDacl(self.0, &mut is_present, &mut list, &mut is_default))?;
            status(SetNamedSecurityInfoW(folder.as_ptr(), SE_FILE_OBJECT, what, null_mut(), null_mut(), list, null()))
        }
    }

    /// They point into `self`.
    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.0,
            bInheritHandle: 0,
        }
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        // SAFETY: it is null, or the system allocated it for us.
        unsafe { LocalFree(self.0) };
    }
}
