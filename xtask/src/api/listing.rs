//! One library's public interface as lines of text, from rustdoc's JSON.
//!
//! The crate `public-api` gives each item's signature. Some additions break users too, such as a
//! variant of an exhaustive enum, so this module also lists each closed set on one line, which
//! changes when the set grows. Hidden items are not in the JSON, and so are not listed.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use public_api::PublicItem;
use public_api::tokens::Token;
use rustdoc_types::{Attribute, Crate, Id, Item, ItemEnum, StructKind, VariantKind};

/// The compiler implements these, and stable code cannot name them.
const UNSTABLE_TRAITS: [&str; 4] = [
    "Freeze",
    "StructuralPartialEq",
    "TrivialClone",
    "UnsafeUnpin",
];

pub(super) fn of(json: &Path) -> Result<BTreeSet<String>> {
    let text = fs::read_to_string(json)
        .with_context(|| format!("rustdoc wrote no {json:?}; has a released library gone?"))?;
    let library: Crate = serde_json::from_str(&text).context(
        "this toolchain's rustdoc writes another form of JSON; \
         update `public-api` and `rustdoc-types` in xtask/Cargo.toml",
    )?;
    let items = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .build()?;
    let mut lines = BTreeSet::new();
    for public in items.items() {
        let item = &library.index[&public.id()];
        let parent = public.parent_id().map(|id| &library.index[&id]);
        if is_implied(item, parent) {
            continue;
        }
        let mut signature = signature(public);
        if is_opaque_tuple(item)
            && let Some(fields) = signature.rfind("(_")
        {
            signature.truncate(fields);
        }
        if let Some(detail) = detail(&library, item, parent) {
            lines.insert(format!("{signature} // {detail}"));
        } else {
            lines.insert(signature);
        }
    }
    Ok(lines)
}

/// Whether a line for `item` would add nothing that a user can rely on.
fn is_implied(item: &Item, parent: Option<&Item>) -> bool {
    match (&item.inner, parent.map(|parent| &parent.inner)) {
        // The trait fixes the signatures of its methods.
        (ItemEnum::Function(_), Some(ItemEnum::Impl(block))) => block.trait_.is_some(),
        (ItemEnum::Impl(block), _) => match &block.trait_ {
            Some(name) => block.is_negative || UNSTABLE_TRAITS.contains(&last_part(&name.path)),
            None => false,
        },
        _ => false,
    }
}

/// Whether `item` is a tuple struct with only private fields, whose shape no user can see.
fn is_opaque_tuple(item: &Item) -> bool {
    match &item.inner {
        ItemEnum::Struct(record) => {
            matches!(&record.kind, StructKind::Tuple(fields) if fields.iter().all(Option::is_none))
        }
        _ => false,
    }
}

/// The item's signature. Types of other crates are named by where they are defined, which is often
/// a private module that is free to move, so a path keeps only its crate and its capitalised parts.
fn signature(item: &PublicItem) -> String {
    let tokens: Vec<_> = item.tokens().map(Token::text).collect();
    let is_module = |at: usize| {
        at > 0
            && tokens[at - 1] == "::"
            && tokens.get(at + 1) == Some(&"::")
            && tokens[at].starts_with(char::is_lowercase)
    };
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        let is_separator_after_module = at > 0 && is_module(at - 1);
        if !is_module(at) && !is_separator_after_module {
            text += token;
        }
    }
    text
}

/// What users rely on that the item's signature does not say.
fn detail(library: &Crate, item: &Item, parent: Option<&Item>) -> Option<String> {
    let is_open = item.attrs.contains(&Attribute::NonExhaustive);
    match &item.inner {
        ItemEnum::Use(import) => {
            let path = &library.paths.get(&import.id?)?.path;
            Some(format!("is {}::{}", path.first()?, path.last()?))
        }
        ItemEnum::Enum(choice) if !is_open && !choice.has_stripped_variants => {
            Some(format!("only {}", names(library, &choice.variants)))
        }
        ItemEnum::Struct(record) if !is_open => match &record.kind {
            StructKind::Plain {
                fields,
                has_stripped_fields: false,
            } => Some(format!("only {}", names(library, fields))),
            StructKind::Unit => Some("no fields".to_owned()),
            _ => None,
        },
        ItemEnum::Variant(variant) => match &variant.kind {
            VariantKind::Struct {
                fields,
                has_stripped_fields: false,
            } if !is_open => Some(format!("only {}", names(library, fields))),
            VariantKind::Plain => position(library, item, parent?),
            _ => None,
        },
        ItemEnum::Trait(interface) => {
            let mut required = interface.items.clone();
            required.retain(|id| is_required(&library.index[id]));
            let (required, is_dyn) = (names(library, &required), interface.is_dyn_compatible);
            Some(format!("requires {required}; dyn: {is_dyn}"))
        }
        _ => None,
    }
}

