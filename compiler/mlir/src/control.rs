//! Structured control flow and functions, with closures for bodies.

use crate::{Builder, Op, Type, Value, types_of};

impl Builder {
    /// `scf.for`. `body` gets the counter and the carried values, and gives the next ones.
    pub fn for_loop(
        &self,
        [start, end, step]: [Value; 3],
        carried: &[Value],
        body: impl FnOnce(Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let types = types_of(carried);
        let region = self.region(&[&[start.ty()], &types[..]].concat(), |args| {
            self.effect("scf.yield", &body(args[0], &args[1..]));
        });
        let op = self
            .op("scf.for")
            .operands(&[start, end, step])
            .operands(carried);
        op.results(&types).region(region).build().results()
    }

    /// `scf.while`. Both closures get the carried values.
    pub fn while_loop(
        &self,
        carried: &[Value],
        condition: impl FnOnce(&[Value]) -> Value,
        body: impl FnOnce(&[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let types = types_of(carried);
        let before = self.region(&types, |args| {
            self.effect("scf.condition", &[&[condition(args)], args].concat());
        });
        let after = self.region(&types, |args| {
            self.effect("scf.yield", &body(args));
        });
        self.op("scf.while")
            .operands(carried)
            .results(&types)
            .region(before)
            .region(after)
            .build()
            .results()
    }

    /// `scf.if`. Both closures give values of the same types.
    pub fn if_else(
        &self,
        condition: Value,
        then: impl FnOnce() -> Vec<Value>,
        otherwise: impl FnOnce() -> Vec<Value>,
    ) -> Vec<Value> {
        let mut types = Vec::new();
        let then = self.region(&[], |_| {
            types = types_of(&self.effect("scf.yield", &then()).operands())
        });
        let otherwise = self.region(&[], |_| {
            self.effect("scf.yield", &otherwise());
        });
        self.op("scf.if")
            .operands(&[condition])
            .results(&types)
            .region(then)
            .region(otherwise)
            .build()
            .results()
    }

    /// `scf.if` with no results and no other branch.
    pub fn if_then(&self, condition: Value, then: impl FnOnce()) {
        let then = self.region(&[], |_| {
            then();
            self.effect("scf.yield", &[]);
        });
        self.op("scf.if")
            .operands(&[condition])
            .region(then)
            .region(crate::Region::detached())
            .build();
    }

    /// A public `func.func`. `body` gets its arguments and gives its results.
    pub fn func(&self, name: &str, args: &[Type], body: impl FnOnce(&[Value]) -> Vec<Value>) -> Op {
        let mut results = Vec::new();
        let region = self.region(args, |args| {
            results = types_of(&self.effect("func.return", &body(args)).operands())
        });
        let op = self
            .op("func.func")
            .attr("sym_name", self.string_attr(name));
        op.attr("function_type", self.function(args, &results).attr())
            .region(region)
            .build()
    }
}
