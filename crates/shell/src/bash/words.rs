//! Builds words from tokens, removing quotes as bash would.

use countersign_core::text::is_among;
use tree_sitter::Node;

use super::statements::children;
use super::trimming::Trimming;
use super::variables::Value;
use super::{Analysis, Folders};
use crate::word::{ShellWord, is_name};

const NEVER_EMPTY: &str = "$$ $RANDOM $USER $UID $(whoami)";

/// Whether `rest`, which follows `~` or `$HOME`, leaves that the home folder.
fn ends_home(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with(['/', ' ', '\t', '\n', ';', '&', '|', ')', '<', '>'])
}

/// The text of `$(cat <<'EOF' … EOF)`, which is how agents pass a long message.
fn constant_document(source: &str) -> Option<&str> {
    let (marker, rest) = source.strip_prefix("$(cat <<'")?.split_once("'\n")?;
    let body = rest.strip_suffix(')')?.trim_end_matches(' ').strip_suffix(&format!("\n{marker}\n"))?;
    (is_name(marker) && !body.lines().any(|line| line.starts_with(marker))).then(|| body.trim_end_matches('\n'))
}

/// Whether `rest`, which follows a `$`, makes it an expansion.
fn expands(rest: &str) -> bool {
    rest.starts_with(|c: char| c.is_ascii_alphanumeric() || "_({[@*#?$!-\\".contains(c))
        // As zsh's `$=name` and `$~name` do.
        || rest.strip_prefix(['=', '~', '^', '+']).is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic() || "_{=~^".contains(c)))
}

