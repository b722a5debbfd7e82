//! Which of a run's programs Valgrind would have written a file for.

use std::collections::BTreeMap;

use recording::Recording;

/// Linux hands out no pid as large as this.
const PID_LIMIT: u32 = 1 << 22;
/// Harnesses read a pid as a signed 32-bit number, which holds this many multiples of that.
const MULTIPLES: u32 = 511;

pub struct Process {
    /// What stands for its pid in file names and logs.
    pub number: u32,
    pub parent_number: u32,
    /// Tells which of the programs that it ran is the one profiled.
    pub started: u64,
    pub command: String,
    /// The label of the dump that ended each part but the last.
    pub dumps: Vec<String>,
}

/// By the pid that the guest saw.
///
/// With `traces_children`, each process's last program. Otherwise the first program, and the copies of it
/// that `fork` made and that did not go on to another.
pub fn profiled(recording: &Recording, traces_children: bool) -> BTreeMap<u32, Process> {
    let mut programs = BTreeMap::new();
    // An image that cannot be read is reported when the profiles are built.
    for image in recording.images.iter().flatten() {
        let command = image.command.join(" ".as_ref()).to_string_lossy().into_owned();
        let known = (image.parent_pid, image.is_forked, command, Vec::new());
        programs.entry((image.started, image.pid)).or_insert(known).3.extend(image.dump);
    }
    let own = std::process::id();
    let mut numbers = BTreeMap::new();
    let (mut processes, mut runs_first_program) = (BTreeMap::new(), BTreeMap::new());
    for (index, ((started, pid), (parent, is_forked, command, dumps))) in programs.into_iter().enumerate() {
        // The first has icount's own pid, as under Valgrind, and the others one that no real process has.
        let count = numbers.len() as u32;
        let next = own + count % MULTIPLES * PID_LIMIT + count / MULTIPLES;
        let number = *numbers.entry(pid).or_insert(next);
        let is_first_program = index == 0 || (is_forked && runs_first_program.get(&parent) == Some(&true));
        runs_first_program.insert(pid, is_first_program);
        if traces_children || is_first_program {
            let parent_number =
                numbers.get(&parent).copied().unwrap_or_else(std::os::unix::process::parent_id);
            processes.insert(pid, Process { number, parent_number, started, command, dumps });
        } else if number != own {
            processes.remove(&pid);
        }
    }
    processes
}
