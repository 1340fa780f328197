//! A generated program. Each statement has its text, for Tenon, and its meaning, for the reference.

use crate::reference::{Array, Meaning};
use crate::tensor::Tensor;
use std::collections::{BTreeMap, HashSet};
use std::fmt;

/// The name of the `tensor<i32>` that holds the hidden size.
pub const HIDDEN: &str = "%n";

/// Stands in a statement's text for the next of its regions.
pub const REGION: &str = "$region";

#[derive(Clone)]
pub struct Program {
    /// The size that types leave dynamic. Only StableHLO programs have one.
    pub hidden: Option<usize>,
    /// The arguments, and what is passed for them.
    pub arguments: Vec<(Tensor, Array)>,
    pub statements: Vec<Statement>,
    pub results: Vec<Tensor>,
    /// The private functions that statements may call, by their symbols.
    pub functions: BTreeMap<String, String>,
}

/// Ops that stay or go together.
#[derive(Clone)]
pub struct Statement {
    pub results: Vec<Tensor>,
    /// What `meaning` is given.
    pub operands: Vec<Tensor>,
    pub text: String,
    /// The regions that the reference runs and that shrinking enters. A reduction's body is only
    /// text.
    pub regions: Vec<Region>,
    pub meaning: Meaning,
}

#[derive(Clone)]
pub struct Region {
    /// The lines that define `arguments`.
    pub header: String,
    pub arguments: Vec<Tensor>,
    pub statements: Vec<Statement>,
    /// The name of the op that ends it.
    pub terminator: &'static str,
    pub yielded: Vec<Tensor>,
}

impl Statement {
    /// The ids of all the values that it names, in its regions too.
    pub fn names(&self) -> Vec<usize> {
        let id = |rest: &str| {
            rest.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        };
        let mut names: Vec<_> = self.text.split("%v").skip(1).filter_map(id).collect();
        for region in &self.regions {
            names.extend(region.yielded.iter().map(|value| value.id));
            names.extend(region.statements.iter().flat_map(Self::names));
        }
        names
    }

    /// The ids of the values that it names, but for its results.
    pub fn uses(&self) -> impl Iterator<Item = usize> {
        self.names()
            .into_iter()
            .filter(|&id| self.results.iter().all(|result| result.id != id))
    }
}

/// The statements and those in their regions, each before those that it holds.
pub fn nested(statements: &[Statement]) -> Vec<&Statement> {
    let mut all = Vec::new();
    for statement in statements {
        all.push(statement);
        all.extend(
            statement
                .regions
                .iter()
                .flat_map(|region| nested(&region.statements)),
        );
    }
    all
}

/// Drops the statements that `results` do not need, in regions too, and gives the ids that they do.
pub fn prune(statements: &mut Vec<Statement>, results: &[Tensor]) -> HashSet<usize> {
    let mut live: HashSet<_> = results.iter().map(|result| result.id).collect();
    for index in (0..statements.len()).rev() {
        if statements[index]
            .results
            .iter()
            .any(|result| live.contains(&result.id))
        {
            for region in &mut statements[index].regions {
                prune(&mut region.statements, &region.yielded);
            }
            live.extend(statements[index].names());
        } else {
            statements.remove(index);
        }
    }
    live
}

impl Program {
    /// Without what no result needs.
    pub fn pruned(mut self) -> Self {
        let live = prune(&mut self.statements, &self.results);
        self.arguments
            .retain(|(argument, _)| live.contains(&argument.id));
        self
    }

