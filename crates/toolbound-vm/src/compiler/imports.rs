//! Finds, reads and parses the modules that a script needs.

use std::collections::HashMap;

use limits_core::internal::{nearest, quote};
use toolbound_syntax::internal::{self as ast, Block, Name, StmtKind};

use super::modules::Namespace;
use super::{Compiler, Result, flow};
use crate::bytecode::Module;
use crate::inputs::decode;
use crate::library::{self, StdModule};
use crate::outcome::ScriptError;
use crate::unwind::CatchableError;

/// The most that one token takes, as a node of the tree and then as instructions.
const BYTES_PER_TOKEN: usize = 64;

/// A module whose imports may not all be compiled yet.
pub(super) struct Parsed {
    pub(super) module: u32,
    pub(super) statements: Block,
    /// The module for each path, as written.
    pub(super) imported: HashMap<Box<str>, u32>,
    /// The paths still to look at, last first.
    pending: Vec<Name>,
    /// Its folder, as a prefix of the paths that the loader takes.
    folder: String,
}

impl Compiler<'_> {
    /// Compiles each module after those that it imports. The chain of importers is a list, since
    /// the script decides how long it gets.
    pub(super) fn script_and_imports(&mut self) -> Result<()> {
        let mut chain = vec![self.parse(self.inputs.name, self.inputs.source, false)?];
        while let Some(mut importer) = chain.pop() {
            let Some(path) = importer.pending.pop() else {
                self.module(importer, None)?;
                continue;
            };
            let (module, parsed) = self.import(&importer, &path)?;
            importer.imported.insert(path.text, module);
            chain.push(importer);
            chain.extend(parsed);
        }
        Ok(())
    }

    /// Compiles a `std:` module, the first time that it is asked for.
    pub(super) fn library_module(&mut self, definition: &'static StdModule) -> Result<u32> {
        let name = format!("std:{}", definition.name);
        if let Some(&module) = self.modules_by_name.get(&name) {
            return Ok(module);
        }
        let mut parsed = self.parse(&name, definition.source, true)?;
        let module = parsed.module;
        self.modules_by_name.insert(name, module);
        while let Some(path) = parsed.pending.pop() {
            let (imported, _) = self.import(&parsed, &path)?;
            parsed.imported.insert(path.text, imported);
        }
        self.module(parsed, Some(definition))?;
        Ok(module)
    }

    /// The module that `path` names, with its tree if it has yet to be compiled.
    fn import(&mut self, importer: &Parsed, path: &Name) -> Result<(u32, Option<Parsed>)> {
        let refuse = |compiler: &Self, problem: &str, hint: String| {
            let failure =
                CatchableError::new("import", format!("{problem}: {}", path.text)).hint(hint);
            compiler.error_in(importer.module, &failure, path.span)
        };
        if let Some(name) = path.text.strip_prefix("std:") {
            let is_library = self.program.modules[importer.module as usize].is_library;
            let definition = library::module(name)
                .filter(|module| is_library || !module.is_internal())
                .ok_or_else(|| refuse(self, "Import not found", unknown_module_hint(name)))?;
            return Ok((self.library_module(definition)?, None));
        }
        let suggest_std = |otherwise: String| match library::module(&path.text) {
            Some(module) => format!("write `import \"std:{0}\" as {0}`", module.name),
            None => otherwise,
        };
        let Some(load) = &self.inputs.loader else {
            return Err(refuse(
                self,
                "Import not found",
                suggest_std("only `std:` modules can be imported here".to_owned()),
            ));
        };
        let candidates = candidates(&importer.folder, &path.text).ok_or_else(|| {
            refuse(
                self,
                "Import leaves the script's folder",
                "import files in or below that folder, by a relative path".to_owned(),
            )
        })?;
        for file in &candidates {
            if let Some(&module) = self.modules_by_name.get(file) {
                if !self.namespaces[module as usize].is_declared {
                    return Err(refuse(
                        self,
                        "Circular import",
                        "move what the modules share into another one".to_owned(),
                    ));
                }
                return Ok((module, None));
            }
            if let Some(bytes) =
                load(file).map_err(|reason| refuse(self, "Import failed", reason))?
            {
                let mut parsed =
                    self.parse(file, decode(file, &bytes, &self.inputs.limits)?, false)?;
                parsed.folder = file[..file.rfind('/').map_or(0, |slash| slash + 1)].to_owned();
                self.modules_by_name.insert(file.clone(), parsed.module);
                return Ok((parsed.module, Some(parsed)));
            }
        }
        let tried: Vec<String> = candidates.iter().map(|file| quote(file)).collect();
        Err(refuse(
            self,
            "Import not found",
            suggest_std(format!("there is no {}", tried.join(" or "))),
        ))
    }

    fn parse(&mut self, name: &str, source: &str, is_library: bool) -> Result<Parsed> {
        // The limits on a script's size and nesting do not apply to the library's source.
        let limits = if is_library {
            &limits_core::Limits::default()
        } else {
            &*self.inputs.limits
        };
        if source.len() <= limits.max_source_size() {
            let tokens = count_tokens(source);
            self.reserve(tokens * BYTES_PER_TOKEN + 4 * source.len())?;
            self.pay(tokens)?;
        }
        let tree = toolbound_syntax::parse(source, limits)
            .map_err(|error| ScriptError::from_syntax(&error, name, source, limits))?;
        let mut statements = ast::statements(tree);
        let module = self.add_module(name.to_owned(), source, is_library);
        flow::lower(&mut statements)
            .map_err(|(span, failure)| self.error_in(module, &failure, span))?;
        let paths = statements
            .iter()
            .rev()
            .filter_map(|statement| match &statement.kind {
                StmtKind::Import(import) => Some(import.path.clone()),
                StmtKind::Export { from, .. } => from.clone(),
                _ => None,
            });
        Ok(Parsed {
            module,
            pending: paths.collect(),
            statements,
            imported: HashMap::new(),
            folder: String::new(),
        })
    }

    pub(super) fn add_module(&mut self, name: String, source: &str, is_library: bool) -> u32 {
        let source = if is_library { "" } else { source }.into();
        self.program.modules.push(Module {
            name,
            source,
            is_library,
            exports: Vec::new(),
        });
        self.namespaces.push(Namespace::default());
        self.program.modules.len() as u32 - 1
    }
}

/// No fewer than the lexer will find: every sign, and every end of a word.
fn count_tokens(source: &str) -> usize {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let is_token = |pair: &&[u8]| {
        if is_word(&pair[0]) {
            !is_word(&pair[1])
        } else {
            pair[0].is_ascii_punctuation()
        }
    };
    source.as_bytes().windows(2).filter(is_token).count()
}

/// The files that `path` could name, or `None` if it leads out of the script's folder.
fn candidates(folder: &str, path: &str) -> Option<Vec<String>> {
    if path.starts_with('/') || path.contains(['\\', '\0', ':']) {
        return None;
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop()?;
            }
            _ => parts.push(part),
        }
    }
    Some(match parts.join("/") {
        stem if stem.is_empty() => vec!["index.nd".to_owned()],
        file if file.ends_with(".nd") => vec![file],
        stem => vec![format!("{stem}.nd"), format!("{stem}/index.nd")],
    })
}

fn unknown_module_hint(name: &str) -> String {
    let names = || {
        library::modules()
            .filter(|module| module.is_offered())
            .map(|module| module.name)
    };
    match nearest(name, names()) {
        Some(near) => format!("did you mean `std:{near}`?"),
        None => format!(
            "the `std:` modules are {}",
            names().collect::<Vec<_>>().join(", ")
        ),
    }
}
