//! `std:path`: paths as text, with `/` between their parts. Nothing here looks at a disk.

use super::arguments::for_message;
use crate::cost;
use crate::heap::Text;
use crate::library::definition::StdModule;
use crate::machine::Run::{One, Two};
use crate::machine::{Native, Vm};
use crate::unwind::Result;
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule::native(
    "path",
    &[
        Native::global("path_join", Two(|vm, a, b| join(vm, &[a, b]))),
        Native::member("join", One(join_list)),
        primitive!(
            "path",
            "dirname",
            One(|vm, path| part(vm, "path.dirname(path)", path, dirname))
        ),
        primitive!(
            "path",
            "basename",
            One(|vm, path| part(vm, "path.basename(path)", path, basename))
        ),
        primitive!(
            "path",
            "stem",
            One(|vm, path| part(vm, "path.stem(path)", path, |path| split_name(path).0))
        ),
        primitive!(
            "path",
            "ext",
            One(|vm, path| part(vm, "path.ext(path)", path, |path| split_name(path).1))
        ),
        primitive!("path", "relative", Two(relative)),
        primitive!("path", "absolute", One(absolute)),
    ],
);

fn argument(vm: &Vm, call: &str, path: Value) -> Result<Text> {
    let Value::Str(path) = path else {
        return Err(vm.wrong_type(&format!("{call} expects a string path"), path, None));
    };
    vm.pay(cost::PATH_PART + vm.byte_len(path) / cost::SCANNED_BYTES_PER_STEP)?;
    vm.text(path)
}

fn part(vm: &mut Vm, call: &str, path: Value, pick: fn(&str) -> &str) -> Result<Value> {
    let path = argument(vm, call, path)?;
    vm.string(pick(&path))
}

fn basename(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn dirname(path: &str) -> &str {
    let head = &path[..path.len() - basename(path).len()];
    match head.trim_end_matches('/') {
        "" => head,
        folder => folder,
    }
}

/// The stem and the extension. The dots that start a name belong to its stem.
fn split_name(path: &str) -> (&str, &str) {
    let name = basename(path);
    let extension = name.trim_start_matches('.').rsplit_once('.');
    name.split_at(name.len() - extension.map_or(0, |(_, extension)| extension.len() + 1))
}

fn join_list(vm: &mut Vm, parts: Value) -> Result<Value> {
    let Value::List(list) = parts else {
        return argument(vm, "path.join(parts)", parts).map(|_| parts);
    };
    vm.index(parts, Value::Int(0))?;
    let parts = vm.items(list)?;
    join(vm, &parts)
}

fn join(vm: &mut Vm, parts: &[Value]) -> Result<Value> {
    let mut out = String::new();
    for &part in parts {
        let part = argument(vm, "path.join(parts)", part)?;
        if part.starts_with('/') {
            out.clear();
        } else if !out.is_empty() && !out.ends_with('/') {
            vm.write(&mut out, "/")?;
        }
        vm.write(&mut out, &part)?;
    }
    vm.string_from(out)
}

/// The names in a path once `.` and `..` are resolved. Only a relative path can still start with
/// `..`.
fn names<'p>(vm: &mut Vm, path: &'p str) -> Result<Vec<&'p str>> {
    let mut names = Vec::new();
    for name in path.split('/') {
        vm.pay(cost::PATH_PART)?;
        match (name, names.last()) {
            ("" | ".", _) => {}
            ("..", Some(&last)) if last != ".." => {
                names.pop();
            }
            ("..", None) if path.starts_with('/') => {}
            _ => vm.push_to(&mut names, name)?,
        }
    }
    Ok(names)
}

fn written<'p>(vm: &mut Vm, root: &str, names: impl Iterator<Item = &'p str>) -> Result<Value> {
    let mut out = String::new();
    vm.write(&mut out, root)?;
    for (position, name) in names.enumerate() {
        vm.write(&mut out, if position > 0 { "/" } else { "" })?;
        vm.write(&mut out, name)?;
    }
    if out.is_empty() {
        vm.string(".")
    } else {
        vm.string_from(out)
    }
}

fn relative(vm: &mut Vm, path: Value, base: Value) -> Result<Value> {
    const CALL: &str = "path.relative(p, base)";
    let path = argument(vm, CALL, path)?;
    let base = argument(vm, CALL, base)?;
    let to = names(vm, &path)?;
    let from = names(vm, &base)?;
    let shared = to.iter().zip(&from).take_while(|(a, b)| a == b).count();
    // The last two cases would need the working folder, which a script does not have.
    if path.is_empty()
        || path.starts_with('/') != base.starts_with('/')
        || from.get(shared) == Some(&"..")
    {
        let path = for_message(vm, &path);
        let base = for_message(vm, &base);
        return vm.error_value(
            "path_error",
            &format!("cannot compute relative path: \"{path}\" from \"{base}\""),
        );
    }
    let ups = from[shared..].iter().map(|_| "..");
    written(vm, "", ups.chain(to[shared..].iter().copied()))
}

fn absolute(vm: &mut Vm, path: Value) -> Result<Value> {
    let path = argument(vm, "path.absolute(p)", path)?;
    if !path.starts_with('/') {
        let message = "path.absolute takes only a path that starts with /, since a script has no \
                       working folder; tools take relative paths";
        return vm.error_value("path_error", message);
    }
    let names = names(vm, &path)?;
    written(vm, "/", names.into_iter())
}
