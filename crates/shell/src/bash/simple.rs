//! One simple command: its assignments, words, redirections and here-documents, in the order in which they are written.

use std::path::PathBuf;

use countersign_core::part::Part;
use tree_sitter::Node;

use super::statements::{children, is_blank, is_redirect, is_statement};
use super::{Analysis, Flow, Folders};
use crate::word::ShellWord;

/// The grammar's own grouping of tokens into words and redirections is not always bash's, so it is flattened to this.
#[derive(Default)]
struct Tokens<'t> {
    in_order: Vec<Token<'t>>,
    /// The rest of the line after a here-document's marker.
    followers: Vec<Node<'t>>,
    documents: Vec<Node<'t>>,
}

enum Token<'t> {
    Text(Node<'t>),
    Operator(Node<'t>),
    /// A descriptor's number, or a here-document's marker.
    Passed(Node<'t>),
}

impl<'t> Tokens<'t> {
    fn gather(&mut self, root: Node<'t>) {
        let mut pending = vec![(root, "")];
        while let Some((node, parent)) = pending.pop() {
            let kind = node.kind();
            let is_group = node == root
                || is_redirect(node)
                || (kind.ends_with("_expression") && node.child_count() > 0)
                || matches!(kind, "concatenation" | "command_name" | "variable_assignment" | "subscript");
            match kind {
                _ if node.byte_range().is_empty() => {}
                _ if parent == "heredoc_redirect" && is_statement(node) => self.followers.push(node),
                "heredoc_body" | "heredoc_end" | "comment" | "&&" | "||" if parent == "heredoc_redirect" => {}
                _ if is_group && node.child_count() > 0 => {
                    self.documents.extend((kind == "heredoc_redirect").then_some(node));
                    pending.extend(children(node).into_iter().rev().map(|child| (child, kind)));
                }
                "file_descriptor" | "heredoc_start" | "<<" | "<<-" if parent.ends_with("_redirect") => {
                    self.in_order.push(Token::Passed(node))
                }
                _ if !node.is_named() && parent.ends_with("_redirect") && kind.contains(['<', '>']) => {
                    self.in_order.push(Token::Operator(node))
                }
                _ => self.in_order.push(Token::Text(node)),
            }
        }
    }
}

impl Analysis<'_> {
    /// With no `command`, only redirections.
    pub(super) fn simple_command<'t>(
        &mut self,
        text: &str,
        command: Option<Node<'t>>,
        redirects: &[Node<'t>],
        at: &Folders,
    ) -> Flow {
        let (mut tokens, piped_names) = (Tokens::default(), self.piped_names.take());
        command.iter().chain(redirects).for_each(|node| tokens.gather(*node));
        let (mut words, targets) = self.read_words(text, &tokens.in_order, at);
        let mut input: Vec<_> = tokens.documents.iter().map(|document| self.document(text, *document, at)).collect();
        let reads_a_file = targets.iter().any(|(operator, _)| operator.starts_with('<') && *operator != "<<<");
        let keeps_its_pipes =
            input.is_empty() && targets.iter().all(|(operator, target)| *operator == ">" && target.text == "/dev/null");
        for (operator, target) in targets {
            match operator {
                "<<<" => input.push(target.text),
                _ => self.redirect(operator, &target, at),
            }
        }
        if command.is_none() && !words.is_empty() {
            self.unreadable();
        }
        let first_word = words.iter().position(|word| word.assigned_name().is_none()).unwrap_or(words.len());
        let assignments: Vec<_> = words.drain(..first_word).collect();
        let (before, was_piped) = (self.variables.clone(), self.is_piped);
        self.is_piped = (self.is_piped || !input.is_empty()) && !reads_a_file;
        (self.listed, self.piped_names) = (None, piped_names.filter(|_| keeps_its_pipes));
        let flow = self.command(assignments, &words, &input, at);
        self.piped_names = None;
        self.listed.take_if(|_| !keeps_its_pipes);
        self.is_piped = was_piped;
        if tokens.followers.is_empty() {
            return flow;
        }
        let (outer, mut at) = (std::mem::replace(&mut self.cd_may_not_count, true), at.or(&flow.either()));
        self.is_piped = false;
        for follower in tokens.followers {
            self.doubt_changes(&before);
            at = at.or(&self.statement(text, follower, Vec::new(), &at).either());
        }
        (self.cd_may_not_count, self.is_piped) = (outer, was_piped);
        self.doubt_changes(&before);
        Flow::stays(&at)
    }

    /// Returns the command's words, and each redirection with its target.
    fn read_words<'s>(
        &mut self,
        text: &'s str,
        tokens: &[Token<'_>],
        at: &Folders,
    ) -> (Vec<ShellWord>, Vec<(&'s str, ShellWord)>) {
        let mut read: Vec<(Option<&str>, ShellWord)> = Vec::new();
        let (mut end, mut is_in_word, mut operator) = (None, false, None);
        for token in tokens {
            let (Token::Text(node) | Token::Operator(node) | Token::Passed(node)) = token;
            let gap = end.map_or(Some(" "), |end| text.get(end..node.start_byte())).unwrap_or("?");
            // The grammar drops a lone `-` before a here-document.
            if matches!(token, Token::Passed(_)) && gap == " - " && operator.is_none() {
                read.push((None, ShellWord::literal("-")));
            } else if !is_blank(gap) {
                self.unreadable();
            }
            let (source, joins) = (&text[node.byte_range()], is_in_word && gap.is_empty());
            (end, is_in_word) = (Some(node.end_byte()), matches!(token, Token::Text(_)));
            if is_in_word {
                if !joins {
                    read.push((operator.take(), ShellWord::default()));
                }
                read.last_mut().into_iter().for_each(|(_, word)| self.extend_word(word, text, *node, at));
                continue;
            }
            let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
            match read.last().filter(|_| joins) {
                // Bash takes digits that touch the operator for its descriptor, and `{name}` for a variable to set.
                Some((None, word)) if is_number(&word.source) && word.source.len() == 1 && !source.starts_with('&') => {
                    drop(read.pop())
                }
                Some((_, word)) if word.source.ends_with('}') || is_number(&word.source) || is_number(source) => {
                    self.unreadable()
                }
                _ => {}
            }
            // To zsh, only one digit is a descriptor.
            let is_doubtful = node.kind() == "file_descriptor" && (!is_number(source) || source.len() > 1);
            if operator.is_some() || is_doubtful {
                self.unreadable();
            }
            operator = Some(source).filter(|_| matches!(token, Token::Operator(_)) && !source.ends_with('-'));
        }
        if operator.is_some() {
            self.unreadable();
        }
        // To zsh, the `!` of `>! file` and `>!file` is part of the operator.
        for index in 0..read.len() {
            if let (Some(operator), word) = &read[index]
                && let Some(rest) = word.source.strip_prefix('!').filter(|_| operator.contains('>'))
            {
                let attached = (!rest.is_empty()).then(|| word.tail(word.text.get(1..).unwrap_or("")));
                let target = attached.or_else(|| Some(read.get(index + 1)?.1.clone()));
                read.extend(target.map(|target| (Some(">"), target)));
            }
        }
        let (words, targets): (Vec<_>, Vec<_>) = read.into_iter().partition(|(operator, _)| operator.is_none());
        (
            words.into_iter().map(|(_, word)| word).collect(),
            targets.into_iter().map(|(operator, word)| (operator.unwrap_or(""), word)).collect(),
        )
    }

    fn redirect(&mut self, operator: &str, target: &ShellWord, at: &Folders) {
        let is_descriptor =
            |name: &str| !name.is_empty() && name.trim_end_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        let opens_no_file = match target.known() {
            Some(name) if operator.ends_with('&') && is_descriptor(name) => true,
            // After `1<file`, writing to /dev/stdout opens that file again, for writing.
            Some("/dev/stdout" | "/dev/stderr") => !self.has_input_redirect,
            Some(name) => name == "/dev/null",
            None => {
                target.source == target.text && target.source.starts_with(['<', '>']) && target.source.ends_with(')')
            }
        };
        if opens_no_file {
            return;
        }
        let paths = self.paths_of(target, at);
        // After `>&`, bash expands the name a second time.
        let is_expanded_again =
            operator.ends_with('&') && target.text.contains(|c: char| !c.is_alphanumeric() && !"_-./".contains(c));
        // If git fails to make a worktree, a file of that name is outside the project.
        let is_a_worktree = |path: &PathBuf| {
            let tops = self.surroundings.new_worktrees.borrow();
            !tops.is_empty() && tops.contains(&self.surroundings.file(path).real)
        };
        let is_in_doubt = |path: &PathBuf| self.is_unsettled(path) || is_a_worktree(path);
        if paths.is_none_or(|paths| paths.iter().any(is_in_doubt)) || is_expanded_again {
            self.unknown("the file that it redirects to is only known when it runs");
        }
        let kind = if operator.starts_with('<') { Part::Read } else { Part::Write };
        for target in self.expanded(std::slice::from_ref(target), at) {
            for path in self.paths_of(&target, at).unwrap_or_else(|| self.stand_ins(&target, at)) {
                self.add_all(self.surroundings.file_parts(&path, kind));
            }
        }
    }

    /// Checks a here-document, and returns its text.
    fn document(&mut self, text: &str, redirect: Node<'_>, at: &Folders) -> String {
        let nodes = children(redirect);
        let find = |kind| nodes.iter().position(|node| node.kind() == kind);
        let (Some(start), Some(body), Some(end)) = (find("heredoc_start"), find("heredoc_body"), find("heredoc_end"))
        else {
            self.scavenge(text, &nodes, at);
            return String::new();
        };
        let marker = &text[nodes[start].byte_range()];
        let unquoted = ["'", "\""]
            .iter()
            .find_map(|quote| marker.strip_prefix(quote)?.strip_suffix(quote))
            .or(marker.strip_prefix('\\'));
        let name = unquoted.unwrap_or(marker);

        // The grammar ends a document at any line that merely starts with the marker.
        let line_end = nodes[body - 1].end_byte();
        let first = text[line_end..].find('\n').map_or(text.len(), |at| line_end + at + 1);
        let strips_tabs = find("<<-").is_some();
        let is_marker = |line: &str| name == if strips_tabs { line.trim_start_matches('\t') } else { line };
        let mut last = first;
        for line in text[first..].split('\n').take_while(|line| !is_marker(line)) {
            last += line.len() + 1;
        }
        let marker_end = text.get(last..).map(|rest| last + rest.find('\n').unwrap_or(rest.len()));
        let is_plain_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if marker_end != Some(nodes[end].end_byte())
            || !is_plain_name
            || !is_blank(&text[line_end..first.saturating_sub(1).max(line_end)])
        {
            self.unreadable();
        }
        let range = first..last.min(text.len());
        if unquoted.is_none() {
            if text[range.clone()].contains("\\\n") {
                self.unreadable();
            }
            self.expanding_text(&mut ShellWord::default(), text, nodes[body], range.clone(), at);
        }
        text[range].to_owned()
    }

    /// One of the values of a `for` loop.
    pub(super) fn loop_values(&mut self, text: &str, value: Node<'_>, at: &Folders) -> Vec<ShellWord> {
        let mut tokens = Tokens::default();
        match value.kind() {
            "concatenation" | "brace_expression" => tokens.gather(value),
            _ => tokens.in_order.push(Token::Text(value)),
        }
        let words = self.read_words(text, &tokens.in_order, at).0;
        self.expanded(&words, at)
    }
}
