//! Turns a script and its imports into one [`Program`].

mod appends;
mod body;
mod calls;
mod exits;
mod expressions;
mod flow;
mod imports;
mod loops;
mod modules;
mod operators;
mod statements;
mod unknown_names;
mod usage;
mod variables;
mod walk;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use limits_core::internal::fixed::vm::NODES_PER_POLL;
use toolbound_syntax::internal::Span;

use self::body::Body;
use self::calls::Callee;
use self::modules::Namespace;
use crate::bytecode::{Op, Program};
use crate::cost;
use crate::heap::{Memory, Shapes};
use crate::inputs::Inputs;
use crate::machine::Natives;
use crate::meter::Meter;
use crate::outcome::ScriptError;
use crate::unwind::{CatchableError, FatalError};

type Result<T> = std::result::Result<T, ScriptError>;

/// The place of code that stands for no source.
const START: Span = Span { line: 1, column: 1 };

pub(crate) struct Compiled {
    pub(crate) program: Program,
    pub(crate) shapes: Shapes,
    pub(crate) natives: Natives,
    /// An `extern` that the host has no function for. The program compiles, but must not run.
    pub(crate) missing_extern: Option<ScriptError>,
}

struct Compiler<'a> {
    inputs: &'a Inputs<'a>,
    meter: &'a Meter<'a>,
    memory: &'a mut Memory,
    /// Pinned for trees and unfinished code.
    reserved: usize,
    unpaid_nodes: usize,
    /// What is left of [`cost::FREE_NODES`].
    free_nodes: usize,

    program: Program,
    shapes: Shapes,
    natives: Natives,
    strings: HashMap<Rc<str>, u32>,
    builtins: HashMap<Box<str>, Option<Callee>>,
    /// One for each of the program's modules.
    namespaces: Vec<Namespace>,
    modules_by_name: HashMap<String, u32>,
    /// The top levels of the modules, in the order in which they run.
    top_levels: Vec<u32>,
    missing_extern: Option<ScriptError>,

    unit: Unit,
}

/// The module being compiled.
#[derive(Default)]
struct Unit {
    module: u32,
    body: Body,
    /// The functions around `body`, outermost first.
    enclosing: Vec<Body>,
    /// Names whose scopes have ended.
    ended: HashSet<Box<str>>,
    /// See [`appends`].
    appended_lists: HashSet<Box<str>>,
    /// Globals before this one belong to the modules that were compiled earlier.
    first_global: u32,
}

pub(crate) fn compile(inputs: &Inputs, meter: &Meter, memory: &mut Memory) -> Result<Compiled> {
    let mut compiler = Compiler {
        inputs,
        meter,
        memory,
        reserved: 0,
        unpaid_nodes: 0,
        free_nodes: cost::FREE_NODES,
        program: Program::default(),
        shapes: Shapes::new(),
        natives: Natives::default(),
        strings: HashMap::new(),
        builtins: HashMap::new(),
        namespaces: Vec::new(),
        modules_by_name: HashMap::new(),
        top_levels: Vec::new(),
        missing_extern: None,
        unit: Unit::default(),
    };
    compiler.script_and_imports()?;
    compiler.link()?;
    Ok(Compiled {
        program: compiler.program,
        shapes: compiler.shapes,
        natives: compiler.natives,
        missing_extern: compiler.missing_extern,
    })
}

impl Compiler<'_> {
    /// Adds the function that starts the run, and fills in what direct calls could not know yet.
    fn link(&mut self) -> Result<()> {
        self.unit.module = self.add_module("<start>".to_owned(), "", true);
        self.program.start = self.add_function("<start>", 0, false);
        self.unit.body = Body::new(self.program.start, usage::Usage::default());
        let base = self.temporary(START)?;
        for function in std::mem::take(&mut self.top_levels) {
            self.emit(
                Op::CallDirect {
                    dst: base,
                    base,
                    function,
                    cost: 0,
                    entry: 0,
                },
                START,
            );
        }
        self.finish_body(START)?;

        for op in &mut self.program.code {
            if let Op::CallDirect {
                function,
                cost,
                entry,
                ..
            } = op
            {
                let callee = &self.program.functions[*function as usize];
                *cost = callee.cost;
                *entry = callee.entry;
            }
        }
        self.program.code.shrink_to_fit();
        self.program.sites.shrink_to_fit();
        self.memory.unpin(std::mem::take(&mut self.reserved));
        self.reserve(self.program.footprint() + self.shapes.footprint())
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.memory
            .take(bytes, 0)
            .map_err(|fatal| self.fatal_error(fatal))?;
        self.memory.pin(bytes);
        self.reserved += bytes;
        Ok(())
    }

    fn pay(&mut self, nodes: usize) -> Result<()> {
        let free = nodes.min(self.free_nodes);
        self.free_nodes -= free;
        self.unpaid_nodes += nodes - free;
        if self.unpaid_nodes < NODES_PER_POLL {
            return Ok(());
        }
        let steps = std::mem::take(&mut self.unpaid_nodes) / cost::NODES_PER_STEP;
        self.meter
            .pay(steps)
            .map_err(|fatal| self.fatal_error(fatal))?;
        self.meter
            .check_clock()
            .map_err(|fatal| self.fatal_error(fatal))
    }

    fn fatal_error(&self, fatal: FatalError) -> ScriptError {
        ScriptError::from_fatal(fatal, &self.inputs.limits)
    }

    fn error_in(&self, module: u32, failure: &CatchableError, span: Span) -> ScriptError {
        ScriptError::from_catchable(failure, &self.inputs.limits)
            .at(&self.program.modules[module as usize], span)
    }

    fn syntax_error(&self, message: impl Into<String>, hint: &str, span: Span) -> ScriptError {
        self.error_in(
            self.unit.module,
            &CatchableError::new("syntax", message).hint(hint.to_owned()),
            span,
        )
    }

    fn string(&mut self, text: &str) -> u32 {
        self.strings.get(text).copied().unwrap_or_else(|| {
            let position = self.program.strings.len() as u32;
            let text = Rc::<str>::from(text);
            self.program.strings.push(text.clone());
            self.strings.insert(text, position);
            position
        })
    }
}
