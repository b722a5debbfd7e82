//! Runs a program under icount, reads profiles and compares them.
