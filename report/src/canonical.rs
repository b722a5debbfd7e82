//! Puts a profile in its one canonical order, so that equal profiles are equal byte for byte.
//!
//! Whoever builds a profile may therefore push things in any order, and more than once.

use rustc_hash::FxHashMap;

use crate::{Costs, Function, InlinedCall, Profile, Stack};

/// Sorts `items`, folds those that compare equal, and gives the new index of each old one.
fn sort_and_fold<T>(
    items: &mut Vec<T>,
    compare: impl Fn(&T, &T) -> std::cmp::Ordering,
    fold: impl Fn(&mut T, &mut T),
) -> Vec<u32> {
    let mut order: Vec<u32> = (0..items.len() as u32).collect();
    order.sort_by(|&a, &b| compare(&items[a as usize], &items[b as usize]));
    // The items are large, so they are moved once and in place.
    let mut new_index = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&old, place)| new_index[old as usize] = place);
    let mut places = new_index.clone();
    for at in 0..places.len() {
        while places[at] as usize != at {
            let place = places[at] as usize;
            items.swap(at, place);
            places.swap(at, place);
        }
    }
    let (mut olds, mut last) = (order.iter().skip(1), 0);
    items.dedup_by(|item, kept| {
        let is_repeat = compare(kept, item).is_eq();
        if is_repeat {
            fold(kept, item);
        } else {
            last += 1;
        }
        olds.next().into_iter().for_each(|&old| new_index[old as usize] = last);
        is_repeat
    });
    new_index
}

/// Sorts `items` by `key`, and adds each to the one before it where their keys are equal.
fn sort_and_add<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K, add: impl Fn(&mut T, &T)) {
    items.sort_unstable_by_key(&key);
    items.dedup_by(|item, kept| {
        let is_repeat = key(item) == key(kept);
        if is_repeat {
            add(kept, item);
        }
        is_repeat
    });
}

impl Profile {
    /// Sorts every list and adds up repeated entries.
    pub fn canonicalise(&mut self) {
        let files = sort_and_fold(&mut self.files, Ord::cmp, |_, _| ());
        let objects = sort_and_fold(&mut self.objects, Ord::cmp, |_, _| ());
        self.inlined.iter_mut().for_each(|call| call.call_file = files[call.call_file as usize]);
        for function in &mut self.functions {
            function.file = files[function.file as usize];
            function.object = function.object.map(|object| objects[object as usize]);
            function.lines.iter_mut().for_each(|line| line.file = files[line.file as usize]);
            function.code.iter_mut().for_each(|code| code.file = files[code.file as usize]);
            function.calls.iter_mut().for_each(|call| call.file = files[call.file as usize]);
        }

        let identity =
            |a: &Function, b: &Function| (a.object, a.file, &a.name).cmp(&(b.object, b.file, &b.name));
        let functions = sort_and_fold(&mut self.functions, identity, |kept, function| {
            kept.lines.append(&mut function.lines);
            kept.code.append(&mut function.code);
            kept.calls.append(&mut function.calls);
        });
        for function in &mut self.functions {
            function.calls.iter_mut().for_each(|call| call.callee = functions[call.callee as usize]);
            sort_and_add(
                &mut function.calls,
                |call| (call.file, call.line, call.callee),
                |a, b| {
                    a.count = a.count.saturating_add(b.count);
                    a.inclusive += &b.inclusive;
                },
            );
            sort_and_add(&mut function.lines, |line| (line.file, line.line), |a, b| a.costs += &b.costs);
            sort_and_add(
                &mut function.code,
                |code| (code.address, code.bytes, code.file, code.line),
                |a, b| a.counts.iter_mut().zip(&b.counts).for_each(|(sum, n)| *sum = sum.saturating_add(*n)),
            );
        }
        for thread in self.processes.iter_mut().flat_map(|process| &mut process.threads) {
            thread.functions.iter_mut().for_each(|(function, _)| *function = functions[*function as usize]);
            sort_and_add(&mut thread.functions, |(function, _)| *function, |a, b| a.1 += &b.1);
        }
        self.stacks.iter_mut().for_each(|stack| stack.function = functions[stack.function as usize]);
        self.sort_stacks();
        self.renumber_inlined_calls();
    }

    /// Adds up equal stacks, and lists them depth first, with siblings in the order of their functions.
    fn sort_stacks(&mut self) {
        let old = std::mem::take(&mut self.stacks);
        let mut children: FxHashMap<Option<u32>, Vec<u32>> = FxHashMap::default();
        old.iter().zip(0..).for_each(|(stack, index)| children.entry(stack.parent).or_default().push(index));
        // Old stacks that are one new stack, and the parent of that.
        let mut waiting: Vec<(Vec<u32>, Option<u32>)> = Vec::new();
        let mut next = (children.remove(&None).unwrap_or_default(), None);
        loop {
            let function = |index: &u32| old[*index as usize].function;
            next.0.sort_by_key(function);
            waiting.extend(
                next.0.chunk_by(|a, b| function(a) == function(b)).rev().map(|same| (same.to_vec(), next.1)),
            );
            let Some((same, parent)) = waiting.pop() else { return };
            let own = Costs::sum(self.events.len(), same.iter().map(|&index| &old[index as usize].own));
            let below = same.iter().filter_map(|&index| children.remove(&Some(index))).flatten().collect();
            next = (below, Some(self.stacks.len() as u32));
            self.stacks.push(Stack { parent, function: function(&same[0]), own });
        }
    }

    /// Numbers the calls in the order that the sorted code first needs them, callers first.
    fn renumber_inlined_calls(&mut self) {
        let old = std::mem::take(&mut self.inlined);
        let mut new_index: Vec<Option<u32>> = vec![None; old.len()];
        let mut known: FxHashMap<InlinedCall, u32> = FxHashMap::default();
        for instruction in self.functions.iter_mut().flat_map(|function| &mut function.code) {
            let chain = std::iter::successors(instruction.inlined, |&call| old[call as usize].caller);
            let unseen: Vec<u32> = chain.take_while(|&call| new_index[call as usize].is_none()).collect();
            for index in unseen.into_iter().rev() {
                let mut call = old[index as usize].clone();
                call.caller = call.caller.and_then(|caller| new_index[caller as usize]);
                new_index[index as usize] = Some(*known.entry(call).or_insert_with_key(|call| {
                    self.inlined.push(call.clone());
                    self.inlined.len() as u32 - 1
                }));
            }
            instruction.inlined = instruction.inlined.and_then(|call| new_index[call as usize]);
        }
    }
}
