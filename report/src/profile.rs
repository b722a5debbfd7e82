//! What a run cost, and where. These types are also the JSON format: see `docs/formats.md`.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::Costs;

/// Cachegrind's word for a file or function that has no name.
pub const UNKNOWN: &str = "???";
/// The object that holds generated code, and the file of such code that has no source lines.
pub const JIT: &str = "[jit]";

/// How much of a build id serves as a fingerprint in [`Run::binaries`]. A checksum there is shorter.
pub const BUILD_ID_DIGITS: usize = 12;

/// Every `u32` in it that is not a line, pid or tid is an index into one of its lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub run: Run,
    /// At least one.
    pub events: Vec<String>,
    /// Empty in a profile read from a Cachegrind file, as are `inlined` and `processes`.
    pub objects: Vec<Object>,
    pub files: Vec<String>,
    pub functions: Vec<Function>,
    pub inlined: Vec<InlinedCall>,
    pub processes: Vec<Process>,
    /// Summed over all threads, and in depth-first order. Empty unless calls were tracked.
    pub stacks: Vec<Stack>,
    /// Whether some stacks were too deep or too many, and count as one of their beginnings.
    pub stacks_are_folded: bool,
}

/// The inputs of a run, and what is known of it as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub command: String,
    /// `model`, `cpu`, the caches `I1`, `D1` and `LL`, and each option that can alter the counts.
    pub settings: BTreeMap<String, String>,
    /// A hash of each variable's value.
    pub environment: BTreeMap<String, String>,
    /// A fingerprint of each program and library that ran, by file name.
    pub binaries: BTreeMap<String, String>,
    pub syscalls: BTreeMap<String, u64>,
    /// Reasons to doubt the counts.
    pub caveats: Vec<String>,
    /// Reasons why names are missing.
    pub warnings: Vec<String>,
    /// The descriptions in a Cachegrind file that are not icount's.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Object {
    pub path: String,
    pub kind: ObjectKind,
    /// A Callgrind file does not say.
    pub isa: Option<InstructionSet>,
    pub build_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ObjectKind {
    Program,
    Library,
    Jit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InstructionSet {
    X86_64,
    Aarch64,
    Arm,
}

/// A function is identified by its object, file and name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub object: Option<u32>,
    /// Where it is defined. Lines that were inlined into it have files of their own.
    pub file: u32,
    /// Whether `name` only says where the code is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unnamed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<Tier>,
    pub lines: Vec<Line>,
    /// The same costs as `lines`, by instruction. Empty unless the profile is a full one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<Instruction>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
}

/// The calls from one line to one function.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Call {
    pub file: u32,
    pub line: u32,
    pub callee: u32,
    pub count: u64,
    /// Leaves out calls made while the callee was on the stack already, which an outer call includes.
    pub inclusive: Costs,
}

/// The stack `parent` with `function` on top.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Stack {
    pub parent: Option<u32>,
    pub function: u32,
    /// What was spent with exactly this stack.
    pub own: Costs,
}

/// How a language runtime ran a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    Interpreted,
    Baseline,
    MidTier,
    Optimised,
    Builtin,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Line {
    pub file: u32,
    /// 0 where it is not known.
    pub line: u32,
    pub costs: Costs,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Instruction {
    /// The link-time address in an ELF object, and the guest's address in generated code.
    /// The lowest bit is set for Thumb code.
    pub address: u64,
    /// Empty if the object was gone by the end of the run.
    pub bytes: CodeBytes,
    pub file: u32,
    pub line: u32,
    /// The innermost inlined call that it belongs to.
    pub inlined: Option<u32>,
    pub counts: Box<[u64]>,
}

/// The bytes of one instruction. The longest is a client request, which counts as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeBytes {
    bytes: [u8; CodeBytes::CAPACITY],
    len: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct InlinedCall {
    /// The function that was inlined.
    pub name: String,
    pub call_file: u32,
    pub call_line: u32,
    /// The inlined call that this one was made from, which comes earlier in the list.
    pub caller: Option<u32>,
}

/// One program in one process: an `execve` starts another with the same pid.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub command: String,
    pub syscalls: BTreeMap<String, u64>,
    pub threads: Vec<Thread>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub tid: u32,
    pub name: String,
    /// What it spent in each function.
    pub functions: Vec<(u32, Costs)>,
}

