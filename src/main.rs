//! The `icount` command.

fn main() {}
