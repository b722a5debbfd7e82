//! The sum of profiles that have the same events.

use crate::{Function, Profile, Run};

impl Profile {
    /// Adds `other`. The sum keeps whatever detail both have.
    pub fn absorb(&mut self, mut other: Profile) {
        let has_objects = !self.objects.is_empty() && !other.objects.is_empty();
        self.keep_detail_of(&other);
        other.keep_detail_of(self);
        let [files, objects, functions, inlined] =
            [self.files.len(), self.objects.len(), self.functions.len(), self.inlined.len()]
                .map(|len| len as u32);
        for call in &mut other.inlined {
            call.call_file += files;
            call.caller = call.caller.map(|caller| caller + inlined);
        }
        for function in &mut other.functions {
            function.file += files;
            function.object = function.object.map(|object| object + objects);
            function.lines.iter_mut().for_each(|line| line.file += files);
            for call in &mut function.calls {
                (call.file, call.callee) = (call.file + files, call.callee + functions);
            }
            for instruction in &mut function.code {
                instruction.file += files;
                instruction.inlined = instruction.inlined.map(|call| call + inlined);
            }
        }
        let threads = other.processes.iter_mut().flat_map(|process| &mut process.threads);
        threads.flat_map(|thread| &mut thread.functions).for_each(|(function, _)| *function += functions);

        for stack in &mut other.stacks {
            stack.function += functions;
            stack.parent = stack.parent.map(|parent| parent + self.stacks.len() as u32);
        }

        self.stacks.extend(other.stacks);
        self.stacks_are_folded |= other.stacks_are_folded;
        self.files.extend(other.files);
        self.objects.extend(other.objects);
        self.functions.extend(other.functions);
        self.inlined.extend(other.inlined);
        self.processes.extend(other.processes);
        self.run.absorb(other.run);
        if has_objects { self.canonicalise() } else { self.keep_names_only() }
    }

    /// Drops the detail that `other` lacks, since in a sum it would cover only a part.
    fn keep_detail_of(&mut self, other: &Profile) {
        if !other.has_code() {
            self.functions.iter_mut().for_each(|function| function.code.clear());
        }
        if other.processes.is_empty() {
            self.processes.clear();
        }
        if other.stacks.is_empty() {
            self.stacks.clear();
        }
        if !other.has_calls() {
            self.forget_calls();
        }
    }

    /// Leaves what a Cachegrind file holds, and one function of each name.
    pub fn keep_names_only(&mut self) {
        (self.objects, self.inlined, self.processes) = Default::default();
        self.forget_calls();
        for function in &mut self.functions {
            let Function { object, file, code, .. } = function;
            (*object, *file, *code) = (None, 0, Vec::new());
        }
        self.canonicalise();
        self.settle_by_name();
    }
}

impl Run {
    /// Keeps the first command, and of the other inputs those that both runs had.
    fn absorb(&mut self, other: Run) {
        self.settings.retain(|name, value| other.settings.get(name) == Some(value));
        self.environment.retain(|name, value| other.environment.get(name) == Some(value));
        self.binaries.retain(|name, value| other.binaries.get(name) == Some(value));
        for (name, count) in other.syscalls {
            let sum = self.syscalls.entry(name).or_default();
            *sum = sum.saturating_add(count);
        }
        let lists = [&mut self.caveats, &mut self.warnings, &mut self.notes];
        for (list, mut more) in lists.into_iter().zip([other.caveats, other.warnings, other.notes]) {
            more.retain(|line| !list.contains(line));
            list.extend(more);
        }
    }
}
