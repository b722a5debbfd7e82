//! What generated code must do beside running the guest.

use recording::Simulations;

#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    pub simulations: Simulations,
    pub tracks_calls: bool,
}

impl Mode {
    pub fn simulates(&self) -> bool {
        self.simulations.caches.is_some() || self.simulations.branches
    }

    /// Whether each run of a fragment is appended to the log, in place of raising a counter.
    pub fn logs(&self) -> bool {
        self.simulates() || self.tracks_calls
    }
}
