//! The rule for each op. The tables list them, and the other files are families.

mod activation;
mod arithmetic;
mod attention;
mod cast;
mod control;
mod convolution;
mod creation;
mod einsum;
mod indexing;
mod layout;
mod linear_attention;
mod loss;
mod microsoft;
mod ngrams;
mod normalization;
mod packing;
mod pool;
mod product;
mod quantized;
mod recurrent;
mod reduction;
mod resize;
mod sampling;
mod selection;
mod sequence;
mod signal;
mod slicing;
mod table;
mod window;

use crate::build::Tensor;
use crate::error::Result;
use crate::graph::{Node, Value};
use std::ops::RangeInclusive;

/// What every file of rules uses.
mod prelude {
    pub use crate::build::{Combiner, Dim, Element, ElementType, ElementType::*, Tensor};
    pub use crate::error::Result;
    pub(crate) use crate::error::{ensure, invalid, unsupported};
    pub use crate::graph::{Node, axes_in, axis_in, sizes_in};
}

/// The versions of the default domain that are read.
pub const OPSETS: RangeInclusive<i64> = 7..=29;

static DOMAINS: [(&str, &[Definition]); 2] = [("", table::OPS), ("com.microsoft", microsoft::OPS)];

/// An op that Tenon has a rule for.
pub struct Definition {
    /// Its name in its domain.
    pub name: &'static str,
    /// The most inputs that the rule reads.
    pub inputs: usize,
    /// The attributes that the rule knows, between spaces. A node with any other is refused, so
    /// none is ever ignored by mistake.
    attributes: &'static str,
    rule: Rule,
}

/// The forms of a rule, from the simplest.
enum Rule {
    /// A function of StableHLO or CHLO, of one element or of two.
    Map(&'static str),
    Zip(&'static str),
    Unary(for<'g> fn(&Node<'g>, Tensor<'g>) -> Tensor<'g>),
    Binary(for<'g> fn(Tensor<'g>, Tensor<'g>) -> Tensor<'g>),
    /// Any inputs and one output.
    One(for<'g> fn(&Node<'g>) -> Result<Tensor<'g>>),
    Many(for<'g> fn(&Node<'g>) -> Result<Vec<Tensor<'g>>>),
    /// Outputs that may be sequences or optional.
    Values(for<'g> fn(&Node<'g>) -> Result<Vec<Value<'g>>>),
}

/// The number of inputs of an op that takes any number.
const ANY: usize = usize::MAX;

const fn op(name: &'static str, inputs: usize, attributes: &'static str, rule: Rule) -> Definition {
    Definition {
        name,
        inputs,
        attributes,
        rule,
    }
}

impl Definition {
    /// The attributes that a node may have.
    pub fn attributes(&self) -> impl Iterator<Item = &'static str> {
        self.attributes.split_whitespace()
    }

    pub(crate) fn apply<'g>(&self, node: &Node<'g>) -> Result<Vec<Value<'g>>> {
        let only = match self.rule {
            Rule::Map(name) => node.input(0)?.map(name),
            Rule::Zip(name) => node.input(0)?.zip(name, node.input(1)?),
            Rule::Unary(rule) => rule(node, node.input(0)?),
            Rule::Binary(rule) => rule(node.input(0)?, node.input(1)?),
            Rule::One(rule) => rule(node)?,
            Rule::Many(rule) => return Ok(rule(node)?.into_iter().map(Value::Tensor).collect()),
            Rule::Values(rule) => return rule(node),
        };
        Ok(vec![Value::Tensor(only)])
    }
}

pub fn find(domain: &str, name: &str) -> Option<&'static Definition> {
    let (_, table) = DOMAINS.iter().find(|(own, _)| *own == domain)?;
    table.iter().find(|definition| definition.name == name)
}

/// The ops of each domain. The default domain has an empty name.
pub fn supported_ops() -> &'static [(&'static str, &'static [Definition])] {
    &DOMAINS
}
