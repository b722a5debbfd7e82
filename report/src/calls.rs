//! What follows from a profile's calls and stacks.

use crate::{Call, Costs, Profile};

impl Profile {
    pub fn has_calls(&self) -> bool {
        !self.stacks.is_empty() || self.functions.iter().any(|function| !function.calls.is_empty())
    }

    /// Each call with the index of the function that makes it.
    pub fn calls(&self) -> impl Iterator<Item = (u32, &Call)> {
        self.functions
            .iter()
            .zip(0..)
            .flat_map(|(function, index)| function.calls.iter().map(move |call| (index, call)))
    }

    /// The cost of each stack and of all that was called from it.
    pub fn stack_totals(&self) -> Vec<Costs> {
        let mut totals: Vec<Costs> = self.stacks.iter().map(|stack| stack.own.clone()).collect();
        for (index, stack) in self.stacks.iter().enumerate().rev() {
            if let Some(parent) = stack.parent {
                let (before, rest) = totals.split_at_mut(index);
                before[parent as usize] += &rest[0];
            }
        }
        totals
    }

    /// The functions of a stack, from the top down to the thread's entry point.
    pub fn frames(&self, stack: u32) -> impl Iterator<Item = u32> {
        let stacks = std::iter::successors(Some(stack), |&stack| self.stacks[stack as usize].parent);
        stacks.map(|stack| self.stacks[stack as usize].function)
    }

    /// What was spent while each function was on the stack.
    pub fn inclusive_costs(&self) -> Vec<Costs> {
        let mut inclusive = vec![Costs::zero(self.events.len()); self.functions.len()];
        if self.stacks.is_empty() || self.stacks_are_folded {
            self.add_up_calls(&mut inclusive);
        } else {
            self.add_up_stacks(&mut inclusive);
        }
        // A PLT stub has no frame of its own.
        for (costs, function) in
            inclusive.iter_mut().zip(&self.functions).filter(|(costs, _)| costs.is_zero())
        {
            *costs = self.costs_of(function);
        }
        inclusive
    }

    /// Unlike the calls, the stacks stay right where several pieces of code that call each other share a name.
    fn add_up_stacks(&self, inclusive: &mut [Costs]) {
        let mut times_on_stack = vec![0u32; self.functions.len()];
        let mut open: Vec<u32> = Vec::new();
        for ((stack, total), index) in self.stacks.iter().zip(self.stack_totals()).zip(0..) {
            while let Some(left) = open.pop_if(|top| Some(*top) != stack.parent) {
                times_on_stack[self.stacks[left as usize].function as usize] -= 1;
            }
            if times_on_stack[stack.function as usize] == 0 {
                inclusive[stack.function as usize] += &total;
            }
            times_on_stack[stack.function as usize] += 1;
            open.push(index);
        }
    }

    /// A function costs what the calls to it do. One that nothing calls costs itself and its own calls.
    fn add_up_calls(&self, inclusive: &mut [Costs]) {
        self.calls().for_each(|(_, call)| inclusive[call.callee as usize] += &call.inclusive);
        for (costs, function) in
            inclusive.iter_mut().zip(&self.functions).filter(|(costs, _)| costs.is_zero())
        {
            *costs = self.costs_of(function);
            function.calls.iter().for_each(|call| *costs += &call.inclusive);
        }
    }

    pub(crate) fn forget_calls(&mut self) {
        self.functions.iter_mut().for_each(|function| function.calls.clear());
        (self.stacks, self.stacks_are_folded) = (Vec::new(), false);
    }
}
