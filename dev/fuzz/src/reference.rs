//! The reference: it runs a program in `f64` and in 128-bit integers, and shares no code with
//! Tenon.
//!
//! A right compiler has some freedom (`docs/numerics.md`): it may fuse a multiply with an add, keep
//! a value wider than its type, and reorder a sum. So the reference computes, for each element, a
//! set that holds every result of every right compiler, and a result outside that set is a fault.
//! Three rules keep that true from op to op:
//!
//! - A float is an interval. An op's exact results on its operands' intervals are rounded
//!   *outwards* to its type. The interval then holds the result rounded to nearest, and equally the
//!   unrounded one that a fused or wider op sees. An exact result stays a single number, so
//!   programs on small whole numbers are checked to the bit.
//! - A sum is widened by its permitted error, which is relative to the sum of its terms'
//!   magnitudes.
//! - What cannot be decided, such as a comparison of intervals that overlap, or what a
//!   specification leaves open, is "any integer" or any float. That is never a fault, and it
//!   spreads only to the elements that depend on it.
//!
//! Intervals forget that two uses of a value see the same number. Where that matters, as in a
//! softmax, the generator gives a whole group of ops one meaning.

mod array;
mod fold;
mod order;
mod product;
mod real;
mod softmax;
mod value;
mod window;

pub use array::{Array, for_each_index, others, select};
pub use fold::Fold;
pub use order::{first_largest, sorted_by};
pub use product::{Contraction, Convolution};
pub use real::Real;
pub use softmax::softmax;
pub use value::{Binary, Comparison, Unary, Value};
pub use window::{Axis, for_each_tap};

use crate::program::{Program, Region, Statement};
use crate::tensor::Tensor;
use std::collections::HashMap;
use std::rc::Rc;

/// No generated loop comes near this many trips. Shrinking can make one that never ends.
const MAX_TRIPS: usize = 100;

/// The freedoms that only some ops or some devices have.
#[derive(Clone, Copy, Default)]
pub struct Latitude {
    /// A sum may be one running sum, whose error grows with its length, as in a scatter.
    pub running_sums: bool,
    /// Even a scatter of many updates adds them one after another, as the specification says and
    /// `O0` does.
    pub scatters_in_order: bool,
    /// A subnormal number may become zero, as on some Vulkan devices.
    pub flushes_subnormals: bool,
}

/// Computes a statement's results from its operands and its regions.
pub type Meaning = Rc<dyn Fn(&mut Machine, &[Array], &[Region]) -> Result<Vec<Array>, Stop>>;

/// Why a statement has no results.
pub enum Stop {
    /// Right compilers may take different branches, so its results may be anything.
    Undecided,
    /// It loops for ever, so the program tests nothing.
    Endless,
}

pub struct Machine {
    pub latitude: Latitude,
    /// By id, the value that each name was last given.
    values: HashMap<usize, Array>,
}

/// The values of `wanted`, or `None` if the program never ends. A value in a region is the last
/// that it had, and zeros if the region never ran.
pub fn evaluate(program: &Program, wanted: &[Tensor], latitude: Latitude) -> Option<Vec<Array>> {
    let mut machine = Machine {
        latitude,
        values: HashMap::new(),
    };
    for (argument, data) in &program.arguments {
        machine.assign(argument, data.clone());
    }
    // A value with a long axis takes up to hundreds of megabytes, so each is dropped after its last
    // use.
    let mut last_use = HashMap::new();
    for (index, statement) in program.statements.iter().enumerate() {
        last_use.extend(statement.names().into_iter().map(|id| (id, index)));
    }
    last_use.extend(wanted.iter().map(|value| (value.id, usize::MAX)));
    for (index, statement) in program.statements.iter().enumerate() {
        machine.execute(statement).ok()?;
        machine
            .values
            .retain(|id, _| last_use.get(id).is_some_and(|&last| last > index));
    }
    let zeros =
        |value: &Tensor| Array::filled(&value.shape, value.element, value.element.nearest(0.0));
    Some(
        wanted
            .iter()
            .map(|value| {
                machine
                    .values
                    .get(&value.id)
                    .cloned()
                    .unwrap_or_else(|| zeros(value))
            })
            .collect(),
    )
}

impl Machine {
    /// What the region yields for these arguments.
    pub fn call(&mut self, region: &Region, arguments: &[Array]) -> Result<Vec<Array>, Stop> {
        for (name, array) in region.arguments.iter().zip(arguments) {
            self.assign(name, array.clone());
        }
        region
            .statements
            .iter()
            .try_for_each(|statement| self.execute(statement))?;
        Ok(self.read(&region.yielded))
    }

    /// Runs `before` and `after` in turn, until the first value that `before` yields is false. Its
    /// other values go to `after`, or are the results. If it has no others, the loop's state takes
    /// their place.
    pub fn repeat(
        &mut self,
        start: &[Array],
        before: &Region,
        after: &Region,
    ) -> Result<Vec<Array>, Stop> {
        let mut state = start.to_vec();
        for _ in 0..MAX_TRIPS {
            let yielded = self.call(before, &state)?;
            let forwarded = if yielded.len() > 1 {
                yielded[1..].to_vec()
            } else {
                state
            };
            if yielded[0].decision()? == 0 {
                return Ok(forwarded);
            }
            state = self.call(after, &forwarded)?;
        }
        Err(Stop::Endless)
    }

    /// Runs `body` on each of `counters` and on what it last yielded.
    pub fn count(
        &mut self,
        counters: impl Iterator<Item = Array>,
        start: &[Array],
        body: &Region,
    ) -> Result<Vec<Array>, Stop> {
        let mut state = start.to_vec();
        for (trip, counter) in counters.enumerate() {
            if trip == MAX_TRIPS {
                return Err(Stop::Endless);
            }
            state.insert(0, counter);
            state = self.call(body, &state)?;
        }
        Ok(state)
    }

    fn execute(&mut self, statement: &Statement) -> Result<(), Stop> {
        let operands = self.read(&statement.operands);
        let arbitrary = |result: &Tensor| {
            Array::filled(&result.shape, result.element, Value::any(result.element))
        };
        let results = match (statement.meaning)(self, &operands, &statement.regions) {
            Err(Stop::Undecided) => statement.results.iter().map(arbitrary).collect(),
            outcome => outcome?,
        };
        assert_eq!(
            results.len(),
            statement.results.len(),
            "the reference miscounts the results of {statement}"
        );
        for (name, array) in statement.results.iter().zip(results) {
            let fits = array.shape == name.shape && array.element == name.element;
            assert!(
                fits,
                "the reference gives {:?} of {} for {statement}",
                array.shape, array.element
            );
            self.assign(name, array);
        }
        Ok(())
    }

    fn read(&self, names: &[Tensor]) -> Vec<Array> {
        names
            .iter()
            .map(|name| self.values[&name.id].clone())
            .collect()
    }

    fn assign(&mut self, name: &Tensor, mut array: Array) {
        if let Some(format) = array
            .element
            .format()
            .filter(|_| self.latitude.flushes_subnormals)
        {
            array = array.map(array.element, |value| {
                value.real().or_flushed(format).into()
            });
        }
        self.values.insert(name.id, array);
    }
}
