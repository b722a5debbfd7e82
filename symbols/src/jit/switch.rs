//! Recognises the runtimes that can name their generated code, and knows how to ask them to.

use std::path::Path;

/// What `--jit-names` adds to a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JitSwitch {
    /// They go straight after the program's name.
    pub arguments: &'static [&'static str],
}

/// V8 would otherwise leave a log of its own in the working directory. `+` makes that a temporary file.
const V8: &[&str] = &["--perf-basic-prof", "--logfile=+", "--no-logfile-per-isolate"];
const HOTSPOT: &[&str] = &["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"];
const CPYTHON: &[&str] = &["-X", "perf"];

/// Goes by the program's own name, and by that of the file which it links to.
pub fn jit_switch(executable: &Path) -> Option<JitSwitch> {
    let by_name = |path: &Path| arguments_for(path.file_name()?.to_str()?);
    let arguments = by_name(executable).or_else(|| by_name(&executable.canonicalize().ok()?))?;
    Some(JitSwitch { arguments })
}

fn arguments_for(name: &str) -> Option<&'static [&'static str]> {
    let stem = name.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    match stem {
        "d8" => Some(V8),
        _ if matches!(stem.trim_end_matches(|c: char| c.is_ascii_digit()), "node" | "nodejs") => Some(V8),
        "java" => Some(HOTSPOT),
        "python3" => {
            let minor = name.strip_prefix("python3.")?.split(|c: char| !c.is_ascii_digit()).next()?;
            (minor.parse::<u32>().ok()? >= 12).then_some(CPYTHON)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runtimes_are_known_by_name() {
        let known = ["d8", "node", "node20", "nodejs", "java", "python3.12", "python3.13t"];
        assert_eq!(known.map(arguments_for), [V8, V8, V8, V8, HOTSPOT, CPYTHON, CPYTHON].map(Some));
        assert_eq!(["python3.11", "python3", "javac", "nodemon", "lua", ""].map(arguments_for), [None; 6]);
    }
}
