//! Lists, pipelines, subshells, loops and the rest of what holds commands together.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::variables::Value;
use super::{Analysis, Flow, Folders};

/// Ordinary text parses many times faster than this. Recovery from a heap of syntax errors need not.
const TIME_PER_BYTE: Duration = Duration::from_micros(10);

pub fn parse(parser: &mut Parser, text: &str) -> Option<Tree> {
    let deadline = Instant::now() + Duration::from_millis(250) + TIME_PER_BYTE * text.len() as u32;
    let mut in_time =
        |_: &_| if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
    let options = ParseOptions::new().progress_callback(&mut in_time);
    parser.parse_with_options(&mut |at, _| text.as_bytes().get(at..).unwrap_or_default(), None, Some(options))
}

pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

fn is_simple(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "command"
            | "declaration_command"
            | "unset_command"
            | "test_command"
            | "variable_assignment"
            | "variable_assignments"
    )
}

pub fn is_redirect(node: Node<'_>) -> bool {
    node.kind().ends_with("_redirect")
}

pub fn is_statement(node: Node<'_>) -> bool {
    let kind = node.kind();
    is_simple(node)
        || kind.ends_with("_statement")
        || kind.ends_with("_clause")
        || matches!(
            kind,
            "list" | "pipeline" | "subshell" | "negated_command" | "function_definition" | "do_group" | "case_item"
        )
}

/// Whether `gap` is only what bash skips between two words.
pub fn is_blank(gap: &str) -> bool {
    gap.split("\\\n").all(|piece| piece.bytes().all(|byte| byte == b' ' || byte == b'\t'))
}

