//! Tests of the real binary that need no other program than `sh`. One program, so that it is linked once.

mod api;
mod command_line;
mod commands;
mod controller_hazards;
mod crashes;
mod folder;
mod pods;
mod project;
mod requests;
mod samples;
mod setup;
mod state;
mod whole_loop;
