//! Tests of the real binary that need no other program than `sh`. One program, so that it is linked once.

mod project;

mod command_line;
