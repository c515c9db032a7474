//! Hints for what people bring from Python, JavaScript and word processors.

use crate::token::{Kind, Token};

pub(crate) const NUMBERS: &str =
    "write `12i` for an int, and `12`, `0.5` or `2e3` for a float; there is no hex form or `_`";
pub(crate) const ONE_LINE_STRINGS: &str =
    "a string opens and closes with `\"` on one line; write `\\n` for a line break";
pub(crate) const CURLY_QUOTES: &str = "replace curly quotes with the straight `\"`";
pub(crate) const INTERPOLATION: &str = "write `\"total: \\(m[\"n\"])\"`: close `\\(` with `)`, and leave the quotes inside it unescaped";
pub(crate) const FORMATTING: &str = "for fixed decimals write `\\(math.to_fixed(x, 2i))`, from \
                                     std:math; put a map literal in parentheses";
pub(crate) const CONTINUATION: &str = "put parentheses around an expression that spans lines";
pub(crate) const IMPORTS: &str = "write `import \"std:json\" as json`";
pub(crate) const FOR_LOOPS: &str = "write `for x in xs { ... }`, without parentheses; for a map, \
                                    `for k in keys(m) { ... }`";
const FUNCTIONS: &str = "write `fn name(a, b) { return a + b }`";
const LAMBDAS: &str = "write a function value as `fn(x) { return x + 1i }`";
const CONDITIONAL: &str = "there is no conditional operator; write `if (c) { ... } else { ... }`, \
                           or `match c { true => a, false => b }`";
const MEMBERSHIP: &str = "write `has_key(m, k)` for a map, and `index_of(xs, x) != nil` for a \
                          list or a string";
const BRACES: &str = "a block goes in braces, as in `if (x > 0i) { ... }`";

/// For a word written directly before a string, as in `f"..."`.
pub(crate) fn string_prefix(word: &str) -> Option<&'static str> {
    Some(match word {
        "f" | "F" | "rf" | "fr" => "any string can insert values: `\"total: \\(n)\"`",
        "r" | "R" => "there are no raw strings; double each backslash, as in `\"\\\\d+\"`",
        "b" | "u" => "leave out the prefix",
        _ => return None,
    })
}

pub(crate) fn stray_character(stray: char) -> Option<&'static str> {
    Some(match stray {
        '\'' => "strings use double quotes: `\"text\"`",
        '`' | '$' => "strings use double quotes, and insert values as `\"total: \\(n)\"`",
        '“' | '”' | '„' | '‘' | '’' | '«' | '»' => CURLY_QUOTES,
        '?' => CONDITIONAL,
        '&' | '|' | '^' | '~' => "write `&&` and `||` for logic; std:math has `pow` and `bit_and`",
        '\\' => CONTINUATION,
        '–' | '—' | '−' => "replace this dash with a plain `-`",
        '\0' => "the script holds a NUL; if it is UTF-16, save it as UTF-8",
        '\u{a0}' | '\u{202f}' => "replace this non-breaking space with a plain one",
        '\u{feff}' => "delete this byte-order mark; only the start of a file may have one",
        '\u{200b}'..='\u{200f}' | '\u{2060}' => "delete this invisible character",
        _ if stray.is_whitespace() => "replace this unusual space with a plain one",
        _ => return None,
    })
}

/// For a word that another language puts before a name or a value.
pub(crate) fn leading_word(word: &str) -> Option<&'static str> {
    Some(match word {
        "def" | "function" | "func" => FUNCTIONS,
        "lambda" => LAMBDAS,
        "const" | "var" => "declare every variable with `let`",
        "not" => "write `!` for `not`",
        "elif" | "elsif" | "elseif" => "write `else if (condition) { ... }`",
        "raise" => "write `throw \"message\"`",
        "except" => "write `try { ... } catch e { ... }`",
        "switch" | "case" => "write `match x { 1i => \"one\", _ => \"other\" }`",
        "class" | "new" => "there are no classes; use a record, such as `{name: \"a\"}`",
        "async" | "await" => "leave out `async` and `await`: a call returns its result",
        "typeof" => "write `type(x)`",
        "del" | "delete" => "write `collections.delete(m, key)`, from std:collections",
        _ => return None,
    })
}

/// For a word that another language puts between two values.
fn infix_word(word: &str) -> Option<&'static str> {
    Some(match word {
        "and" => "write `&&` for `and`",
        "or" => "write `||` for `or`; it always gives a bool, so it cannot supply a default",
        "is" => "write `x == nil` or `x != nil`",
        "instanceof" => "write `type(x) == \"list\"`",
        _ => return None,
    })
}

/// The tokens around the place of a fault.
#[derive(Clone, Copy)]
pub(crate) struct TokenContext<'t, 's> {
    pub(crate) tokens: &'t [Token<'s>],
    pub(crate) position: usize,
}

