//! Tests of the real binary that need no other program than `sh`. One program, so that it is linked once.

mod api;
mod bundle;
mod claims;
mod command_line;
mod commands;
mod controller_hazards;
mod crashes;
mod discovery;
mod failures;
mod folder;
mod health;
mod isolation;
mod layers;
mod manual;
mod pods;
mod project;
mod requests;
mod samples;
mod script_bounds;
mod script_tests;
mod script_tools;
mod setup;
mod state;
mod verdicts;
mod whole_loop;
