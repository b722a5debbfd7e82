//! The deterministic kernel that guests run on.
