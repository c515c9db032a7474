//! Records, and the fields of modules.

use std::rc::Rc;

use limits_core::internal::fixed::vm::SPELLING_CANDIDATES;

use super::Vm;
use crate::bytecode::FieldSite;
use crate::cost;
use crate::heap::{Class, Fields, Record, Ref, Shape, Symbol};
use crate::hints;
use crate::unwind::{CatchableError, Result, Unwind};
use crate::value::Value;

impl<'a> Vm<'a> {
    /// A new record with distinct fields. A method is a field that holds a [`Value::Native`].
    pub(crate) fn record(
        &mut self,
        class: Option<&'static Class>,
        fields: &[(&str, Value)],
    ) -> Result<Ref<Record>> {
        self.pay(cost::NEW_FIELD * fields.len())?;
        let mut shape = class.map_or(Shape::default(), |class| self.shapes.root(class));
        for (name, _) in fields {
            let name = self.symbol(name)?;
            shape = self.extended(shape, name)?;
        }
        self.store(Record {
            shape,
            fields: fields.iter().map(|&(_, value)| value).collect::<Fields>(),
        })
    }

    pub(crate) fn class(&self, record: Ref<Record>) -> Option<&'static Class> {
        self.shapes.class(self.heap.records[record].shape)
    }

    pub(crate) fn field(&self, record: Ref<Record>, name: &str) -> Result<Option<Value>> {
        self.pay(
            cost::FIELD_BY_NAME + self.heap.records[record].fields.len() / cost::FIELDS_PER_STEP,
        )?;
        Ok(self.unpaid_field(record, name))
    }

    /// For reports, which must be made when the steps are spent.
    pub(super) fn unpaid_field(&self, record: Ref<Record>, name: &str) -> Option<Value> {
        let Record { shape, fields } = &self.heap.records[record];
        Some(fields[self.shapes.slot(*shape, self.shapes.symbol(name)?)?])
    }

    /// A builtin's own copy of the fields, in order. [Free](Self::free) it if there will be many.
    pub(crate) fn fields(&mut self, record: Ref<Record>) -> Result<Vec<(Rc<str>, Value)>> {
        let mut named = Vec::new();
        let count = self.heap.records[record].fields.len();
        self.grow(&mut named, count)?;
        let Record { shape, fields } = &self.heap.records[record];
        named.extend(
            self.shapes
                .fields_backwards(*shape)
                .map(|(name, slot)| (self.shapes.name(name).clone(), fields[slot])),
        );
        named.reverse();
        Ok(named)
    }

    /// Assigns a field, or adds it.
    pub(crate) fn set_field(
        &mut self,
        record: Ref<Record>,
        name: &str,
        value: Value,
    ) -> Result<()> {
        let site = FieldSite::new(self.symbol(name)?);
        self.write_field(Value::Record(record), &site, value)
    }

    /// The names that a module exports.
    pub(crate) fn export_names(
        &self,
        module: usize,
    ) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
        let exports = &self.program.modules[module].exports;
        self.pay(exports.len())?;
        Ok(exports.iter().map(|(name, _)| &**name))
    }

    fn symbol(&mut self, name: &str) -> Result<Symbol> {
        if let Some(symbol) = self.shapes.symbol(name) {
            return Ok(symbol);
        }
        self.pin(name.len())?;
        self.with_shapes(|shapes| shapes.intern(name))
    }

    fn extended(&mut self, shape: Shape, name: Symbol) -> Result<Shape> {
        self.with_shapes(|shapes| shapes.extended(shape, name))
    }

    /// Shapes are never freed, so each new one stays counted.
    fn with_shapes<T>(&mut self, add: impl FnOnce(&mut crate::heap::Shapes) -> T) -> Result<T> {
        let before = self.shapes.footprint();
        let added = add(&mut self.shapes);
        self.pin(self.shapes.footprint() - before)?;
        Ok(added)
    }

    /// Finds a field, and remembers its slot at the site.
    fn find_slot(&self, record: Ref<Record>, site: &FieldSite) -> Result<Option<usize>> {
        let Record { shape, fields } = &self.heap.records[record];
        if fields.len() > cost::FIELDS_SEARCHED_FREE {
            self.pay(fields.len() / cost::FIELDS_PER_STEP)?;
        }
        Ok(site.search(&self.shapes, *shape))
    }

    pub(super) fn read_field(
        &mut self,
        holder: Value,
        site: &FieldSite,
        is_call: bool,
    ) -> Result<Value> {
        let name = self.shapes.name(site.name);
        match holder {
            Value::Record(record) => match self.find_slot(record, site)? {
                Some(slot) => Ok(self.heap.records[record].fields[slot]),
                None => Err(self.missing_field(record, name)),
            },
            Value::Module(module) => self.export(module, name).map(|global| self.globals[global]),
            _ => {
                let rule = if is_call {
                    "Method calls are"
                } else {
                    "Field access is"
                };
                let hint = hints::member(
                    self.type_name(holder),
                    name,
                    is_call,
                    self.inputs.import_hint,
                );
                Err(self.wrong_type(&format!("{rule} only supported on records"), holder, hint))
            }
        }
    }

    pub(super) fn write_field(
        &mut self,
        holder: Value,
        site: &FieldSite,
        value: Value,
    ) -> Result<()> {
        match holder {
            Value::Record(record) => match self.find_slot(record, site)? {
                Some(slot) => self.heap.records[record].fields[slot] = value,
                None => {
                    let shape = self.extended(self.heap.records[record].shape, site.name)?;
                    self.make_room_in(1, |vm| &mut vm.heap.records[record].fields)?;
                    self.heap.records[record].fields.push(value);
                    self.heap.records[record].shape = shape;
                }
            },
            Value::Module(module) => {
                let global = self.export(module, self.shapes.name(site.name))?;
                // Calls of a module's functions are bound when they are compiled.
                if self.program.globals[global].initial.is_some() {
                    return Err(Unwind::type_error(
                        "Only a module's variables can be assigned",
                    ));
                }
                self.globals[global] = value;
            }
            _ => {
                let hint = hints::member(
                    self.type_name(holder),
                    self.shapes.name(site.name),
                    false,
                    self.inputs.import_hint,
                );
                return Err(self.wrong_type(
                    "Field assignment is only supported on records",
                    holder,
                    hint,
                ));
            }
        }
        Ok(())
    }

    fn export(&self, module: usize, name: &str) -> Result<usize> {
        let module = &self.program.modules[module];
        self.pay(module.exports.len() / cost::FIELDS_PER_STEP)?;
        let found = module
            .exports
            .iter()
            .find(|(export, _)| **export == *name)
            .map(|&(_, global)| global as usize);
        found.ok_or_else(|| {
            CatchableError::new("key", format!("Missing module export: {name}"))
                .hint(hints::missing_export(name, module))
                .into()
        })
    }

    #[cold]
    fn missing_field(&self, record: Ref<Record>, name: &str) -> Unwind {
        let fields = self
            .shapes
            .fields_backwards(self.heap.records[record].shape)
            .take(SPELLING_CANDIDATES);
        let hint = match self.error_message(Value::Record(record)) {
            Some(cause) => Some(format!(
                "the value is an error: {}{}",
                limits_core::internal::quote(cause),
                self.inherited_hint(Value::Record(record))
            )),
            None => hints::nearest_among(name, fields.map(|(field, _)| &**self.shapes.name(field))),
        };
        CatchableError::new("key", format!("Missing record field: {name}"))
            .hint(hint)
            .into()
    }
}
