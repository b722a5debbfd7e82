//! Repeated string instructions, which are counted element by element.

use super::transfers::JUMP_IF_RCX_ZERO;
use super::{Emitter, counter_place};
use crate::native::assembler::*;
use crate::native::context::field;
use crate::native::records::Meaning;
use crate::x86::Decoded;

impl Emitter<'_> {
    pub(super) fn repeat(&mut self, decoded: &Decoded, while_equal: Option<bool>) {
        let is_narrow = decoded.accesses[0].is_some_and(|access| access.address.narrow);
        if while_equal.is_none() && !is_narrow && !self.flags_rest_in_slot && !self.logs_counters {
            self.repeat_at_once(decoded);
        } else {
            self.repeat_by_element(decoded, while_equal, is_narrow);
        }
    }

    /// Lets the host run all the elements. A fault works out from rcx how many it did.
    fn repeat_at_once(&mut self, decoded: &Decoded) {
        self.settle();
        self.code.store(field!(self.layout, amount), RCX);
        self.begin_step(decoded, None);
        self.encode(&decoded.instruction);
        let elements = counter_place(self.new_counter(Meaning::Elements));
        self.code.load(R9, field!(self.layout, amount));
        self.code.load(R10, elements);
        self.code.lea(R10, R10.plus(R9));
        self.code.store(elements, R10);
        self.code.not(R9);
        self.code.lea(R11, Mem { displacement: 1, ..R11.plus(R9) });
        self.go_to(decoded.end(), Meaning::Ran);
    }

    /// Runs one element, and then goes to the same instruction again.
    fn repeat_by_element(&mut self, decoded: &Decoded, while_equal: Option<bool>, is_narrow: bool) {
        let finished = self.in_side(|emitter| {
            emitter.predict_conditional(decoded, false);
            emitter.go_to(decoded.end(), Meaning::Ran);
        });
        self.short_branch(if is_narrow { &[0x67, JUMP_IF_RCX_ZERO] } else { &[JUMP_IF_RCX_ZERO] }, finished);
        self.simulate_accesses(decoded);
        let mut element = decoded.instruction;
        element.set_has_rep_prefix(false);
        element.set_has_repne_prefix(false);
        self.begin_step(decoded, None);
        self.encode(&element);
        self.code.lea(RCX, Mem { narrow: is_narrow, ..RCX.at(-1) });
        if let Some(while_equal) = while_equal {
            self.flags_written();
            let stopped = self.in_side(|emitter| {
                emitter.predict_conditional(decoded, true);
                emitter.predict_conditional(decoded, false);
                emitter.go_to(decoded.end(), Meaning::RanElement);
            });
            self.code.jump_if(if while_equal { Condition::NOT_EQUAL } else { Condition::EQUAL }, stopped);
            self.predict_conditional(decoded, true);
        }
        self.predict_conditional(decoded, true);
        self.go_to(decoded.address(), Meaning::RanElement);
    }
}
