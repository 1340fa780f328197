//! A node as its rule sees it: inputs, attributes, and the checks that most rules need.

use super::scope::{Scope, Subgraph, Value};
use crate::build::{Builder, Dim, Element, ElementType, MAX_KNOWN_INTEGERS, Tensor};
use crate::error::{Error, Result, ensure, invalid, unsupported};
use crate::model::proto::Attribute;
use crate::model::{Model, element_type};
use std::ops::RangeBounds;
use std::rc::Rc;

/// A value of the wrong kind goes to [`Builder::fail`], and then counts as left out.
pub struct Node<'g> {
    pub b: &'g Builder,
    /// The version of the node's domain.
    pub opset: i64,
    pub op_type: &'g str,
    pub inputs: Vec<Value<'g>>,
    /// For each output, whether anything reads it.
    pub(super) wanted: Vec<bool>,
    pub(super) attributes: Vec<(&'g str, &'g Attribute)>,
    pub(super) scope: Rc<Scope<'g>>,
}

impl<'g> Node<'g> {
    pub fn model(&self) -> &'g Model<'g> {
        self.scope.program.model
    }

    pub fn output_count(&self) -> usize {
        self.wanted.len()
    }

    pub fn wants(&self, output: usize) -> bool {
        self.wanted.get(output) == Some(&true)
    }

    pub fn value(&self, position: usize) -> Value<'g> {
        self.inputs.get(position).cloned().unwrap_or(Value::Absent)
    }

    pub fn input(&self, position: usize) -> Result<Tensor<'g>> {
        (self.value(position).tensor()).map_err(|error| error.within(&format!("input {position}")))
    }

    /// The first inputs.
    pub fn take<const N: usize>(&self) -> Result<[Tensor<'g>; N]> {
        let all: Vec<_> = (0..N).map(|at| self.input(at)).collect::<Result<_>>()?;
        Ok(std::array::from_fn(|at| all[at]))
    }

    /// All inputs, of which there is at least one.
    pub fn all(&self) -> Result<Vec<Tensor<'g>>> {
        (0..self.inputs.len().max(1))
            .map(|at| self.input(at))
            .collect()
    }

    pub fn optional(&self, position: usize) -> Option<Tensor<'g>> {
        match self.value(position) {
            Value::Absent => None,
            _ => self
                .input(position)
                .map_err(|error| self.b.fail(error))
                .ok(),
        }
    }

    /// An input that must have one of these ranks.
    pub fn ranked(&self, position: usize, ranks: impl RangeBounds<usize>) -> Result<Tensor<'g>> {
        let tensor = self.input(position)?;
        let rank = tensor.rank();
        ensure!(
            ranks.contains(&rank),
            "input {position} cannot have the rank {rank}"
        );
        Ok(tensor)
    }

    pub fn optional_ranked(
        &self,
        position: usize,
        ranks: impl RangeBounds<usize>,
    ) -> Result<Option<Tensor<'g>>> {
        (self
            .optional(position)
            .map(|_| self.ranked(position, ranks)))
        .transpose()
    }

    /// An input with one element, as a tensor of rank 0.
    pub fn scalar(&self, position: usize) -> Result<Tensor<'g>> {
        Ok(self.input(position)?.reshape(&[]))
    }

    pub fn optional_scalar(&self, position: usize) -> Option<Tensor<'g>> {
        Some(self.optional(position)?.reshape(&[]))
    }

    /// A list of integers that is an attribute in older opsets, and an input in newer ones.
    pub fn sizes(&self, name: &str, position: usize) -> Result<Option<Vec<Dim<'g>>>> {
        match self.ints(name) {
            Some(ints) => Ok(Some(self.b.dims(ints))),
            None => self.optional(position).map(sizes_in).transpose(),
        }
    }

    pub fn required_sizes(&self, name: &str, position: usize) -> Result<Vec<Dim<'g>>> {
        (self.sizes(name, position)?).ok_or_else(|| Error::invalid(format!("it needs '{name}'")))
    }

    /// The same, for a list that decides a rank or an axis, and so must be constant.
    pub fn constants(&self, name: &str, position: usize) -> Result<Option<Vec<i64>>> {
        let constant = |size: Dim| {
            size.as_int().ok_or_else(|| {
                Error::unsupported(format!("its input '{name}' must be known when compiling"))
            })
        };
        let sizes = self.sizes(name, position)?;
        sizes
            .map(|sizes| sizes.into_iter().map(constant).collect())
            .transpose()
    }

    pub fn attribute(&self, name: &str) -> Option<&'g Attribute> {
        let mut attributes = self.attributes.iter();
        attributes.find(|(own, _)| *own == name).map(|it| it.1)
    }

    fn typed(&self, name: &str, kind: i32, what: &str) -> Option<&'g Attribute> {
        let attribute = self.attribute(name)?;
        if attribute.kind != kind {
            (self.b).fail(Error::invalid(format!(
                "the attribute '{name}' must be {what}"
            )));
        }
        (attribute.kind == kind).then_some(attribute)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        Some(self.typed(name, Attribute::INT, "an integer")?.int)
    }

    /// An integer that counts something, and that the node must have if there is no default.
    pub fn count(&self, name: &str, default: Option<i64>) -> Result<i64> {
        match self.int(name).or(default) {
            Some(count @ 1..=0x7fff_ffff) => Ok(count),
            Some(count) => invalid!("the attribute '{name}' cannot be {count}"),
            None => invalid!("it needs the attribute '{name}'"),
        }
    }

    /// An integer that is true unless it is 0, and false by default.
    pub fn flag(&self, name: &str) -> bool {
        self.int(name).is_some_and(|flag| flag != 0)
    }

    /// The same, but true by default.
    pub fn flag_or_true(&self, name: &str) -> bool {
        self.int(name) != Some(0)
    }

    pub fn real(&self, name: &str) -> Option<f64> {
        Some(self.typed(name, Attribute::REAL, "a float")?.real.into())
    }

    /// A float, whose default is rounded to `f32` as a given one is.
    pub fn real_or(&self, name: &str, default: f32) -> f64 {
        self.real(name).unwrap_or(default.into())
    }

    pub fn ints(&self, name: &str) -> Option<&'g [i64]> {
        Some(
            &self
                .typed(name, Attribute::INTS, "a list of integers")?
                .ints,
        )
    }

    pub fn reals(&self, name: &str) -> Option<&'g [f32]> {
        Some(
            &self
                .typed(name, Attribute::REALS, "a list of floats")?
                .reals,
        )
    }

    pub fn text(&self, name: &str) -> Option<String> {
        let text = &self.typed(name, Attribute::TEXT, "a string")?.text;
        Some(String::from_utf8_lossy(text).into())
    }

    pub fn texts(&self, name: &str) -> Option<Vec<String>> {
        let texts = self
            .typed(name, Attribute::TEXTS, "a list of strings")?
            .texts
            .iter();
        Some(
            texts
                .map(|text| String::from_utf8_lossy(text).into())
                .collect(),
        )
    }

    /// A string that is one of `choices`, of which the first is the default.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let given = self.text(name).filter(|text| !text.is_empty());
        let given = given.as_deref().unwrap_or(choices[0]);
        match choices.iter().find(|&&choice| choice == given) {
            Some(choice) => Ok(choice),
            None => unsupported!(
                "'{name}' is '{given}', and not one of {}",
                choices.join(", ")
            ),
        }
    }

    /// The element type that an attribute names, if it names one.
    pub fn element(&self, name: &str) -> Result<Option<ElementType>> {
        self.int(name)
            .filter(|&code| code != 0)
            .map(element_type)
            .transpose()
    }

    /// The attribute `axis`.
    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        axis_in(self.int("axis").unwrap_or(default), rank)
    }

    pub fn graph(&self, name: &str) -> Result<Subgraph<'g>> {
        match self.attribute(name).and_then(|it| it.graph.as_deref()) {
            Some(graph) => Ok(Subgraph {
                graph,
                around: self.scope.clone(),
            }),
            None => invalid!("it needs the graph '{name}'"),
        }
    }
}

