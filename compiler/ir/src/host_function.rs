//! What a frontend says of a custom call, for the case that no plugin claims it.

use crate::{External, Tensors};
use tenon_mlir::{Attr, Builder, Op, Value};

/// How a `tenon.custom_call` calls the embedder's function of its target's name. A call without
/// this is refused, unless a plugin claims it.
#[derive(Clone, Debug, Default)]
pub struct HostFunction {
    /// The bytes that the function is given with each call.
    pub config: Vec<u8>,
    /// Whether it must run each time that the program reaches it, and in the program's order.
    pub has_side_effect: bool,
    /// The tensors whose integers are unsigned, counted through the arguments and then the results.
    pub unsigned: Vec<i64>,
    /// Either none, or for each result the operand that is a vector of its sizes. Those are no
    /// arguments of the function.
    pub shape_operands: Vec<i64>,
}

impl HostFunction {
    /// The attribute of the call that holds it.
    pub const ATTR: &str = "tenon.host_function";
    /// The attribute of a call that says why it cannot be a host function's.
    pub const REFUSAL: &str = "tenon.no_host_function";

    /// What [`Self::mark`] has stored.
    pub fn read(call: Op) -> Option<Self> {
        let entries = call.attr(Self::ATTR)?;
        let ints = |name| entries.get(name)?.as_ints();
        Some(Self {
            config: ints("config")?.into_iter().map(|byte| byte as u8).collect(),
            has_side_effect: entries.get("has_side_effect").and_then(Attr::as_bool)?,
            unsigned: ints("unsigned")?,
            shape_operands: ints("shape_operands")?,
        })
    }

    /// Stores it on a `tenon.custom_call`.
    pub fn mark(&self, call: Op) {
        let ctx = call.ctx();
        let entries = [
            ("config", ctx.i64s_attr(&self.parameters())),
            ("has_side_effect", ctx.bool_attr(self.has_side_effect)),
            ("unsigned", ctx.i64s_attr(&self.unsigned)),
            ("shape_operands", ctx.i64s_attr(&self.shape_operands)),
        ];
        call.set_attr(Self::ATTR, ctx.dictionary_attr(&entries));
    }

    /// Builds what stands for `call`, by the routine's `name`. It gives nothing unless the call is
    /// on ranked tensors, and all sizes of its results are known.
    pub fn build(&self, b: &Builder, call: Op, name: &str) -> Option<Vec<Value>> {
        let operands = call.operands();
        let is_argument = |&(position, _): &(i64, Value)| !self.shape_operands.contains(&position);
        let arguments = (0..).zip(operands.iter().copied()).filter(is_argument);
        let arguments: Vec<_> = arguments.map(|(_, operand)| operand).collect();
        if !arguments
            .iter()
            .chain(&call.results())
            .all(|value| value.ty().is_tensor())
        {
            return None;
        }

        let mut sizes = Vec::new();
        for (position, ty) in call.result_types().into_iter().enumerate() {
            for dim in (0..ty.rank()).filter(|&dim| ty.shape()[dim].is_none()) {
                let shape = *operands.get(*self.shape_operands.get(position)? as usize)?;
                let element = shape.ty().element();
                let is_shape = shape.ty().shape() == [Some(ty.rank() as i64)]
                    && (element.is_integer() || element.is_index());
                let size = is_shape.then(|| b.extract(shape, &[b.idx(dim as i64).value]))?;
                sizes.push(size.to(b.index()).value);
            }
        }
        let op = if self.has_side_effect {
            External::WITH_EFFECT
        } else {
            "tenon.external"
        };
        let built = b
            .op(op)
            .operands(&arguments)
            .operands(&sizes)
            .results(&call.result_types())
            .attr("name", b.string_attr(name))
            .attr("parameters", b.i64s_attr(&self.parameters()))
            .attr("unsigned", b.i64s_attr(&self.unsigned));
        Some(built.build().results())
    }

    fn parameters(&self) -> Vec<i64> {
        self.config.iter().copied().map(i64::from).collect()
    }
}