impl Analysis<'_> {
    /// `redirects` are those that the grammar hung on an enclosing node, and that belong to this one's last command.
    pub(super) fn statement<'t>(&mut self, text: &str, node: Node<'t>, redirects: Vec<Node<'t>>, at: &Folders) -> Flow {
        self.nested(Flow::stays(&Folders::Anywhere), |analysis| match node.kind() {
            _ if is_simple(node) => analysis.simple_command(text, Some(node), &redirects, at),
            "redirected_statement" => {
                let (mut own, body): (Vec<_>, Vec<_>) =
                    children(node).into_iter().partition(|child| is_redirect(*child));
                own.extend(redirects);
                match body[..] {
                    [] => analysis.simple_command(text, None, &own, at),
                    [body] => analysis.statement(text, body, own, at),
                    _ => {
                        analysis.simple_command(text, None, &own, at);
                        analysis.scavenge(text, &body, at)
                    }
                }
            }
            "list" => analysis.list(text, node, redirects, at),
            "pipeline" | "negated_command" => analysis.pipeline(text, node, redirects, at),
            _ => {
                let followed = if redirects.is_empty() {
                    at.clone()
                } else {
                    analysis.simple_command(text, None, &redirects, at).either()
                };
                let before = analysis.variables.clone();
                let after = analysis.compound(text, node, &followed);
                analysis.doubt_changes(&before);
                Flow::stays(&after)
            }
        })
    }

    /// Checks what lies between `nodes`, and returns them without the comments.
    fn separated<'t>(&mut self, text: &str, mut nodes: Vec<Node<'t>>) -> Vec<Node<'t>> {
        for pair in nodes.windows(2) {
            let gap = text.get(pair[0].end_byte()..pair[1].start_byte()).unwrap_or("?");
            let needs_break = pair.iter().all(|node| is_statement(*node) && !node.kind().ends_with("_clause"))
                && !matches!(pair[1].kind(), "do_group" | "case_item");
            let unfolded = gap.replace("\\\n", "");
            if !unfolded.split('\n').all(is_blank) || (needs_break && !unfolded.contains('\n')) {
                self.unreadable();
            }
        }
        for comment in nodes.iter().filter(|node| node.kind() == "comment") {
            if text[..comment.start_byte()].ends_with(|c| !" \t\n;".contains(c)) {
                self.unreadable();
            }
        }
        nodes.retain(|node| node.kind() != "comment");
        nodes
    }

    /// A chain of `&&` and `||` leans left, and can be far deeper than the stack.
    fn list<'t>(&mut self, text: &str, node: Node<'t>, mut redirects: Vec<Node<'t>>, at: &Folders) -> Flow {
        let (mut first, mut rest) = (node, Vec::new());
        while first.kind() == "list" {
            match self.separated(text, children(first))[..] {
                [left, operator, right] => {
                    rest.push((operator.kind() == "&&", right, std::mem::take(&mut redirects)));
                    first = left;
                }
                ref broken => return self.scavenge(text, broken, at),
            }
            // `a >file && b` may be grouped as a redirected list inside a list.
            if first.kind() == "redirected_statement"
                && let [body, own @ ..] = &children(first)[..]
                && body.kind() == "list"
                && own.iter().all(|node| is_redirect(*node))
            {
                (first, redirects) = (*body, own.to_vec());
            }
        }
        let mut flow = self.statement(text, first, redirects, at);
        let certain = self.variables.clone();
        for (needs_success, right, redirects) in rest.into_iter().rev() {
            if !needs_success {
                self.doubt_changes(&certain);
            }
            // If the grammar put a chain on the right, bash's grouping differs, and either status can lead into it.
            let is_chain =
                matches!(right.kind(), "list" | "pipeline" | "redirected_statement") && leads_with_list(right);
            let from = if is_chain {
                flow.either()
            } else if needs_success {
                flow.succeeded.clone()
            } else {
                flow.failed.clone()
            };
            let next = self.statement(text, right, redirects, &from);
            if !needs_success || is_chain {
                self.doubt_changes(&certain);
            }
            flow = match (is_chain, needs_success) {
                (true, _) => Flow::stays(&from.or(&next.either())),
                (false, true) => Flow { failed: flow.failed.or(&next.failed), ..next },
                (false, false) => Flow { succeeded: flow.succeeded.or(&next.succeeded), ..next },
            };
        }
        self.doubt_changes(&certain);
        flow
    }

    fn pipeline<'t>(&mut self, text: &str, node: Node<'t>, mut redirects: Vec<Node<'t>>, at: &Folders) -> Flow {
        let mut stages = self.separated(text, children(node));
        let has_errors_piped = stages.iter().any(|stage| stage.kind() == "|&");
        stages.retain(Node::is_named);
        let (outer, mut at) = (self.cd_may_not_count, at.clone());
        let (was_piped, before) = (self.is_piped, self.variables.clone());
        for (index, stage) in stages.iter().enumerate() {
            self.is_piped = was_piped || (index > 0 && is_simple(*stage));
            self.cd_may_not_count = outer || stage.start_byte() > node.start_byte();
            let redirects = if index + 1 == stages.len() { std::mem::take(&mut redirects) } else { Vec::new() };
            let is_one_command =
                is_simple(*stage) || (stage.kind() == "redirected_statement" && stage.child(0).is_some_and(is_simple));
            self.piped_names = self.listed.take().filter(|_| index > 0 && is_one_command && !has_errors_piped);
            at = at.or(&self.statement(text, *stage, redirects, &at).either());
            self.listed.take_if(|_| !is_one_command);
            self.doubt_changes(&before);
        }
        (self.cd_may_not_count, self.is_piped) = (outer, was_piped);
        Flow::stays(&at)
    }

    fn compound(&mut self, text: &str, node: Node<'_>, at: &Folders) -> Folders {
        match node.kind() {
            "compound_statement" if text[node.byte_range()].starts_with("((") => {
                self.scavenge(text, &children(node), at).either()
            }
            "program" | "compound_statement" | "do_group" | "if_statement" | "elif_clause" | "else_clause" => {
                self.sequence(text, node, at)
            }
            "subshell" => {
                self.sequence(text, node, at);
                at.clone()
            }
            "for_statement" | "while_statement" => {
                if self.repeat(text, node, at) == *at {
                    return at.clone();
                }
                self.unknown("it changes folder in a loop");
                Folders::Anywhere
            }
            _ => self.scavenge(text, &children(node), at).either(),
        }
    }

    /// Reads a loop's body once for each value, if those are known and few.
    fn repeat(&mut self, text: &str, node: Node<'_>, at: &Folders) -> Folders {
        let (mut name, mut values, mut has_list) = (None, Vec::new(), false);
        for child in children(node).into_iter().filter(|_| node.kind() == "for_statement") {
            match child.kind() {
                "variable_name" if name.is_none() => name = Some(&text[child.byte_range()]),
                "in" => has_list = true,
                _ if child.is_named() && !is_statement(child) && child.kind() != "comment" => {
                    let words = self.loop_values(text, child, at).into_iter();
                    values.extend(words.map(|word| match (word.known(), &self.surroundings.origin.user_home) {
                        (Some(text), Some(home)) if word.starts_at_home => Value::Known(text.replacen('~', home, 1)),
                        (Some(text), _) if !word.starts_at_home => Value::Known(text.into()),
                        _ if counts(&word.source) => Value::Number,
                        _ => Value::Any,
                    }));
                }
                _ => {}
            }
        }
        // The second time round shows what the first may have changed.
        if !has_list || values.is_empty() || values.len() > self.loop_budget {
            values = vec![Value::Any; if self.loop_budget < 2 { 1 } else { 2 }];
        }
        if self.loop_budget < 2 {
            self.variables.values_mut().for_each(|value| *value = Value::Any);
        }
        self.loop_budget = self.loop_budget.saturating_sub(values.len());
        if values.len() == 1 && !matches!(values[0], Value::Known(_)) {
            values.push(values[0].clone());
        }
        let mut after = at.clone();
        for value in values {
            name.into_iter().for_each(|name| self.set(name, value.clone()));
            after = after.or(&self.sequence(text, node, at));
        }
        after
    }

    /// The statements among `node`'s children, each of which may or may not run.
    pub(super) fn sequence(&mut self, text: &str, node: Node<'_>, at: &Folders) -> Folders {
        let (mut at, at_first) = (at.clone(), self.variables.clone());
        let mut before_last = at_first.clone();
        for child in self.separated(text, children(node)) {
            match child.kind() {
                "&" => self.doubt_changes(&before_last),
                _ if is_statement(child) => {
                    if child.kind().ends_with("_clause") {
                        self.doubt_changes(&at_first);
                    }
                    before_last = self.variables.clone();
                    at = at.or(&self.statement(text, child, Vec::new(), &at).either());
                }
                _ if child.is_named() && node.kind() == "for_statement" => {}
                "select" | ";;" => self.unreadable(),
                _ if child.is_named() => drop(self.scavenge(text, &[child], &at)),
                _ => {}
            }
        }
        at
    }

    /// For what cannot be followed. It asks, but the commands in it are still found, so that a `deny` holds.
    pub(super) fn scavenge(&mut self, text: &str, nodes: &[Node<'_>], at: &Folders) -> Flow {
        self.unknown("it uses shell syntax whose effect is only known when it runs");
        self.variables.values_mut().for_each(|value| *value = Value::Any);
        let mut pending: Vec<_> = nodes.iter().rev().copied().collect();
        while let Some(node) = pending.pop() {
            if is_statement(node) {
                self.statement(text, node, Vec::new(), at);
            } else if is_redirect(node) {
                self.nested((), |analysis| drop(analysis.simple_command(text, None, &[node], at)));
            } else {
                pending.extend(children(node).into_iter().rev());
            }
        }
        Flow::stays(at)
    }
}

/// Whether a loop's value is `{1..9}` or `$(seq 1 9)`.
fn counts(source: &str) -> bool {
    let inside =
        source.strip_prefix("$(seq ").or(source.strip_prefix('{')).and_then(|rest| rest.strip_suffix([')', '}']));
    inside.is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || " .".contains(c)))
}

fn leads_with_list(node: Node<'_>) -> bool {
    let groups = |node: &Node<'_>| matches!(node.kind(), "list" | "pipeline" | "redirected_statement");
    std::iter::successors(Some(node), |node| node.child(0)).take_while(groups).any(|node| node.kind() == "list")
}
