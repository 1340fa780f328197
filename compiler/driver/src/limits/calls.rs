//! What a program would grow to with every call inlined, found without inlining any.
//!
//! A call is any op with an attribute that names a function, so this serves every frontend.

use super::DEEPEST_REGION;
use tenon_mlir::{Error, Map, Op, Pass, Result};

pub(crate) const PASS: Pass = Pass::new(
    "tenon-check-calls",
    "Refuse recursion, and calls that inline to too much",
    |module, _| check(module),
);

/// Counting the public function.
const DEEPEST_CALL: usize = 256;
/// The largest models have some hundred thousand ops in all.
const MOST_ADDED_OPS: usize = 1 << 20;
/// The module's and the function's.
const OUTER_REGIONS: usize = 2;

fn check(module: Op) -> Result<()> {
    let mut functions: Vec<_> = module
        .blocks()
        .into_iter()
        .flat_map(|block| block.ops())
        .collect();
    functions.retain(|op| op.is("func.func"));
    let mut graph = Graph {
        functions: functions
            .iter()
            .filter_map(|&function| Some((function.symbol()?, function)))
            .collect(),
        most_ops: module.nested().len() + MOST_ADDED_OPS,
        inlined: Map::default(),
    };
    // The public functions make the program. A private one may be inlined into before it is found
    // to be unused.
    let mut program = Inlined::default();
    functions.into_iter().try_for_each(|function| {
        let into = if tenon_passes::is_public(function) {
            &mut program
        } else {
            &mut Inlined::default()
        };
        graph.call(function, function, 0, OUTER_REGIONS, into)
    })
}

struct Graph {
    functions: Map<&'static str, Op>,
    most_ops: usize,
    /// `None` while the function's own calls are being followed.
    inlined: Map<Op, Option<Inlined>>,
}

/// A function's body with its calls inlined.
#[derive(Clone, Copy, Default)]
struct Inlined {
    ops: usize,
    /// How deep its regions nest.
    regions: usize,
    /// How deep its calls nest.
    calls: usize,
}

impl Graph {
    /// Adds `callee` to `into`, in place of the op `at`, which has so many callers and regions
    /// around it.
    fn call(
        &mut self,
        at: Op,
        callee: Op,
        callers: usize,
        regions: usize,
        into: &mut Inlined,
    ) -> Result<()> {
        let too_deep = || {
            Error::over_limit(
                at,
                format!("calls are nested deeper than the limit of {DEEPEST_CALL}"),
            )
        };
        let body = match self.inlined.get(&callee) {
            Some(&Some(body)) => body,
            Some(None) => {
                let name = callee.symbol().unwrap_or_default();
                return Err(Error::unsupported(
                    at,
                    format!("'{name}' calls itself, and recursion is not supported"),
                ));
            }
            None if callers == DEEPEST_CALL => return Err(too_deep()),
            None => {
                let mut body = Inlined::default();
                self.inlined.insert(callee, None);
                self.add_nested(callee, callers + 1, 0, &mut body)?;
                self.inlined.insert(callee, Some(body));
                body
            }
        };
        into.ops += body.ops;
        into.regions = into.regions.max(regions + body.regions);
        into.calls = into.calls.max(1 + body.calls);
        let over = |what: String| {
            Err(Error::over_limit(
                at,
                format!("with its calls inlined, the program {what}"),
            ))
        };
        if into.calls > DEEPEST_CALL {
            Err(too_deep())
        } else if into.regions > DEEPEST_REGION {
            over(format!(
                "has regions nested deeper than the limit of {DEEPEST_REGION}"
            ))
        } else if into.ops > self.most_ops {
            over(format!(
                "grows by more than the limit of {MOST_ADDED_OPS} ops; use a loop"
            ))
        } else {
            Ok(())
        }
    }

    fn add_nested(
        &mut self,
        parent: Op,
        callers: usize,
        regions: usize,
        into: &mut Inlined,
    ) -> Result<()> {
        for op in parent.blocks().into_iter().flat_map(|block| block.ops()) {
            into.ops += 1;
            into.regions = into.regions.max(regions);
            for (_, attr) in op.attrs() {
                if let Some(&callee) = attr.as_symbol().and_then(|name| self.functions.get(name)) {
                    self.call(op, callee, callers, regions, into)?;
                }
            }
            self.add_nested(op, callers, regions + 1, into)?;
        }
        Ok(())
    }
}
