//! The layouts of records. Records with the same fields in the same order share a shape.

use std::collections::HashMap;
use std::iter;
use std::rc::Rc;

/// A field name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Symbol(u32);

/// The default is the shape of a plain record with no fields.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Shape(u32);

impl Shape {
    /// The shape of no record, for a cache that is still empty.
    pub(crate) const NONE: Self = Self(u32::MAX);
}

/// What sets a special kind of record, such as `error` or `datetime`, apart from a plain one.
pub(crate) struct Class {
    /// What `type` gives. No two classes have the same.
    pub(crate) name: &'static str,
    /// The field that a record of this class prints as, while that field holds a string.
    pub(crate) shown_as: Option<&'static str>,
    /// The numeric field by which two of them are equal and ordered, in place of identity.
    pub(crate) ordered_by: Option<&'static str>,
}

struct Layout {
    /// The shape without the last field, and that field.
    last: Option<(Shape, Symbol)>,
    len: u32,
    class: Option<&'static Class>,
}

pub(crate) struct Shapes {
    layouts: Vec<Layout>,
    transitions: HashMap<(Shape, Symbol), Shape>,
    classes: Vec<(&'static str, Shape)>,
    names: Vec<Rc<str>>,
    symbols: HashMap<Rc<str>, Symbol>,
}

impl Shapes {
    pub(crate) fn new() -> Self {
        Self {
            layouts: vec![Layout {
                last: None,
                len: 0,
                class: None,
            }],
            transitions: HashMap::new(),
            classes: Vec::new(),
            names: Vec::new(),
            symbols: HashMap::new(),
        }
    }

    /// Bytes held, but for the text of names, with room for the tables to double.
    pub(crate) fn footprint(&self) -> usize {
        96 * self.layouts.len() + 128 * self.names.len()
    }

    pub(crate) fn symbol(&self, name: &str) -> Option<Symbol> {
        self.symbols.get(name).copied()
    }

    pub(crate) fn intern(&mut self, name: &str) -> Symbol {
        self.symbol(name).unwrap_or_else(|| {
            let symbol = Symbol(self.names.len() as u32);
            let name = Rc::<str>::from(name);
            self.names.push(name.clone());
            self.symbols.insert(name, symbol);
            symbol
        })
    }

    pub(crate) fn name(&self, symbol: Symbol) -> &Rc<str> {
        &self.names[symbol.0 as usize]
    }

    /// The shape of a record of `class` with no fields.
    pub(crate) fn root(&mut self, class: &'static Class) -> Shape {
        if let Some(&(_, shape)) = self.classes.iter().find(|(name, _)| *name == class.name) {
            return shape;
        }
        let shape = Shape(self.layouts.len() as u32);
        self.layouts.push(Layout {
            last: None,
            len: 0,
            class: Some(class),
        });
        self.classes.push((class.name, shape));
        shape
    }

    /// `shape` with one more field, which it must not have yet.
    pub(crate) fn extended(&mut self, shape: Shape, name: Symbol) -> Shape {
        *self.transitions.entry((shape, name)).or_insert_with(|| {
            let Layout { len, class, .. } = self.layouts[shape.0 as usize];
            self.layouts.push(Layout {
                last: Some((shape, name)),
                len: len + 1,
                class,
            });
            Shape(self.layouts.len() as u32 - 1)
        })
    }

    pub(crate) fn class(&self, shape: Shape) -> Option<&'static Class> {
        self.layouts[shape.0 as usize].class
    }

    /// Each field with its slot, from the last to the first.
    pub(crate) fn fields_backwards(&self, shape: Shape) -> impl Iterator<Item = (Symbol, usize)> {
        let layout = |shape: Shape| &self.layouts[shape.0 as usize];
        iter::successors(layout(shape).last, move |&(rest, _)| layout(rest).last)
            .map(move |(rest, name)| (name, layout(rest).len as usize))
    }

    pub(crate) fn slot(&self, shape: Shape, name: Symbol) -> Option<usize> {
        self.fields_backwards(shape)
            .find(|&(field, _)| field == name)
            .map(|(_, slot)| slot)
    }
}