impl Analysis<'_> {
    /// Adds `token` to the end of `word`.
    pub(super) fn extend_word(&mut self, word: &mut ShellWord, text: &str, token: Node<'_>, at: &Folders) {
        let source = &text[token.byte_range()];
        let is_first = word.source.is_empty();
        word.may_vanish &= token.child_count() > 0;
        word.source.push_str(source);
        match token.kind() {
            "raw_string" => word.push_quoted(source.get(1..source.len().saturating_sub(1)).unwrap_or("")),
            "ansi_c_string" => match ansi_c(source) {
                Some(decoded) => word.push_quoted(&decoded),
                None => {
                    self.unreadable();
                    word.is_run_time = true;
                }
            },
            "string" => {
                let inside = token.start_byte() + 1..token.end_byte().saturating_sub(1);
                if !source.starts_with('"') {
                    self.unreadable();
                }
                self.expanding_text(word, text, token, inside, at);
            }
            _ if token.child_count() > 0 => self.expansion(word, text, token, false, at),
            _ => self.unquoted(word, source, &text[token.end_byte()..], is_first),
        }
    }

    fn unquoted(&mut self, word: &mut ShellWord, source: &str, after: &str, is_first: bool) {
        let mut chars = source.char_indices();
        while let Some((index, c)) = chars.next() {
            let rest = || if index + 1 < source.len() { &source[index + 1..] } else { after };
            match c {
                '\\' => match chars.next() {
                    Some((_, '\n')) | None => self.unreadable(),
                    Some((_, escaped)) => word.push_quoted(escaped.encode_utf8(&mut [0; 4])),
                },
                '$' if expands(rest()) || rest().starts_with(['"', '\'']) => {
                    self.unreadable();
                    word.is_run_time = true;
                }
                '|' | '&' | ';' | '<' | '>' | '(' | ')' | '`' | '"' | '\'' | ' ' | '\t' | '\n' => self.unreadable(),
                '#' if is_first && index == 0 => self.unreadable(),
                _ => {
                    if c == '~' {
                        let is_own_home = ends_home(rest());
                        word.starts_at_home |= is_first && index == 0 && is_own_home;
                        word.is_run_time |= is_first && index == 0 && !is_own_home;
                    }
                    // To zsh, `=name` is the path of that program.
                    word.is_run_time |= c == '=' && is_first && index == 0 && rest().starts_with(char::is_alphabetic);
                    word.has_glob |=
                        matches!(c, '*' | '?') || (c == ']' && word.braces.contains('[') && !word.text.ends_with('['));
                    if c == '}' && word.braces.contains('{') && word.braces.contains([',', '.']) {
                        (word.is_run_time, word.may_split) = (true, true);
                    }
                    if "[{".contains(c) || (",.".contains(c) && word.braces.contains('{')) {
                        word.braces.extend((!word.braces.contains(c)).then_some(c));
                    }
                    word.text.push(c);
                    word.pattern.extend(["\\"].into_iter().filter(|_| "{}".contains(c)));
                    word.pattern.push(c);
                }
            }
        }
    }

    /// The inside of double quotes, or a here-document: `range` is text, but for `node`'s expansions.
    pub(super) fn expanding_text(
        &mut self,
        word: &mut ShellWord,
        text: &str,
        node: Node<'_>,
        range: std::ops::Range<usize>,
        at: &Folders,
    ) {
        let mut done = range.start;
        let is_expansion = |child: &Node<'_>| child.is_named() && !child.kind().ends_with("_content");
        for expansion in children(node).into_iter().filter(is_expansion) {
            let source = &text[expansion.byte_range()];
            let start = expansion.end_byte() - source.trim_start().len();
            self.quoted(word, text.get(done..start).unwrap_or("`"), node.kind() == "string", at);
            match constant_document(source.trim_start()) {
                Some(constant) => {
                    self.expansion(&mut ShellWord::default(), text, expansion, true, at);
                    word.push_quoted(constant);
                }
                None => self.expansion(word, text, expansion, true, at),
            }
            done = expansion.end_byte();
        }
        self.quoted(word, text.get(done..range.end).unwrap_or("`"), node.kind() == "string", at);
    }

    /// Text in which the grammar found no expansion. Sometimes bash would.
    fn quoted(&mut self, word: &mut ShellWord, text: &str, is_string: bool, at: &Folders) {
        let mut chars = text.char_indices().peekable();
        let mut first_missed = None;
        while let Some((index, c)) = chars.next() {
            let escaped = (c == '\\').then(|| chars.next_if(|(_, next)| "$`\\\"\n".contains(*next))).flatten();
            let is_missed = match c {
                '$' => expands(&text[index + 1..]) && !text[index + 1..].starts_with('\\'),
                '\\' => escaped.is_none() && index + 1 == text.len(),
                _ => c == '`' || (c == '"' && is_string),
            };
            if is_missed {
                first_missed.get_or_insert(index);
            }
            word.push_quoted(escaped.map_or(c, |(_, next)| next).encode_utf8(&mut [0; 4]));
        }
        if let Some(start) = first_missed {
            self.unreadable();
            word.is_run_time = true;
            let commands = text[start..].split('`').skip(1).step_by(2).chain(text[start..].split("$(").skip(1));
            for command in commands.map(|command| command.split(')').next().unwrap_or("")) {
                self.nested((), |analysis| drop(analysis.script(command, at)));
            }
        }
    }

    fn expansion(&mut self, word: &mut ShellWord, text: &str, node: Node<'_>, is_quoted: bool, at: &Folders) {
        let source = text[node.byte_range()].trim_start();
        if matches!(source, "$HOME" | "${HOME}")
            && word.text.is_empty()
            && ends_home(text[node.end_byte()..].trim_start_matches('"'))
        {
            word.starts_at_home = true;
            return word.push_quoted("~");
        }
        let between = |open: &str, close: &str| source.strip_prefix(open)?.strip_suffix(close);
        let index = between("${PIPESTATUS[", "]}").or(between("${pipestatus[", "]}"));
        let is_an_exit_code = index.is_some_and(|index| index.parse::<u8>().is_ok() || index == "*" || index == "@");
        let trimming = between("${", "}").and_then(Trimming::parse);
        let value = match (node.kind(), between("${", "}").or(source.strip_prefix('$')), between("$(", ")")) {
            _ if is_an_exit_code => Value::Number,
            _ if let Some(trimming) = &trimming => trimming.apply(self.variable(trimming.name, word, at)),
            ("simple_expansion" | "expansion", Some(inside), _) => {
                let name = inside.split_once(":-").map_or(inside, |(name, _)| name);
                let value = self.variable(name, word, at);
                // After a name, zsh reads `:h` as a modifier and `[1]` as a subscript.
                let after = &text[node.end_byte()..];
                let is_modified = after.starts_with('[')
                    || after.strip_prefix(':').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
                if name != inside || (is_modified && !source.ends_with('}')) { Value::Any } else { value }
            }
            ("command_substitution", _, Some(command)) => self.output_of(command, at),
            ("arithmetic_expansion" | "process_substitution", ..) => Value::Tame,
            _ => Value::Any,
        };
        // Bash splits and expands what is not quoted, and zsh does not.
        let stays_whole = |text: &str| !text.is_empty() && !text.contains([' ', '\t', '\n', '*', '?', '[', '\\']);
        match value {
            Value::Known(text) if is_quoted || stays_whole(&text) => word.push_quoted(&text),
            value => {
                word.is_run_time = true;
                let is_tame = matches!(value, Value::Tame | Value::Number | Value::Job);
                word.has_any_start |= !is_tame && word.text.is_empty();
                word.may_split |= (!is_tame && !is_quoted) || ((!is_tame || is_an_exit_code) && source.contains('@'));
                let is_never_empty = source.starts_with(['<', '>'])
                    || ["$((", "$(date ", "$(id "].iter().any(|start| source.starts_with(start))
                    || is_among(NEVER_EMPTY, source);
                word.may_vanish = !is_quoted && value == Value::Tame && word.text.is_empty() && !is_never_empty;
                if value == Value::Number && word.text.is_empty() {
                    word.number_length = source.len();
                }
                // These may be empty, and the next word would then take this one's place.
                word.may_split |= !is_quoted && (is_an_exit_code || value == Value::Job || source == "$!");
                word.text.push_str(source);
            }
        }
        let is_parameter = |name: &str| is_name(name) || (name.len() == 1 && "0123456789@*#?$!-".contains(name));
        let is_plain = match node.kind() {
            _ if is_an_exit_code || trimming.is_some() => true,
            "simple_expansion" => source.strip_prefix('$').is_some_and(is_parameter),
            // Other forms can assign, or evaluate a variable's text as code.
            "expansion" => between("${", "}").is_some_and(|inside| {
                let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
                is_parameter(name) && default.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c))
            }),
            "arithmetic_expansion" => between("$((", "))").is_some_and(|sum| self.is_plain_sum(sum)),
            "command_substitution" | "process_substitution" => {
                let is_certain = match between("`", "`") {
                    Some(inside) => !inside.contains(['`', '\\', '#']),
                    None => {
                        ["$(", "<(", ">("].iter().any(|open| source.starts_with(open)) && !source.starts_with("$((")
                    }
                };
                if is_certain {
                    let outer = (std::mem::take(&mut self.cd_may_not_count), self.variables.clone());
                    // To zsh, the pipe is not yet the input here.
                    let was_piped = std::mem::take(&mut self.is_piped);
                    self.nested((), |analysis| drop(analysis.sequence(text, node, at)));
                    ((self.cd_may_not_count, self.variables), self.is_piped) = (outer, was_piped);
                }
                is_certain
            }
            _ => false,
        };
        if !is_plain {
            self.nested((), |analysis| drop(analysis.scavenge(text, &children(node), at)));
        }
    }
}

/// The text of `$'…'`, if it uses only escapes for ASCII.
fn ansi_c(source: &str) -> Option<String> {
    let (mut rest, mut out) = (source.strip_prefix("$'")?.strip_suffix('\'')?, String::new());
    while let Some(index) = rest.find(['\\', '\'']) {
        out.push_str(&rest[..index]);
        let escape = rest[index..].strip_prefix('\\')?;
        let number = |digits: &str, radix, most| {
            let length = digits.bytes().take(most).take_while(|byte| char::from(*byte).is_digit(radix)).count();
            Some((
                char::from(u8::from_str_radix(&digits[..length], radix).ok().filter(|byte| (1..128).contains(byte))?),
                length,
            ))
        };
        let (c, length) = match escape.chars().next()? {
            'n' => ('\n', 1),
            't' => ('\t', 1),
            'r' => ('\r', 1),
            c @ ('\\' | '\'' | '"') => (c, 1),
            'x' => number(&escape[1..], 16, 2).map(|(c, length)| (c, length + 1))?,
            _ => number(escape, 8, 3)?,
        };
        out.push(c);
        rest = &escape[length..];
    }
    Some(out + rest)
}
