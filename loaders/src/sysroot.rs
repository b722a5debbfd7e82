//! The folder that holds the libraries of a guest of another architecture.

use std::path::{Component, Path, PathBuf};

use recording::Isa;

use crate::error::one_line;

/// Linux's limit on the symbolic links in one look-up.
const MAX_LINKS: u32 = 40;

/// What the user said about sysroots.
#[derive(Clone, Copy, Debug, Default)]
pub struct SysrootChoice<'a> {
    /// `--sysroot`, as an absolute path. It replaces the defaults.
    pub given: Option<&'a Path>,
    /// `QEMU_LD_PREFIX`, which is tried before Debian's cross folders.
    pub qemu_prefix: Option<&'a Path>,
}

impl SysrootChoice<'_> {
    /// The folders that may serve a program for `isa`, best first.
    pub(crate) fn candidates(&self, isa: Isa) -> Vec<Sysroot> {
        let folders = match (self.given, debian_cross(isa)) {
            (Some(given), _) => vec![given],
            (None, Some(cross)) => self.qemu_prefix.into_iter().chain([Path::new(cross.folder)]).collect(),
            (None, None) => Vec::new(),
        };
        folders.into_iter().map(|folder| Sysroot(folder.to_owned())).collect()
    }

    /// What to do about an interpreter that is nowhere.
    pub(crate) fn advice(&self, isa: Isa) -> String {
        let Some(DebianCross { folder, architecture }) = debian_cross(isa) else { return String::new() };
        let package = format!("Debian's package libc6-{architecture}-cross");
        match self.given {
            Some(given) if given.is_dir() => {
                format!(" in the sysroot {}; {package} has one in {folder}", one_line(given))
            }
            Some(given) => {
                format!(": the sysroot {} does not exist; {package} has one in {folder}", one_line(given))
            }
            None => format!(" in {folder}; install {package}, or give --sysroot"),
        }
    }
}

/// Says where a program for `isa` can get a `library` that its loader did not find.
pub fn missing_library(isa: Isa, sysroot: Option<&Sysroot>, library: &str) -> String {
    let place =
        sysroot.map_or("this machine".to_owned(), |sysroot| format!("the sysroot {}", one_line(&sysroot.0)));
    let problem = format!("{place} lacks {}", one_line(Path::new(library)));
    let (Some(DebianCross { folder, architecture }), Some((stem, version))) =
        (debian_cross(isa), library.split_once(".so."))
    else {
        return problem;
    };
    // Debian names a library's package after its soname, with few exceptions.
    let separator = if stem.ends_with(|last: char| last.is_ascii_digit()) { "-" } else { "" };
    let package = match stem {
        "libanl" | "libdl" | "libm" | "libpthread" | "libresolv" | "librt" | "libutil" => "libc6".to_owned(),
        "libcrypto" => format!("libssl{version}"),
        "libgcc_s" => format!("libgcc-s{version}"),
        "libz" => "zlib1g".to_owned(),
        _ => format!("{stem}{separator}{version}").to_lowercase().replace('_', "-"),
    };
    let toolchain =
        ["libasan", "libatomic", "libc6", "libgcc", "libgfortran", "libgomp", "libstdc++", "libubsan"];
    if toolchain.iter().any(|prefix| package.starts_with(prefix)) {
        format!("{problem}; Debian's package {package}-{architecture}-cross puts it in {folder}")
    } else {
        format!("{problem}; Debian's package for it is probably {package}:{architecture}")
    }
}

struct DebianCross {
    folder: &'static str,
    architecture: &'static str,
}

fn debian_cross(isa: Isa) -> Option<DebianCross> {
    match isa {
        Isa::X86_64 => None,
        Isa::Aarch64 => Some(DebianCross { folder: "/usr/aarch64-linux-gnu", architecture: "arm64" }),
        Isa::Arm => Some(DebianCross { folder: "/usr/arm-linux-gnueabihf", architecture: "armhf" }),
    }
}

/// A folder whose files stand in for the host's at the same absolute paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sysroot(PathBuf);

impl Sysroot {
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Where the sysroot has the absolute `path`, if it does. Symbolic links resolve inside the sysroot.
    pub fn find(&self, path: &Path, follow_last: bool) -> Option<PathBuf> {
        let (mut found, mut links) = (self.0.clone(), 0);
        path.is_absolute().then(|| self.walk(&mut found, path, follow_last, &mut links))??;
        Some(found)
    }

    fn walk(&self, at: &mut PathBuf, path: &Path, follow_last: bool, links: &mut u32) -> Option<()> {
        let mut components = path.components().peekable();
        while let Some(component) = components.next() {
            match component {
                Component::RootDir => at.clone_from(&self.0),
                Component::ParentDir if *at != self.0 => drop(at.pop()),
                Component::Normal(name) => {
                    at.push(name);
                    let is_link = at.symlink_metadata().ok()?.is_symlink();
                    if is_link && (follow_last || components.peek().is_some()) {
                        *links += 1;
                        let target = at.read_link().ok().filter(|_| *links <= MAX_LINKS)?;
                        at.pop();
                        self.walk(at, &target, true, links)?;
                    }
                }
                _ => {}
            }
        }
        Some(())
    }
}
