//! Reads a TOML file, with errors that name the line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::formats::{Flaw, ReadError, newer_version};

const LARGEST_FILE: u64 = 16 << 20;

/// `version` is the newest that the caller knows. A file that gives none has the first.
pub fn read_toml<T: DeserializeOwned>(path: &Path, version: u32) -> Result<T, ReadError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<toml::Spanned<u32>>,
    }
    let read = || {
        let mut text = String::new();
        if File::open(path)?.take(LARGEST_FILE + 1).read_to_string(&mut text)? as u64 > LARGEST_FILE {
            return Err(Flaw {
                line: None,
                cause: format!("it is above the limit of {} MiB", LARGEST_FILE >> 20),
            });
        }
        let line_of =
            |offset: usize| 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u64;
        let flaw = |error: toml::de::Error| Flaw {
            line: error.span().map(|span| line_of(span.start)),
            cause: error.message().trim_end().into(),
        };
        // A newer file would otherwise be refused for the first key that is new in it.
        match toml::from_str::<Versioned>(&text).map_err(flaw)?.version {
            Some(found) if *found.get_ref() > version => Err(Flaw {
                line: Some(line_of(found.span().start)),
                cause: newer_version(found.get_ref(), version),
            }),
            _ => toml::from_str(&text).map_err(flaw),
        }
    };
    read().map_err(|flaw| ReadError { path: path.into(), flaw })
}
