//! The file tools on real folders.

mod bounds;
mod changing;
mod editing;
mod paths;
mod reading;
mod searching;
mod support;