impl Profile {
    pub fn totals(&self) -> Costs {
        let lines = self.functions.iter().flat_map(|function| &function.lines);
        Costs::sum(self.events.len(), lines.map(|line| &line.costs))
    }

    pub fn costs_of(&self, function: &Function) -> Costs {
        Costs::sum(self.events.len(), function.lines.iter().map(|line| &line.costs))
    }

    pub fn file(&self, index: u32) -> &str {
        &self.files[index as usize]
    }

    pub fn object_of(&self, function: &Function) -> Option<&Object> {
        function.object.map(|object| &self.objects[object as usize])
    }

    /// The function's source file, or failing that its object, or nothing.
    pub fn place_of(&self, function: &Function) -> &str {
        match self.file(function.file) {
            UNKNOWN => self.object_of(function).map_or("", Object::name),
            file => file,
        }
    }

    /// Whether it records the instructions behind its costs.
    pub fn has_code(&self) -> bool {
        self.functions.iter().all(|function| function.lines.is_empty() || !function.code.is_empty())
    }

    pub fn is_generated(&self, function: &Function) -> bool {
        match self.object_of(function) {
            Some(object) => object.kind == ObjectKind::Jit,
            None => self.file(function.file) == JIT,
        }
    }
}

impl Object {
    /// The path less its folder: `libc.so.6`, or `base.apk!/lib/x86_64/libfoo.so`.
    pub fn name(&self) -> &str {
        Self::name_in(&self.path)
    }

    pub fn name_in(path: &str) -> &str {
        let outer = path.split_once("!/").map_or(path, |(archive, _)| archive);
        &path[outer.rfind('/').map_or(0, |slash| slash + 1)..]
    }
}

impl Function {
    /// The name of generated code that has none, in the mapping at `start`.
    pub fn anonymous_name(start: u64) -> String {
        format!("[jit {start:#x}]")
    }

    /// The name of code without a symbol.
    pub fn offset_name(object: &str, address: u64) -> String {
        format!("{object}+{address:#x}")
    }

    /// The object in a name made by [`Function::offset_name`].
    pub(crate) fn object_in_name(name: &str) -> Option<&str> {
        let (object, address) = name.rsplit_once("+0x")?;
        u64::from_str_radix(address, 16).is_ok().then_some(object)
    }

    pub(crate) fn is_placeholder(name: &str) -> bool {
        name == UNKNOWN
            || name.starts_with("0x")
            || name.starts_with("[jit 0x")
            || Self::object_in_name(name).is_some()
    }
}

impl Tier {
    /// Reads the tier from the names that V8 and HotSpot give their code.
    pub fn of(name: &str) -> Option<Tier> {
        if let Some(builtin) = name.strip_prefix("Builtins_").or_else(|| name.strip_prefix("Builtin:")) {
            let interprets = builtin.ends_with("Handler") || builtin.starts_with("Interpreter");
            return Some(if interprets { Tier::Interpreted } else { Tier::Builtin });
        }
        if name == "Interpreter" {
            return Some(Tier::Interpreted);
        }
        let (kind, rest) = name.split_once(':')?;
        match (kind, rest.as_bytes().first()?) {
            ("BytecodeHandler", _) | ("InterpretedFunction", _) => Some(Tier::Interpreted),
            ("JS" | "LazyCompile" | "Function" | "Script" | "Eval", mark) => match mark {
                b'~' => Some(Tier::Interpreted),
                b'^' => Some(Tier::Baseline),
                b'+' => Some(Tier::MidTier),
                b'*' => Some(Tier::Optimised),
                _ if rest.ends_with("-liftoff") => Some(Tier::Baseline),
                _ if rest.ends_with("-turbofan") => Some(Tier::Optimised),
                _ => None,
            },
            _ => None,
        }
    }
}

impl CodeBytes {
    pub const CAPACITY: usize = 23;

    /// Keeps the first [`CodeBytes::CAPACITY`] bytes.
    pub fn new(code: &[u8]) -> Self {
        let len = code.len().min(Self::CAPACITY);
        let mut bytes = [0; Self::CAPACITY];
        bytes[..len].copy_from_slice(&code[..len]);
        Self { bytes, len: len as u8 }
    }
}

impl Deref for CodeBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}
