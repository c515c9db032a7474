//! Values to and from the plain [`Data`] that a host deals in.

use super::Vm;
use crate::cost;
use crate::data::Data;
use crate::heap::{Growable, block};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

/// Copies a value out of the heap. Its recursion is bounded by `max_argument_depth`.
pub(super) struct Exporter<'v, 'a> {
    vm: &'v mut Vm<'a>,
    /// Reserved for the copy so far.
    pub(super) bytes: usize,
    /// Tools take JSON, which has no infinity or NaN.
    finite_only: bool,
}

impl<'v, 'a> Exporter<'v, 'a> {
    pub(super) fn new(vm: &'v mut Vm<'a>, finite_only: bool) -> Self {
        Self {
            vm,
            bytes: 0,
            finite_only,
        }
    }

    pub(super) fn export(&mut self, value: Value) -> Result<Data> {
        self.nested(value, self.vm.limits().max_argument_depth())
    }

    fn nested(&mut self, value: Value, room: usize) -> Result<Data> {
        self.vm.pay(cost::EXPORT_VALUE)?;
        let inner = || room.checked_sub(1).ok_or_else(too_deep);
        Ok(match value {
            Value::Nil => Data::Nil,
            Value::True | Value::False => Data::Bool(self.vm.is_truthy(value)),
            Value::Int(int) => Data::Int(int),
            Value::Float(float) if float.get().is_finite() || !self.finite_only => {
                Data::Float(float.get())
            }
            Value::Str(string) => Data::Text(self.text(&self.vm.text(string)?)?),
            Value::Bytes(bytes) => {
                let bytes = self.vm.bytes(bytes)?;
                self.reserve(bytes.len())?;
                Data::Bytes(bytes.to_vec())
            }
            Value::List(list) => {
                let room = inner()?;
                let mut items = self.vector(self.vm.list_len(list))?;
                while let Some(item) = self.vm.item(list, items.len())? {
                    items.push(self.nested(item, room)?);
                }
                Data::List(items)
            }
            Value::Map(map) => {
                let room = inner()?;
                let mut entries = self.vector(self.vm.map_len(map))?;
                let mut cursor = 0;
                while let Some((key, value)) = self.vm.entry(map, &mut cursor)? {
                    let mut name = String::new();
                    self.vm.write_value(&mut name, key)?;
                    self.bytes += Growable::bytes(&name);
                    entries.push((name, self.nested(value, room)?));
                }
                Data::Map(entries)
            }
            Value::Record(record) => {
                let room = inner()?;
                let fields = self.vm.fields(record)?;
                let mut entries = self.vector(fields.len())?;
                for (name, value) in &fields {
                    entries.push((self.text(name)?, self.nested(*value, room)?));
                }
                self.vm.free(fields);
                Data::Map(entries)
            }
            _ => {
                let message = format!("Cannot pass {} out of the script", self.vm.excerpt(value)?);
                return Err(Unwind::type_error(message).hint(
                    "pass nil, bools, finite 64-bit numbers, strings, lists, maps and records",
                ));
            }
        })
    }

    fn reserve(&mut self, size: usize) -> Result<()> {
        self.bytes += block(size);
        self.vm.reserve(block(size))
    }

    pub(super) fn text(&mut self, text: &str) -> Result<String> {
        self.reserve(text.len())?;
        Ok(text.to_owned())
    }

    fn vector<T>(&mut self, len: usize) -> Result<Vec<T>> {
        self.reserve(len * size_of::<T>())?;
        Ok(Vec::with_capacity(len))
    }
}

fn too_deep() -> Unwind {
    Unwind::error(
        "value",
        "Value is nested too deeply to pass to or from the host",
    )
    .hint("see `max_argument_depth`; a value that contains itself cannot be passed")
}

impl Vm<'_> {
    pub(super) fn call_host(&mut self, function: u32, arguments: Value) -> Result<Value> {
        let depth = self.limits().max_argument_depth();
        let Data::List(arguments) = Exporter::new(self, false).nested(arguments, depth + 1)? else {
            return Ok(Value::Nil);
        };
        let result = (self.inputs.functions[function as usize].1)(arguments);
        self.meter.check_clock()?;
        self.import(
            result.map_err(|message| Unwind::error("runtime", message))?,
            depth,
        )
    }

    fn import(&mut self, data: Data, room: usize) -> Result<Value> {
        let inner = || room.checked_sub(1).ok_or_else(too_deep);
        match data {
            Data::Nil => Ok(Value::Nil),
            Data::Bool(truth) => Ok(truth.into()),
            Data::Int(int) => Ok(Value::Int(int)),
            Data::Float(float) => Ok(float.into()),
            Data::Text(text) => {
                self.reserve(Growable::bytes(&text))?;
                self.string_from(text)
            }
            Data::Bytes(bytes) => {
                self.reserve(bytes.bytes())?;
                self.bytes_from(bytes)
            }
            Data::List(items) => {
                let room = inner()?;
                let mut list = Vec::new();
                self.grow(&mut list, items.len())?;
                for item in items {
                    list.push(self.import(item, room)?);
                }
                self.list_from(list)
            }
            Data::Map(entries) => {
                let room = inner()?;
                let map = self.new_map()?;
                for (key, value) in entries {
                    let key = self.string(&key)?;
                    let value = self.import(value, room)?;
                    self.insert(map, key, value)?;
                }
                Ok(Value::Map(map))
            }
        }
    }
}
