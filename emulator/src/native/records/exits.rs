//! The ways out of fragments.

use super::ExitId;
use crate::GuestAddr;
use crate::native::layout::CodeOffset;

/// A way out of generated code, and the counter of the same number. Large programs have millions.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed)]
pub struct Exit {
    pub target: GuestAddr,
    /// The `jmp` or `call` that linking changes, or the target history of an indirect branch.
    pub site: CodeOffset,
    /// The next exit that is linked to the same fragment. The last one names itself.
    pub next_incoming: Option<ExitId>,
    /// How many steps have run when it is taken.
    pub steps: u8,
    pub kind: ExitKind,
    /// From a jump's site to the code that leaves for the dispatcher, which may be the site itself.
    pub stub: i8,
    pub is_of_path: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitKind {
    Jump,
    /// A jump after which a slice may end.
    BackwardJump,
    Call,
    BackwardCall,
    /// A jump after a `rep` has processed one element.
    Element,
    /// A jump that counts nothing: that of a door, or of the place that a call returns to.
    Passage,
    /// The budget is too low for a path, whose entry has charged it `steps`.
    Refusal,
    Return,
    IndirectJump,
    IndirectCall,
    /// Only a counter: of the mispredictions of the indirect branch whose exit comes next.
    Misprediction,
    /// The last step is for the engine to carry out, which then counts the exit.
    Syscall,
    Intercept,
    /// A trace that checks itself found other bytes than it was made from.
    Stale,
    /// Only a counter: of the runs of a path that get past its paying step. Those that no other exit or cut
    /// accounts for took the last exit, which is then not counted itself.
    Pass,
    /// Only a counter: of the elements or the lanes of a solo.
    Amount,
    /// Only a counter: of the runs that a fault ended here. `target` holds the fragment's number.
    Cut,
}

impl ExitKind {
    /// Whether its counter holds runs of its fragment, or the amount of a solo.
    pub fn is_counted(self) -> bool {
        !matches!(
            self,
            Self::Passage | Self::Refusal | Self::Stale | Self::Cut | Self::Misprediction | Self::Pass
        )
    }

    pub fn may_end_slice(self) -> bool {
        matches!(
            self,
            Self::BackwardJump | Self::BackwardCall | Self::Return | Self::IndirectJump | Self::IndirectCall
        )
    }

    pub fn is_direct_call(self) -> bool {
        matches!(self, Self::Call | Self::BackwardCall)
    }

    /// Whether it has a fixed target, and a site that can be made to lead there.
    pub fn is_linkable(self) -> bool {
        self.is_direct_call()
            || matches!(self, Self::Jump | Self::BackwardJump | Self::Element | Self::Passage)
    }
}
