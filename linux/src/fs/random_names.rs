//! Tells the names that `mkstemp` and its kind make up from those that somebody chose.

/// How many random characters a temporary name has at least.
const RANDOM_BYTES: usize = 6;

/// How a new name is made.
#[derive(Clone, Copy, Debug)]
pub enum Creation {
    /// By `O_RDWR | O_EXCL`, with this mode. Programs that copy files open them for writing only.
    ExclusiveFile(u32),
    Directory(u32),
    Other,
}

/// A mistake costs little while nothing has that name. If it `is_taken`, a mistake would hide what is there.
pub fn looks_random(name: &[u8], creation: Creation, in_temporary: bool, is_taken: bool) -> bool {
    let is_separator = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b'_';
    let words = || name.split(is_separator).filter(|word| word.len() >= RANDOM_BYTES);
    let is_unusual = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
    let is_scrambled = words().any(|word| word[1..].iter().any(is_unusual));
    let has_long_number =
        name.split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() > 2 * RANDOM_BYTES + 2);
    let starts = |prefixes: &[&str]| {
        let mut rests = prefixes.iter().filter_map(|prefix| name.strip_prefix(prefix.as_bytes()));
        rests.any(|rest| rest.get(..RANDOM_BYTES).is_some_and(|start| !start.iter().any(is_separator)))
    };
    match creation {
        _ if name.to_ascii_lowercase().ends_with(b"lock") || name.ends_with(b".pid") => false,
        Creation::ExclusiveFile(0o600) => {
            is_scrambled || starts(&["tmp"]) || !is_taken && words().next().is_some()
        }
        Creation::Directory(0o700) => starts(&["tmp", ".tmp"]) || in_temporary && is_scrambled,
        Creation::ExclusiveFile(_) => in_temporary && is_scrambled || starts(&[".tmp"]) || has_long_number,
        Creation::Directory(_) => starts(&[".tmp", "rustc", "rmeta"]) && name.len() <= 5 + RANDOM_BYTES,
        Creation::Other => false,
    }
}

#[cfg(test)]
mod tests {
    use super::Creation::{Directory, ExclusiveFile};
    use super::looks_random;

    #[test]
    fn the_names_of_temporary_files_look_random() {
        for (name, creation, in_temporary) in [
            ("ccqwErty.s", ExclusiveFile(0o600), true),
            ("sedAb3xYz", ExclusiveFile(0o600), false),
            ("tmpabcdefgh", Directory(0o700), false),
            ("go-build1234567", Directory(0o700), true),
            ("rustcAb3xYz", Directory(0o777), false),
            ("data8203948571029384756.tmp", ExclusiveFile(0o666), true),
        ] {
            assert!(looks_random(name.as_bytes(), creation, in_temporary, true), "{name}");
        }
    }

    #[test]
    fn chosen_names_do_not() {
        for (name, creation, in_temporary) in [
            ("credentials", ExclusiveFile(0o600), false),
            (".config", Directory(0o700), false),
            ("JetBrains", Directory(0o700), false),
            ("results2024", Directory(0o777), true),
            ("database.lock", ExclusiveFile(0o600), true),
            ("output.txt", ExclusiveFile(0o666), true),
            ("rustc-perf", Directory(0o777), false),
        ] {
            assert!(!looks_random(name.as_bytes(), creation, in_temporary, true), "{name}");
        }
    }
}
