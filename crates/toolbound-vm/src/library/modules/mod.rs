//! The `std:` modules that only compute: text, collections, numbers and data formats.

/// A module's function that is also the global builtin `<module>_<name>`.
macro_rules! primitive {
    ($module:literal, $name:expr, $run:expr) => {
        Native::global(concat!($module, "_", $name), $run).exported_as($name)
    };
}

mod arguments;
mod collections;
mod csv;
mod encoding;
mod hash;
mod json;
mod math;
mod path;
mod regex;
mod secrets;
mod strings;
mod time;
mod utils;

use crate::library::definition::StdModule;

pub(super) static MODULES: &[&StdModule] = &[
    &strings::MODULE,
    &collections::MODULE,
    &json::MODULE,
    &math::MODULE,
    &regex::MODULE,
    &csv::MODULE,
    &utils::UTILS,
    &utils::BOOL,
    &path::MODULE,
    &encoding::MODULE,
    &hash::MODULE,
    &time::MODULE,
    &secrets::MODULE,
];
