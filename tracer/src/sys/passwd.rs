//! The one lookup in the user database.

use std::path::PathBuf;

/// `HOME`, or else the user database's entry. A static program reads only `/etc/passwd`: the other sources are shared
/// libraries, which would crash it unless they came from the glibc that it was built with.
pub fn home_dir() -> Option<PathBuf> {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, sources: *const libc::c_char) -> libc::c_int;
        }
        static CONFIGURED: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
        // SAFETY: both are C strings, and no lookup is under way, since each waits here.
        let configure = || unsafe { __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr()) == 0 };
        if std::env::var_os("HOME").is_none_or(|home| home.is_empty()) && !CONFIGURED.get_or_init(configure) {
            return None;
        }
    }
    std::env::home_dir()
}
