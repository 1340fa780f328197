//! A generated program, as the lines of one function.

use crate::tensor::Tensor;
use std::collections::HashSet;
use std::fmt;

/// The name of the `tensor<i32>` that holds the hidden size.
pub const HIDDEN: &str = "%n";

#[derive(Clone)]
pub struct Program {
    /// The size that types leave dynamic.
    pub hidden: Option<usize>,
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

    /// Defines [`HIDDEN`], and asserts of most arguments that they have that size, as JAX does.
    fn write_hidden_size(&self, f: &mut fmt::Formatter<'_>, hidden: usize) -> fmt::Result {
        let mut places = self.arguments.iter().flat_map(|argument| {
            (0..argument.rank()).filter(move |&dim| argument.shape[dim] == hidden).map(move |dim| (argument, dim))
        });
        let size = |(x, dim): (&Tensor, usize)| {
            format!("stablehlo.get_dimension_size {x}, dim = {dim} : ({}) -> tensor<i32>", x.ty())
        };
        let first = places.next().map_or(format!("stablehlo.constant dense<{hidden}> : tensor<i32>"), size);
        writeln!(f, "  {HIDDEN} = {first}")?;
        for (at, place) in places.filter(|(argument, _)| argument.id % 8 != 0).enumerate() {
            writeln!(f, "  %n{at} = {}", size(place))?;
            writeln!(
                f,
                "  %e{at} = stablehlo.compare EQ, %n{at}, {HIDDEN} : (tensor<i32>, tensor<i32>) -> tensor<i1>"
            )?;
            let attributes = r#"{error_message = "sizes differ", has_side_effect = true}"#;
            writeln!(f, "  stablehlo.custom_call @shape_assertion(%e{at}) {attributes} : (tensor<i1>) -> ()")?;
        }
        Ok(())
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
        self.hidden.map(|hidden| self.write_hidden_size(f, hidden)).transpose()?;
        writeln!(f, "{}}}", block(&self.statements, "return", &self.results))
    }
}