impl<'s> TokenContext<'_, 's> {
    fn token(&self, offset: isize) -> Option<&Token<'s>> {
        self.tokens.get(self.position.checked_add_signed(offset)?)
    }

    fn text(&self, offset: isize) -> &'s str {
        self.token(offset).map_or("", |token| token.text)
    }

    fn kind(&self, offset: isize) -> Kind {
        self.token(offset).map_or(Kind::End, |token| token.kind)
    }

    /// The tokens before the fault on its line, nearest first.
    fn earlier_on_line(&self) -> impl Iterator<Item = &Token<'s>> {
        let line = self.token(0).map(|token| token.span.line);
        let earlier = self.tokens[..self.position].iter().rev();
        earlier.take_while(move |token| Some(token.span.line) == line)
    }

    /// Two statements may share a line with nothing between them, so `const x = 1` and `a and b`
    /// would parse, and fail later or not at all. This finds the word at fault, and its hint.
    pub(crate) fn run_on_statement(&self) -> Option<(&Token<'s>, &'static str)> {
        let previous = self.token(-1)?;
        let next = self.token(0)?;
        if next.starts_line || !next.starts_expression() {
            return None;
        }
        if self.text(-2) != "."
            && let Some(hint) = leading_word(previous.text)
        {
            return Some((previous, hint));
        }
        if previous.is(")") && next.is("{") {
            let head = self.token(self.callee()?)?;
            return match head.text {
                "function" => Some((head, LAMBDAS)),
                "switch" => Some((head, leading_word(head.text)?)),
                _ => None,
            };
        }
        if matches!(previous.text, "}" | ";") {
            return None;
        }
        Some((next, infix_word(next.text)?))
    }

    /// The offset of the token before the parentheses that have just closed.
    fn callee(&self) -> Option<isize> {
        let mut open = 0;
        let inside = self.tokens[..self.position]
            .iter()
            .rev()
            .position(|token| {
                open += isize::from(token.is(")")) - isize::from(token.is("("));
                open == 0
            })?;
        Some(-2 - isize::try_from(inside).ok()?)
    }

    /// The likely remedy when the current token is not what the grammar allows.
    pub(crate) fn hint(&self) -> Option<&'static str> {
        if let Some((_, hint)) = self.run_on_statement() {
            return Some(hint);
        }
        let earlier = |word| self.earlier_on_line().any(|token| token.is(word));
        Some(
            match (self.text(-2), self.text(-1), self.text(0), self.text(1)) {
                (_, "==" | "!=", "=", _) => "write `==` or `!=`; neither converts its operands",
                (_, "+", "+", _) | (_, _, "+", "+") | ("-", "-", ..) => {
                    "write `x += 1i` or `x -= 1i`"
                }
                (_, "*", "*", _) => "write `math.pow(x, y)`, from std:math",
                (_, "%", "=", _) => "write `x = x % y`",
                (_, "<", "<", _) | (_, ">", ">", _) => "std:math has `bit_lshift` and `bit_rshift`",
                (_, "/", "*", _) | (_, _, "/", "*") => "a comment starts with `#` or `//`",
                (_, "(" | "," | "=", "/", _) => {
                    "patterns are strings: `regex.find(text, \"\\\\d+\")`"
                }
                (_, _, ".", ".") | (_, ".", ".", _) => {
                    "there is no `..` or `...`; count with `range(n)`, and join lists with `+`"
                }
                (_, _, ".", _) if self.kind(1) == Kind::Float => NUMBERS,
                (_, ".", ..) if self.kind(-2) == Kind::Float => NUMBERS,
                (_, _, "=>" | "->", _) | (_, "(", ")", "=>") => LAMBDAS,
                (_, _, ",", _) if self.closes_before_arrow() => LAMBDAS,
                (_, _, "in" | "of", _) if earlier("for") => FOR_LOOPS,
                (_, _, "in", _) | (_, _, "not", "in") => MEMBERSHIP,
                (_, _, "from", _) => IMPORTS,
                (_, _, "for", _) if earlier("[") => {
                    "there are no comprehensions; use a `for` loop, or `map` from std:collections"
                }
                (_, "" | "{" | "}" | ";" | "else", "if", _) => return None,
                (_, _, "if", _) if self.earlier_on_line().next().is_some() => CONDITIONAL,
                (_, _, ":", _) if self.is_in_index() => {
                    "there is no slice syntax; std:strings and std:collections have `slice(x, 0i, 5i)`"
                }
                (_, _, ":", _) if self.token(1).is_some_and(|token| token.starts_line) => BRACES,
                ("{", _, ":", _) => "a `{` here opens a block; put a map or record in parentheses",
                (_, ")" | "else" | "try", ..) if earlier("if") || earlier("try") => BRACES,
                _ => return None,
            },
        )
    }

    /// Whether the next `)` is followed by `=>`, as in `(a, b) => a + b`.
    fn closes_before_arrow(&self) -> bool {
        let mut later = self.tokens[self.position..].iter();
        later.any(|token| token.is(")")) && later.next().is_some_and(|token| token.is("=>"))
    }

    fn is_in_index(&self) -> bool {
        let mut open = 0;
        self.earlier_on_line().any(|token| {
            open += isize::from(token.is("[")) - isize::from(token.is("]"));
            open > 0
        })
    }
}
