//! Turns rows into maps, whose keys are in the first row.
//!
//! Spreadsheets save columns that were once used, with no name and no values. Those are left out.

use super::read::{Field, Refusal};
use crate::machine::Vm;
use crate::unwind::Result;
use crate::value::Value;

#[derive(Default)]
pub(super) struct Table {
    /// Empty until the first row has been seen.
    columns: Vec<Column>,
    /// The fields that a row must have to reach the last column that has a name.
    width: usize,
    unnamed_columns: usize,
    pub(super) maps: Vec<Value>,
}

struct Column {
    name: Value,
    /// False while it has neither a name nor a value.
    is_kept: bool,
}

impl Table {
    pub(super) fn add_row(&mut self, vm: &mut Vm, fields: &[Field]) -> Result<Refusal> {
        // Only a row with a field for every column can be a record whose values are all empty.
        if fields.len() != self.columns.len() && fields.iter().all(|field| field.is_blank) {
            return Ok(None);
        }
        if self.columns.is_empty() {
            return self.read_header(vm, fields);
        }
        let beyond_header = fields.get(self.columns.len()..).unwrap_or_default();
        if fields.len() < self.width || beyond_header.iter().any(|field| !field.is_blank) {
            return Ok(Some(format!(
                "it has {} fields and the header has {}; `csv.parse` takes uneven rows",
                fields.len(),
                self.columns.len()
            )));
        }
        let map = vm.new_map()?;
        for (position, field) in fields.iter().take(self.columns.len()).enumerate() {
            if !self.columns[position].is_kept {
                if field.is_blank || field.is_empty {
                    continue;
                }
                if self.unnamed_columns > 1 {
                    return Ok(Some(format!(
                        "column {} has a value but no name; `csv.parse` gives rows as lists",
                        position + 1
                    )));
                }
                self.keep_column(vm, position)?;
            }
            vm.insert(map, self.columns[position].name, field.value)?;
        }
        vm.push_to(&mut self.maps, Value::Map(map))?;
        Ok(None)
    }

    fn read_header(&mut self, vm: &mut Vm, fields: &[Field]) -> Result<Refusal> {
        vm.grow(&mut self.columns, fields.len())?;
        let names = vm.new_map()?;
        for field in fields {
            let has_name = !field.is_blank && !field.is_empty;
            self.columns.push(Column {
                name: field.value,
                is_kept: has_name,
            });
            if has_name {
                vm.insert(names, field.value, Value::Nil)?;
                self.width = self.columns.len();
            } else {
                self.unnamed_columns += 1;
            }
        }
        if vm.map_len(names) + self.unnamed_columns < fields.len() {
            return Ok(Some(
                "two columns have the same name; `csv.parse` gives rows as lists".to_owned(),
            ));
        }
        Ok(None)
    }

    /// The one column with no name has turned out to have a value. Earlier rows had it empty.
    fn keep_column(&mut self, vm: &mut Vm, position: usize) -> Result<()> {
        let column = &mut self.columns[position];
        column.is_kept = true;
        let empty = vm.string("")?;
        for &row in &self.maps {
            if let Value::Map(map) = row {
                vm.insert(map, column.name, empty)?;
            }
        }
        Ok(())
    }
}
