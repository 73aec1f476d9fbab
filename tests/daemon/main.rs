//! Tests of the real binary that need no other program than `sh`. One program, so that it is linked once.

mod api;
mod command_line;
mod commands;
mod project;
mod setup;

