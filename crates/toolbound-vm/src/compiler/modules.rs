//! A module's top level: what it imports, declares and exports.

use std::collections::{HashMap, HashSet};

use toolbound_syntax::internal::{Block, Import, ImportBinding, Name, Span, StmtKind};

use super::appends::appended_lists;
use super::body::Body;
use super::imports::Parsed;
use super::usage::{Effects, Usage};
use super::variables::Place;
use super::walk::names_in;
use super::{Compiler, Result, START, Unit};
use crate::bytecode::{Constant, Global, Op};
use crate::hints;
use crate::library::StdModule;
use crate::unwind::CatchableError;

/// Top-level variables that may live in registers, which leaves the other half for blocks.
const TOP_LEVEL_REGISTERS: usize = 100;

/// The module that the script itself is.
pub(super) const ENTRY: u32 = 0;

#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub(super) global: u32,
    /// Its value throughout the run, if nothing assigns it.
    pub(super) constant: Option<Constant>,
    /// The compiler has not reached its `let` yet.
    pub(super) is_pending: bool,
}

#[derive(Default)]
pub(super) struct Namespace {
    pub(super) bindings: HashMap<Box<str>, Binding>,
    pub(super) exports: HashMap<Box<str>, Binding>,
    /// Imported names that the top level neither declares nor assigns.
    pub(super) only_imported: HashSet<Box<str>>,
    /// The parameter count of each `extern`.
    pub(super) externs: HashMap<Box<str>, usize>,
    /// The top-level functions, and the places of their names.
    pub(super) functions: HashMap<Box<str>, (u32, Span)>,
    /// False while its imports are still being compiled.
    pub(super) is_declared: bool,
}

