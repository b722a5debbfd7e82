//! Every instruction gets the right name or none.

mod debug_files;
mod jit;
mod no_guessing;
mod symbolizer;
mod views;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::harness::*;

/// Runs a build tool in `folder`. `line` is split at spaces, and `@` stands for the folder of the fixtures.
#[track_caller]
pub fn tool(folder: &Path, line: &str) -> Output {
    let fixtures = fixture_path("names/");
    let mut words = line.split(' ').map(|word| word.replace('@', fixtures.to_str().unwrap()));
    run(Command::new(words.next().unwrap()).args(words).current_dir(folder)).success()
}

/// A run with `--json`.
pub struct Full {
    pub counted: Counted,
    pub json: Value,
    /// Holds `profile.json`.
    pub folder: TempDir,
}

/// An instruction's function, file and line, and the inlined calls around it from the innermost out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    pub function: String,
    pub file: String,
    pub line: u64,
    pub inlined: Vec<(String, u64)>,
}

impl Full {
    #[track_caller]
    pub fn of(guest: &Guest, options: &[&str]) -> Self {
        let folder = scratch();
        let path = folder.path().join("profile.json");
        let counted = guest.counted(&[&["--json", path.to_str().unwrap()], options].concat()).success();
        Self { counted, json: serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap(), folder }
    }

    /// What `icount COMMAND profile.json ARGUMENTS` prints.
    #[track_caller]
    pub fn view(&self, command: &str, arguments: &[&str]) -> String {
        icount(&self.folder, &[&[command, "profile.json"], arguments].concat()).success().stdout
    }

    pub fn warnings(&self) -> Vec<&str> {
        self.json["run"]["warnings"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect()
    }

    /// Each instruction that ran in the object whose path ends in `object`, by address.
    pub fn code_in(&self, object: &str) -> BTreeMap<u64, Named> {
        let entry = |list: &str, index: &Value| Some(&self.json[list][index.as_u64()? as usize]);
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut code = BTreeMap::new();
        for function in self.json["functions"].as_array().unwrap() {
            if !text(&entry("objects", &function["object"]).unwrap()["path"]).ends_with(object) {
                continue;
            }
            for row in function["code"].as_array().unwrap() {
                let calls = std::iter::successors(entry("inlined", &row[4]), |call| {
                    entry("inlined", &call["caller"])
                });
                let named = Named {
                    function: text(&function["name"]),
                    file: text(entry("files", &row[2]).unwrap()),
                    line: row[3].as_u64().unwrap(),
                    inlined: calls
                        .map(|call| (text(&call["name"]), call["call_line"].as_u64().unwrap()))
                        .collect(),
                };
                code.insert(row[0].as_u64().unwrap(), named);
            }
        }
        assert!(!code.is_empty(), "nothing ran in {object}");
        code
    }
}

/// The Ir of each function whose name passes `keep`.
pub fn instructions(profile: &Profile, keep: impl Fn(&str) -> bool) -> BTreeMap<String, u64> {
    profile
        .functions()
        .into_iter()
        .filter(|(name, _)| keep(name))
        .map(|(name, costs)| (name, costs["Ir"]))
        .collect()
}