/// An axis from 0, where -1 is the last.
pub fn axis_in(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!(
        (-rank..rank).contains(&axis),
        "there is no axis {axis} in a tensor of rank {rank}"
    );
    Ok(axis.rem_euclid(rank) as usize)
}

/// The same for several, which must differ.
pub fn axes_in(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut all = Vec::new();
    for &axis in axes {
        let axis = axis_in(axis, rank)?;
        ensure!(!all.contains(&axis), "the axis {axis} is given twice");
        all.push(axis);
    }
    Ok(all)
}

/// The elements of a short list of integers.
pub fn sizes_in(list: Tensor) -> Result<Vec<Dim>> {
    let element = list.element();
    ensure!(
        element.is_integer(),
        "a list of sizes cannot have elements of {}",
        element.name()
    );
    match (list.as_dims(), list.count().as_int()) {
        (Some(sizes), _) => Ok(sizes),
        (_, Some(count)) if count <= MAX_KNOWN_INTEGERS as i64 => Ok((0..count)
            .map(|at| list.flatten().at(0, at).to_dim())
            .collect()),
        (_, Some(count)) => Err(Error::over_limit(format!(
            "a list of {count} sizes is over the limit of {MAX_KNOWN_INTEGERS}"
        ))),
        _ => unsupported!("the length of a list of sizes must be known when compiling"),
    }
}