impl Compiler<'_> {
    pub(super) fn namespace(&self) -> &Namespace {
        &self.namespaces[self.unit.module as usize]
    }

    fn namespace_mut(&mut self) -> &mut Namespace {
        &mut self.namespaces[self.unit.module as usize]
    }

    pub(super) fn binding(&self, name: &str) -> Option<Binding> {
        self.namespace().bindings.get(name).copied()
    }

    /// In a fixed order, so that a hint does not depend on a hash.
    pub(super) fn global_names(&self) -> impl Iterator<Item = &str> {
        let names = self.program.globals.iter().map(|global| &*global.name);
        names.filter(|name| self.binding(name).is_some())
    }

    pub(super) fn mark_declared(&mut self, name: &str) {
        if let Some(binding) = self.namespace_mut().bindings.get_mut(name) {
            binding.is_pending = false;
        }
    }

    /// Compiles a module whose imports have been compiled. That can happen in the middle of another
    /// module, which has just called a builtin that is written in Nodus.
    pub(super) fn module(
        &mut self,
        parsed: Parsed,
        library: Option<&'static StdModule>,
    ) -> Result<()> {
        let Parsed {
            module,
            mut statements,
            imported,
            ..
        } = parsed;
        let interrupted = std::mem::replace(
            &mut self.unit,
            Unit {
                module,
                appended_lists: appended_lists(&mut statements),
                first_global: self.program.globals.len() as u32,
                ..Unit::default()
            },
        );
        let top_level = self.add_function(
            if module == ENTRY {
                "<main>"
            } else {
                "<module>"
            },
            0,
            false,
        );
        self.unit.body = Body::new(top_level, Usage::of_body(&mut statements));

        for native in library.iter().flat_map(|library| library.natives) {
            if let Some(member) = native.member_name() {
                let constant = Constant::Native(self.natives.intern(native));
                let binding = self.add_global(member, Some(constant));
                if native.is_exported() {
                    self.export(member, binding);
                }
            }
        }
        self.bind_imports(&statements, &imported)?;
        self.namespace_mut().only_imported = self.namespace().bindings.keys().cloned().collect();
        let declared = self.declare_globals(&mut statements)?;
        self.bind_exports(
            &statements,
            &imported,
            if library.is_some() { &[] } else { &declared },
        )?;
        self.namespace_mut().is_declared = true;

        self.statements(statements)?;
        if module == ENTRY && !self.unit.body.usage.calls_main {
            self.call_main()?;
        }
        self.finish_body(START)?;
        self.top_levels.push(top_level);
        self.unit = interrupted;
        Ok(())
    }

    fn add_global(&mut self, name: &str, initial: Option<Constant>) -> Binding {
        let constant = if self.unit.body.usage.assigned.contains(name) {
            None
        } else {
            initial
        };
        let binding = Binding {
            global: self.program.globals.len() as u32,
            constant,
            is_pending: initial.is_none(),
        };
        self.program.globals.push(Global {
            name: name.into(),
            initial,
        });
        self.namespace_mut().only_imported.remove(name);
        self.namespace_mut().bindings.insert(name.into(), binding);
        binding
    }

    fn bind_imports(
        &mut self,
        statements: &Block,
        imported: &HashMap<Box<str>, u32>,
    ) -> Result<()> {
        for statement in statements {
            let StmtKind::Import(import) = &statement.kind else {
                continue;
            };
            let Import { path, binding } = &**import;
            let module = imported[&path.text];
            match binding {
                ImportBinding::Namespace(name) => {
                    self.add_global(&name.text, Some(Constant::Module(module)));
                }
                ImportBinding::Names(names) => {
                    for name in names {
                        let binding = self.exported_by(module, name)?;
                        self.bind_import(&name.text, binding);
                    }
                }
                ImportBinding::All => {
                    for (name, _) in self.program.modules[module as usize].exports.clone() {
                        self.reserve(size_of::<(Box<str>, Binding)>() + name.len())?;
                        self.pay(1)?;
                        if self.program.modules[module as usize].is_library
                            && self.script_defines(&name, path)
                        {
                            continue;
                        }
                        self.bind_import(&name, self.namespaces[module as usize].exports[&name]);
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether the script has its own meaning for a name that a whole `std:` module would bring.
    /// Our modules export more than the reference's, and that must not change a working script.
    fn script_defines(&self, name: &str, path: &Name) -> bool {
        let Some(binding) = self.binding(name) else {
            return self.host_function(name).is_some();
        };
        let is_from_library = match binding.constant {
            Some(Constant::Native(_)) => true,
            Some(Constant::Function(function)) => {
                self.program.modules[self.program.functions[function as usize].module as usize]
                    .is_library
            }
            _ => false,
        };
        // These two are also in `std:utils` and `std:memory`.
        !is_from_library || (&*path.text == "std:collections" && matches!(name, "get" | "delete"))
    }

    /// Binds an imported name. Variables are shared with their module, but what that module takes
    /// for constant is copied before it is assigned.
    fn bind_import(&mut self, name: &str, binding: Binding) {
        if binding.constant.is_some() && self.unit.body.usage.assigned.contains(name) {
            self.add_global(name, binding.constant);
        } else {
            self.namespace_mut().bindings.insert(
                name.into(),
                Binding {
                    is_pending: false,
                    ..binding
                },
            );
        }
    }

    fn exported_by(&self, module: u32, name: &Name) -> Result<Binding> {
        self.namespaces[module as usize]
            .exports
            .get(&name.text)
            .copied()
            .ok_or_else(|| {
                let exporter = &self.program.modules[module as usize];
                let message = format!(
                    "Import failed: {} does not export {}",
                    exporter.name, name.text
                );
                let failure = CatchableError::new("import", message)
                    .hint(hints::missing_export(&name.text, exporter));
                self.error_in(self.unit.module, &failure, name.span)
            })
    }

    /// Hoists the top-level functions, and gives a global to each top-level variable that cannot
    /// live in a register. Gives every name that the top level declares.
    fn declare_globals(&mut self, statements: &mut Block) -> Result<Vec<Name>> {
        let mut declared = Vec::new();
        let mut seen = HashSet::new();
        let mut variables = Vec::new();
        for statement in statements {
            for name in Effects::of_statement(statement).assigned {
                self.namespace_mut().only_imported.remove(&name.text);
                if self.binding(&name.text).is_none() {
                    variables.push(name);
                }
            }
            match &statement.kind {
                StmtKind::Let { pattern, .. } => {
                    variables.extend(names_in(pattern).into_iter().cloned())
                }
                StmtKind::Extern { name, params } => self.declare_extern(name, params.len()),
                StmtKind::Fn(declaration) => {
                    let name = &declaration.name;
                    if !seen.insert(name.text.clone()) {
                        let message = format!("Function already defined: {}", name.text);
                        return Err(self.syntax_error(message, "rename one of the two", name.span));
                    }
                    let function =
                        self.add_function(&name.text, declaration.function.params.len(), true);
                    self.namespace_mut()
                        .functions
                        .insert(name.text.clone(), (function, name.span));
                    self.add_global(&name.text, Some(Constant::Function(function)));
                    declared.push(name.clone());
                }
                _ => {}
            }
        }
        let mut registers = if self.unit.module == ENTRY {
            TOP_LEVEL_REGISTERS
        } else {
            0
        };
        for name in variables {
            if !seen.insert(name.text.clone()) {
                // A function of this name, if there is one, lasts only until the `let`.
                if let Some(binding) = self.namespace_mut().bindings.get_mut(&name.text) {
                    binding.constant = None;
                }
                continue;
            }
            if let Some(import) = self.binding(&name.text) {
                self.shadow_import(&name, import)?;
            } else if registers > 0 && !self.unit.body.usage.captured.contains(&name.text) {
                registers -= 1;
            } else {
                self.add_global(&name.text, None);
            }
            declared.push(name);
        }
        Ok(declared)
    }

    /// Makes a variable of an imported name, which holds the import until its `let`.
    fn shadow_import(&mut self, name: &Name, import: Binding) -> Result<()> {
        let own = self.add_global(&name.text, None);
        self.mark_declared(&name.text);
        let top = self.top();
        let reg = self.temporary(name.span)?;
        self.load(Place::Global(import), reg, name.span);
        self.store(Place::Global(own), reg, name.span)?;
        self.release(top);
        Ok(())
    }

    fn declare_extern(&mut self, name: &Name, params: usize) {
        self.namespace_mut()
            .externs
            .insert(name.text.clone(), params);
        if self.host_function(&name.text).is_none() && self.missing_extern.is_none() {
            let message = format!("Missing host function: {}", name.text);
            let hint = "`extern` needs a function from the program that embeds Toolbound; \
                        to run a tool, use `tool_call`";
            let failure = CatchableError::new("import", message).hint(hint.to_owned());
            self.missing_extern = Some(self.error_in(self.unit.module, &failure, name.span));
        }
    }

    /// A module that marks nothing for export exports all that it has `declared`.
    fn bind_exports(
        &mut self,
        statements: &Block,
        imported: &HashMap<Box<str>, u32>,
        declared: &[Name],
    ) -> Result<()> {
        let mut own = Vec::new();
        let mut marks_any = false;
        for statement in statements {
            match &statement.kind {
                StmtKind::Let {
                    pattern,
                    exported: true,
                    ..
                } => own.extend(names_in(pattern)),
                StmtKind::Fn(declaration) if declaration.exported => own.push(&declaration.name),
                StmtKind::Export { names, from: None } => own.extend(names),
                StmtKind::Export {
                    names,
                    from: Some(path),
                } => {
                    for name in names {
                        let binding = self.exported_by(imported[&path.text], name)?;
                        self.export(&name.text, binding);
                    }
                }
                _ => continue,
            }
            marks_any = true;
        }
        for name in if marks_any {
            own
        } else {
            declared.iter().collect()
        } {
            match self.binding(&name.text) {
                Some(binding) => self.export(&name.text, binding),
                // It is in a register of the script itself, which nothing can import.
                None if declared.iter().any(|other| other.text == name.text) => {}
                None => {
                    let message = format!("Exported name(s) not defined in module: {}", name.text);
                    return Err(self.syntax_error(
                        message,
                        "declare it at the top level",
                        name.span,
                    ));
                }
            }
        }
        Ok(())
    }

    fn export(&mut self, name: &str, binding: Binding) {
        if self
            .namespace_mut()
            .exports
            .insert(name.into(), binding)
            .is_none()
        {
            self.program.modules[self.unit.module as usize]
                .exports
                .push((name.into(), binding.global));
        }
    }

    fn call_main(&mut self) -> Result<()> {
        if let Some((&(_, span), binding)) = self
            .namespace()
            .functions
            .get("main")
            .zip(self.binding("main"))
        {
            let base = self.temporary(span)?;
            self.emit(
                Op::GetGlobal {
                    dst: base,
                    global: binding.global,
                },
                span,
            );
            self.emit(
                Op::Call {
                    dst: base,
                    base,
                    count: 0,
                },
                span,
            );
        }
        Ok(())
    }
}
