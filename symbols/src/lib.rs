//! Gives addresses their object, function, file and line.
