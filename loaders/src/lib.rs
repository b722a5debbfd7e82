//! Puts a program into guest memory.
