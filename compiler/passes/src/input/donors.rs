//! Reads which arguments a program donates, and pairs each with a result.

use super::bind::BOUND;
use crate::donation::{self, DONATED, next_states, states};
use crate::{functions, is_public};
use tenon_ir::DECLARED;
use tenon_mlir::{Attr, Error, Map, Op, Pass, Result, Type, Use, Value};

pub const PASS: Pass = Pass::new(
    "tenon-pair-donors",
    "Give each donated argument a tenon.donated that names its result",
    |module, _| {
        let functions = functions(module);
        let mut tracer = Tracer {
            functions: functions.iter().map(|&it| (it.symbol(), it)).collect(),
            returned: Map::default(),
        };
        let mut public = functions.into_iter().filter(|&it| is_public(it));
        public.try_for_each(|function| pair(function, &mut tracer))
    },
);

/// The attribute by which an exporter names the result that an argument is donated to.
const ALIASING_OUTPUT: &str = "tf.aliasing_output";
/// The attribute by which an exporter donates an argument, and leaves the result open.
const BUFFER_DONOR: &str = "jax.buffer_donor";

fn pair(function: Op, tracer: &mut Tracer) -> Result<()> {
    let Some(attrs) = function.attr("arg_attrs").and_then(Attr::as_array) else {
        return Ok(());
    };
    let name = function.symbol().unwrap_or_default();
    let arguments = declared(function, "arg_attrs", function.body(0).args());
    let results = declared(function, "res_attrs", function.body(0).yielded());

    // For each donor, its result so far.
    let mut donors: Vec<(usize, Option<i64>)> = Vec::new();
    for (argument, entries) in attrs.iter().enumerate() {
        if entries.get(BOUND).is_some() {
            continue;
        }
        match entries.get(DONATED).or(entries.get(ALIASING_OUTPUT)) {
            Some(result) if result.is_unit() || result.as_int().is_some() => {
                donors.push((argument, result.as_int()));
            }
            Some(other) => {
                let message = format!(
                    "argument {argument} of @{name} is donated to {other}, which is not the number of a result"
                );
                return Err(Error::invalid(function, message));
            }
            None if entries.get(BUFFER_DONOR).is_some_and(is_set) => donors.push((argument, None)),
            None => {}
        }
    }
    choose_results(function, &mut donors, &arguments, &results, tracer);
    write(function, attrs, &donors);
    donation::check(function, results.len())?;

    for (argument, result) in donors {
        if let Some(result) = result
            && let (from, to) = (arguments[argument], results[result as usize])
            && bytes(from).zip(bytes(to)).is_some_and(|(a, b)| a != b)
        {
            let message = format!(
                "argument {argument} of @{name} is {from}, and cannot be donated to result {result}, which is {to}: their sizes differ"
            );
            return Err(Error::invalid(function, message));
        }
    }
    Ok(())
}

/// Whether the program donates an argument that has these attributes.
pub fn is_donor(attrs: Attr) -> bool {
    attrs.get(DONATED).or(attrs.get(ALIASING_OUTPUT)).is_some()
        || attrs.get(BUFFER_DONOR).is_some_and(is_set)
}

fn is_set(switch: Attr) -> bool {
    switch.as_bool() != Some(false)
}

/// Gives each donor that has no result one that no other has: first one that updates it, and
/// failing that the first of its type.
fn choose_results(
    function: Op,
    donors: &mut [(usize, Option<i64>)],
    arguments: &[Type],
    results: &[Type],
    tracer: &mut Tracer,
) {
    let mut is_taken = vec![false; results.len()];
    for &(_, result) in &*donors {
        if let Some(taken) = result.and_then(|result| is_taken.get_mut(result as usize)) {
            *taken = true;
        }
    }
    for must_update in [true, false] {
        for (argument, paired) in donors.iter_mut().filter(|(_, paired)| paired.is_none()) {
            let ty = arguments[*argument];
            let candidates = if must_update {
                let mut updating = tracer.returned_as(function.body(0).arg(*argument));
                updating.retain(|&result| bytes(results[result]) == bytes(ty));
                updating
            } else {
                (0..results.len())
                    .filter(|&result| results[result] == ty)
                    .collect()
            };
            if let Some(result) = candidates.into_iter().find(|&result| !is_taken[result]) {
                is_taken[result] = true;
                *paired = Some(result as i64);
            }
        }
    }
}

/// Leaves [`DONATED`] on the donors, and no other word of donation on any argument.
fn write(function: Op, attrs: Vec<Attr>, donors: &[(usize, Option<i64>)]) {
    let ctx = function.ctx();
    let mut all: Vec<_> = attrs
        .into_iter()
        .map(|entries| entries.as_dictionary().unwrap_or_default())
        .collect();
    for entries in &mut all {
        entries.retain(|(name, _)| ![DONATED, ALIASING_OUTPUT, BUFFER_DONOR].contains(name));
    }
    for &(argument, result) in donors {
        let result = result.map_or(ctx.unit_attr(), |result| ctx.i64_attr(result));
        all[argument].push((DONATED, result));
    }
    let all: Vec<_> = all.iter().map(|it| ctx.dictionary_attr(it)).collect();
    function.set_attr("arg_attrs", ctx.array_attr(&all));
}

/// The types that callers see for `values`, by the function's list of attributes of this name.
fn declared(function: Op, list: &str, values: Vec<Value>) -> Vec<Type> {
    let attrs = function.attr(list).and_then(Attr::as_array);
    let element = |position: usize| attrs.as_ref()?.get(position)?.get(DECLARED)?.as_type();
    let declared = |(position, value): (usize, Value)| {
        element(position).map_or(value.ty(), |it| value.ty().with_element(it.element()))
    };
    values.into_iter().enumerate().map(declared).collect()
}

/// `None` for a dynamic size, and for a type that the end of the phase refuses.
fn bytes(ty: Type) -> Option<i64> {
    let element_bytes = ty.element().bits()?.div_ceil(8);
    ty.element_count()?.checked_mul(element_bytes.into())
}

/// Follows arguments through calls, which are not inlined yet.
struct Tracer {
    functions: Map<Option<&'static str>, Op>,
    returned: Map<Value, Vec<usize>>,
}

impl Tracer {
    /// The positions of the results of its function that are later states of `argument`.
    fn returned_as(&mut self, argument: Value) -> Vec<usize> {
        if let Some(known) = self.returned.get(&argument) {
            return known.clone();
        }
        // This ends the walk in a function that calls itself.
        self.returned.insert(argument, Vec::new());
        let mut positions = Vec::new();
        states(vec![argument], |usage| match usage.op.name() {
            "func.call" => self.through_call(usage),
            "func.return" => {
                positions.push(usage.position);
                Vec::new()
            }
            _ => next_states(usage),
        });
        positions.sort_unstable();
        self.returned.insert(argument, positions.clone());
        positions
    }

    fn through_call(&mut self, Use { op, position }: Use) -> Vec<Value> {
        let callee = op.attr("callee").and_then(Attr::as_symbol);
        let Some(&callee) = self.functions.get(&callee) else {
            return Vec::new();
        };
        let returned = self.returned_as(callee.body(0).arg(position));
        returned.into_iter().map(|at| op.result(at)).collect()
    }
}