/// The place of a variant in an enum without fields, which `as` turns into a number.
fn position(library: &Crate, variant: &Item, parent: &Item) -> Option<String> {
    let ItemEnum::Enum(choice) = &parent.inner else {
        return None;
    };
    let is_plain = |id| match &library.index[id].inner {
        ItemEnum::Variant(variant) => variant.kind == VariantKind::Plain,
        _ => false,
    };
    if !choice.variants.iter().all(is_plain) {
        return None;
    }
    let position = choice.variants.iter().position(|id| *id == variant.id)?;
    Some(format!("number {position}"))
}

fn is_required(member: &Item) -> bool {
    match &member.inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        _ => true,
    }
}

fn names(library: &Crate, ids: &[Id]) -> String {
    let names: Vec<_> = ids
        .iter()
        .filter_map(|id| library.index[id].name.as_deref())
        .collect();
    format!("[{}]", names.join(", "))
}

fn last_part(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shell::{Run, command, root};

    const RELEASED: &str = "
        mod inner { pub struct Handle(u8); }
        pub use inner::Handle;
        pub fn open(name: &str) -> Handle { todo!() }
        pub enum Closed { A(u8), B { x: u8 } }
        #[non_exhaustive] pub enum Open { First, Second }
        pub struct Point { pub x: u8 }
        #[derive(Clone)] pub struct Tag(u8);
        pub trait Host { fn start(&self); fn stop(&self) {} }
        #[doc(hidden)] pub mod internal { pub fn helper() {} }";

    fn listing(source: &str) -> BTreeSet<String> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("sample.rs");
        fs::write(&file, source).unwrap();
        command(root().join(crate::api::RUSTDOC))
            .args(["--edition=2024", "-Zunstable-options", "-wjson", "-o"])
            .args([folder.path(), &file])
            .read()
            .unwrap();
        of(&folder.path().join("sample.json")).unwrap()
    }

    fn listing_after(old: &str, new: &str) -> BTreeSet<String> {
        assert!(RELEASED.contains(old), "{old}");
        listing(&RELEASED.replace(old, new))
    }

    #[test]
    fn a_change_that_can_break_a_user_loses_a_line() {
        let released = listing(RELEASED);
        for (old, new) in [
            ("pub fn open", "fn open"),
            ("name: &str", "name: String"),
            ("Handle(u8)", "Handle(std::rc::Rc<u8>)"),
            ("A(u8),", "A(u8), C,"),
            ("B { x: u8 }", "B { x: u8, y: u8 }"),
            ("First,", "First, Middle,"),
            ("pub x: u8", "pub x: u8, y: u8"),
            ("#[derive(Clone)]", ""),
            ("fn stop(&self) {}", "fn stop(&self);"),
            ("fn stop(&self) {}", "fn stop(&self) {} fn new() {}"),
        ] {
            assert!(!released.is_subset(&listing_after(old, new)), "{new}");
        }
    }

    #[test]
    fn an_addition_or_a_private_change_loses_none() {
        let released = listing(RELEASED);
        for (old, new) in [
            ("inner", "moved"),
            ("Handle(u8);", "Handle { id: u8, uses: u8 }"),
            ("name: &str", "path: &str"),
            ("Second", "Second, Third"),
            ("derive(Clone)", "derive(Clone, Debug)"),
            ("fn stop(&self) {}", "fn stop(&self) {} fn pause(&self) {}"),
            ("pub fn helper() {}", ""),
        ] {
            assert!(released.is_subset(&listing_after(old, new)), "{new}");
        }
    }
}
