//! What a suite is made of.

use crate::setup::Setup;

pub const CACHES: [&str; 3] = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"];
pub const SIMULATIONS: [&str; 2] = ["--cache-sim=yes", "--branch-sim=yes"];

/// Every workload runs under every runner, and must print the same under each.
pub struct Suite {
    pub runners: Vec<Runner>,
    /// Pairs of runners' names: the CPU time of the first is divided by that of the second.
    pub ratios: Vec<(&'static str, &'static str)>,
    pub workloads: Vec<Workload>,
}

pub struct Workload {
    pub name: String,
    pub command: Vec<String>,
    /// Its working directory, if it needs a particular one.
    pub folder: Option<String>,
    /// How many runs its time is the mean of, if one is too short to measure.
    pub repeats: Option<u32>,
    /// What Valgrind needs to run it correctly.
    pub valgrind_options: Option<&'static str>,
}

impl Workload {
    pub fn new(name: &str, command: &[&str]) -> Self {
        Self {
            name: name.to_owned(),
            command: owned(command),
            folder: None,
            repeats: None,
            valgrind_options: None,
        }
    }

    pub fn in_folder(self, folder: String) -> Self {
        Self { folder: Some(folder), ..self }
    }

    pub fn with_valgrind_options(self, options: &'static str) -> Self {
        Self { valgrind_options: Some(options), ..self }
    }

    pub fn repeated(self, times: u32) -> Self {
        Self { repeats: Some(times), ..self }
    }
}

/// The words that go in front of a workload's command.
pub struct Runner {
    pub name: &'static str,
    pub prefix: Vec<String>,
    /// The words before the number of instructions on its standard error, if it counts them.
    pub total_label: Option<&'static [&'static str]>,
}

impl Runner {
    pub fn new(name: &'static str, prefix: &[&str]) -> Self {
        Self { name, prefix: owned(prefix), total_label: None }
    }

    pub fn native() -> Self {
        Self::new("native", &[])
    }

    pub fn icount(name: &'static str, setup: &Setup, options: &[&str]) -> Self {
        let run = [env!("CARGO_BIN_EXE_icount"), "run", "-o", &setup.scratch("icount.out")];
        Self { total_label: Some(&["Ir"]), ..Self::new(name, &[&run, options, &["--"]].concat()) }
    }

    /// Cachegrind with icount's default caches, counting Ir alone unless `options` ask for more.
    pub fn cachegrind(name: &'static str, setup: &Setup, options: &[&str]) -> Self {
        let out = format!("--cachegrind-out-file={}", setup.scratch("cachegrind.out.%p"));
        let run = [&setup.valgrind(), "--tool=cachegrind", "--cache-sim=no", &out];
        Self {
            total_label: Some(&["I", "refs:"]),
            ..Self::new(name, &[run.as_slice(), &CACHES, options].concat())
        }
    }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}
