//! Numbering the parameters and the results of initializers that host programs read.

use super::{Tables, instructions};
use crate::parameters::{Origin, Parameter};
use crate::stream::STORED_TYPE;
use tenon_mlir::{Error, Map, Op, Result};
use tenon_module::{Buffer, Initializer};

#[derive(Default)]
pub struct Table {
    pub listed: Vec<Parameter>,
    buffers: Map<Parameter, Buffer>,
    prepared: u32,
}

impl Table {
    /// The buffer of a `tenon.parameter`, unless it needs an initializer that has not run before.
    pub fn buffer(&mut self, op: Op) -> Option<Buffer> {
        let parameter = Parameter::read(op)?;
        if let Some(&buffer) = self.buffers.get(&parameter) {
            return Some(buffer);
        }
        match parameter.origin {
            Origin::Initializer(_) => return None,
            Origin::External { .. } if !parameter.steps.is_empty() => return None,
            _ => {}
        }
        let buffer = Buffer::Parameter(self.listed.len() as u32);
        self.listed.push(parameter.clone());
        self.buffers.insert(parameter, buffer);
        Some(buffer)
    }
}

/// Translates an initializer, whose result the later functions may then read.
pub fn initializer(function: Op, tables: &mut Tables) -> Result<Initializer> {
    let types = function
        .attr(STORED_TYPE)
        .and_then(|ty| ty.as_type()?.as_function());
    let (arguments, results) = types.unwrap_or_default();
    let result = match (&arguments[..], &results[..]) {
        ([], &[result]) if result.static_shape().is_some() => result,
        _ => {
            return Err(Error::invalid(
                function,
                "an initializer has no arguments, and one result of static shape",
            ));
        }
    };
    let name = function.symbol().unwrap_or_default().into();
    let parameter = Parameter::new(Origin::Initializer(name), result);
    let initializer = Initializer {
        result_bytes: vec![parameter.bytes() as u64],
        function: instructions::translate(function, tables)?,
    };
    let table = &mut tables.parameters;
    table
        .buffers
        .insert(parameter, Buffer::Prepared(table.prepared));
    table.prepared += 1;
    Ok(initializer)
}