    /// Defines [`HIDDEN`], and asserts of most arguments that they have that size, as JAX does.
    fn hidden_size(&self, hidden: usize) -> Vec<String> {
        let mut places = self.arguments.iter().flat_map(|(argument, _)| {
            (0..argument.rank())
                .filter(move |&dim| argument.shape[dim] == hidden)
                .map(move |dim| (argument, dim))
        });
        let size = |(x, dim): (&Tensor, usize)| {
            format!(
                "stablehlo.get_dimension_size {x}, dim = {dim} : ({}) -> tensor<i32>",
                x.ty()
            )
        };
        let first = places.next().map_or(
            format!("stablehlo.constant dense<{hidden}> : tensor<i32>"),
            size,
        );
        let mut lines = vec![format!("{HIDDEN} = {first}")];
        for (at, place) in places
            .filter(|(argument, _)| argument.id % 8 != 0)
            .enumerate()
        {
            let attributes = r#"{error_message = "sizes differ", has_side_effect = true}"#;
            lines.extend([
                format!("%n{at} = {}", size(place)),
                format!("%e{at} = stablehlo.compare EQ, %n{at}, {HIDDEN} : (tensor<i32>, tensor<i32>) -> tensor<i1>"),
                format!("stablehlo.custom_call @shape_assertion(%e{at}) {attributes} : (tensor<i1>) -> ()"),
            ]);
        }
        lines
    }
}

/// A public function takes and returns only tensors, so a scalar crosses its signature under
/// another name.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = self
            .hidden
            .map(|hidden| self.hidden_size(hidden))
            .unwrap_or_default();
        let mut parameters = Vec::new();
        for (argument, _) in &self.arguments {
            let ty = argument.tensor_type();
            if argument.is_scalar {
                parameters.push(format!("{argument}_in: {ty}"));
                lines.push(format!(
                    "{argument} = tensor.extract {argument}_in[] : {ty}"
                ));
            } else {
                parameters.push(format!("{argument}: {ty}"));
            }
        }
        lines.extend(self.statements.iter().map(Statement::to_string));
        let mut returned = Vec::new();
        for (index, result) in self.results.iter().enumerate() {
            if result.is_scalar {
                lines.push(format!(
                    "%out{index} = tensor.from_elements {result} : {}",
                    result.tensor_type()
                ));
                returned.push(format!("%out{index}"));
            } else {
                returned.push(result.to_string());
            }
        }
        let result_types = list(self.results.iter().map(Tensor::tensor_type));
        lines.push(format!("return {} : {result_types}", list(returned)));
        let body = indented(&lines);
        writeln!(
            f,
            "func.func @main({}) -> ({result_types}) {{\n{body}}}",
            list(parameters)
        )?;
        let mut called = self
            .functions
            .iter()
            .filter(|(symbol, _)| body.contains(symbol.as_str()));
        called.try_for_each(|(_, function)| writeln!(f, "{function}"))
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut regions = self.regions.iter();
        for piece in self.text.split(REGION) {
            f.write_str(piece)?;
            regions
                .next()
                .map(|region| write!(f, "{region}"))
                .transpose()?;
        }
        Ok(())
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<_> = self.statements.iter().map(Statement::to_string).collect();
        lines.push(format!(
            "\"{}\"({}) : ({}) -> ()",
            self.terminator,
            list(&self.yielded),
            types(&self.yielded)
        ));
        write!(f, "{{\n{}\n{}}}", self.header, indented(&lines))
    }
}

fn indented(texts: &[String]) -> String {
    texts
        .iter()
        .flat_map(|text| text.lines())
        .map(|line| format!("  {line}\n"))
        .collect()
}

pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn types<'a>(values: impl IntoIterator<Item = &'a Tensor>) -> String {
    list(values.into_iter().map(Tensor::ty))
}

/// Values with their types, as a block declares them.
pub fn declarations(values: &[Tensor]) -> String {
    list(
        values
            .iter()
            .map(|value| format!("{value}: {}", value.ty())),
    )
}

/// An op in MLIR's generic syntax. `rest` holds its regions and its attributes.
pub fn generic_op(name: &str, operands: &[&Tensor], rest: &str, results: &[&Tensor]) -> String {
    let signature = format!(
        "({}) -> ({})",
        types(operands.iter().copied()),
        types(results.iter().copied())
    );
    let rest = if rest.is_empty() {
        String::new()
    } else {
        format!(" {rest}")
    };
    format!(
        "{} = \"{name}\"({}){rest} : {signature}",
        list(results),
        list(operands)
    )
}

/// `name = array<i64: ...>`
pub fn array_attribute<T: ToString>(name: &str, values: &[T]) -> String {
    let colon = if values.is_empty() { "" } else { ": " };
    format!(
        "{name} = array<i64{colon}{}>",
        list(values.iter().map(T::to_string))
    )
}
