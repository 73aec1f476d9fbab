//! YAML text to values, read as kubectl reads it.
