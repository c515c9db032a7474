//! What the compiler and the machine are given of a [`Script`](crate::Script).

use std::borrow::Cow;

use limits_core::Limits;

use crate::data::Data;
use crate::hints::ImportHint;
use crate::outcome::ScriptError;

type Loader<'a> = dyn Fn(&str) -> Result<Option<Vec<u8>>, String> + 'a;
type Function<'a> = dyn Fn(Vec<Data>) -> Result<Data, String> + 'a;

pub(crate) struct Inputs<'a> {
    pub(crate) source: &'a str,
    /// The file name that errors show.
    pub(crate) name: &'a str,
    pub(crate) limits: Cow<'a, Limits>,
    pub(crate) loader: Option<Box<Loader<'a>>>,
    /// The host's functions, by name.
    pub(crate) functions: Vec<(String, Box<Function<'a>>)>,
    /// Passed in, since the library is built on the machine and not the other way round.
    pub(crate) import_hint: ImportHint,
}

/// Reads the bytes of the file called `name` as the text of a script.
///
/// # Errors
/// If they are not UTF-8, or there are more than `max_source_size`.
pub fn decode<'a>(name: &str, bytes: &'a [u8], limits: &Limits) -> Result<&'a str, ScriptError> {
    toolbound_syntax::decode(bytes, limits)
        .map_err(|error| ScriptError::from_syntax(&error, name, "", limits))
}
