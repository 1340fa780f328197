//! A generated program, as the lines of one function.

use crate::tensor::Tensor;
use std::collections::HashSet;
use std::fmt;

#[derive(Clone)]
pub struct Program {
    pub arguments: Vec<Tensor>,
    pub statements: Vec<Statement>,
    pub results: Vec<Tensor>,
}

/// Ops that stay or go together. Any small whole numbers within its operands' ranges are fit for it.
#[derive(Clone)]
pub struct Statement {
    pub results: Vec<Tensor>,
    pub text: String,
}

impl Statement {
    /// The ids of the values that it names, but for its results.
    pub fn operands(&self) -> impl Iterator<Item = usize> {
        let id = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        self.text.split("%v").skip(1).filter_map(id).filter(|&id| self.results.iter().all(|result| result.id != id))
    }
}

impl Program {
    /// Without what no result needs.
    pub fn pruned(mut self) -> Self {
        let live = prune(&mut self.statements, &self.results);
        self.arguments.retain(|argument| live.contains(&argument.id));
        self
    }
}

/// Drops the statements that `results` do not need, and gives the ids that they do.
pub fn prune(statements: &mut Vec<Statement>, results: &[Tensor]) -> HashSet<usize> {
    let mut live: HashSet<_> = results.iter().map(|result| result.id).collect();
    for index in (0..statements.len()).rev() {
        if statements[index].results.iter().any(|result| live.contains(&result.id)) {
            live.extend(statements[index].operands());
        } else {
            statements.remove(index);
        }
    }
    live
}

/// The statements and a terminator, indented.
pub fn block(statements: &[Statement], terminator: &str, results: &[Tensor]) -> String {
    let last = format!("{terminator} {} : {}", list(results), types(results));
    let lines = statements.iter().flat_map(|statement| statement.text.lines()).chain([last.as_str()]);
    lines.map(|line| format!("  {line}\n")).collect()
}

pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn types<'a>(values: impl IntoIterator<Item = &'a Tensor>) -> String {
    list(values.into_iter().map(Tensor::ty))
}

/// Values with their types, as a function or a block declares them.
pub fn declarations(values: &[Tensor]) -> String {
    list(values.iter().map(|value| format!("{value}: {}", value.ty())))
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "func.func @main({}) -> ({}) {{", declarations(&self.arguments), types(&self.results))?;
        writeln!(f, "{}}}", block(&self.statements, "return", &self.results))
    }
}
