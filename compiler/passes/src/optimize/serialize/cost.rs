//! Whether a loop is faster as one kernel. Work is in the units of [`scalar_cost`], for one member
//! of the batch.

use super::Refusal;
use crate::dispatch::body_cost;
use crate::optimize::MAX_VIEWS;
use tenon_ir::{Batch, Generic, Loop, SerialLoop, Slice, Target, dynamic_sizes, scalar_cost};
use tenon_mlir::{Block, Map, Op, Value};

/// More code would take long to compile, and spill.
const MAX_WORK: i64 = 4096;
/// The same for a batch, whose code is built for up to three widths.
const MAX_BATCH_WORK: i64 = 2048;
/// The launches that a step on the host costs at the least: a kernel, and the test of the
/// condition. A branch costs as many.
const MIN_LAUNCHES: i64 = 2;
/// From this many neighbours on, the host's kernels move a member's elements as vectors.
const MIN_VECTOR_RUN: i64 = 8;

/// Refuses a draft that a kernel cannot hold in registers, or in which a step costs more than the
/// launches that it saves. `buffers` has the tensors that are in memory.
pub fn check(
    draft: Op,
    batch: &Batch,
    buffers: &Map<Value, usize>,
    target: &Target,
) -> Result<(), Refusal> {
    let mut counter = Counter {
        draft,
        batch,
        buffers,
        target,
        all_work: 0,
    };
    counter.check_loop(draft)?;
    let limit = if batch.extents.is_empty() {
        MAX_WORK
    } else {
        MAX_BATCH_WORK
    };
    if counter.all_work > limit {
        return Err("it is too much code for one kernel");
    }
    Ok(())
}

pub fn reduces(op: Op) -> bool {
    Generic::read(op).is_some_and(|generic| generic.reduces())
}

struct Counter<'a> {
    draft: Op,
    batch: &'a Batch,
    buffers: &'a Map<Value, usize>,
    target: &'a Target,
    /// That of one step of each loop.
    all_work: i64,
}

/// One step of a loop, without the steps of those inside it.
#[derive(Default)]
struct Step {
    work: i64,
    /// The part of it that the host's kernels would not do.
    excess: i64,
    /// The elements that would be loaded or stored one lane at a time, but not by the host's
    /// kernels.
    strided: i64,
    /// What the host would take instead.
    launches: i64,
}

impl Counter<'_> {
    fn check_loop(&mut self, op: Op) -> Result<(), Refusal> {
        let mut step = Step {
            launches: MIN_LAUNCHES,
            ..Step::default()
        };
        let state = self.in_registers(&op.body(0).args())?;
        // A kernel tests a mask itself.
        if Batch::mask(op).is_none() {
            self.block(op.body(0), &mut step)?;
        }
        self.block(op.body(1), &mut step)?;
        self.all_work = self.all_work.saturating_add(step.work);

        let launching = step.launches * self.target.launch_work;
        let is_faster = if self.batch.extents.is_empty() {
            step.work <= launching
        } else {
            // Both ways compute in vectors. For each vector of members the host also loads and
            // stores the state.
            let lanes = self.target.lanes(size_of::<f32>());
            let vectors = (Batch::members(&self.batch.extents) / lanes).max(1);
            let lost = step
                .strided
                .saturating_mul(lanes)
                .saturating_add(step.excess);
            lost <= 2 * state + step.work / 4 + launching / vectors
        };
        if is_faster {
            Ok(())
        } else {
            Err("a step is more work than starting its kernels")
        }
    }

    fn block(&mut self, block: Block, step: &mut Step) -> Result<(), Refusal> {
        for op in block.inner_ops() {
            self.in_registers(&op.results())?;
            match op.name() {
                "scf.while" => {
                    self.check_loop(op)?;
                    step.launches += MIN_LAUNCHES;
                }
                "scf.if" => {
                    for arm in op.blocks() {
                        self.block(arm, step)?;
                    }
                    step.launches += MIN_LAUNCHES;
                }
                _ => {
                    let work = self.work(op).ok_or("a kernel cannot hold one of its ops")?;
                    step.work = step.work.saturating_add(work);
                    step.excess = step.excess.saturating_add(self.excess(op, work));
                    step.strided = step.strided.saturating_add(self.strided_elements(op));
                    step.launches += launches(op);
                }
            }
        }
        Ok(())
    }

    /// How many registers the tensors among `values` take.
    fn in_registers(&self, values: &[Value]) -> Result<i64, Refusal> {
        let tensors = values
            .iter()
            .filter(|value| value.ty().is_tensor() && !self.is_in_memory(**value));
        let count = |&tensor: &Value| {
            let count = self.batch.own_elements(tensor);
            count
                .filter(|&count| count <= SerialLoop::SMALL)
                .ok_or("a step makes a large tensor")
        };
        tensors.map(count).sum()
    }

    fn is_in_memory(&self, tensor: Value) -> bool {
        self.buffers.contains_key(&tensor)
            || !self.draft.encloses(tensor)
            || self.is_view_of_input(tensor)
    }

    /// Whether a tensor is a large part of one from outside the loop, such as a row. Nothing overwrites
    /// that, so its elements can be loaded where they are needed.
    fn is_view_of_input(&self, tensor: Value) -> bool {
        let source = |view: &Value| {
            let op = view
                .producer()
                .filter(|_| view.ty().static_shape().is_some())?;
            let is_large = self.batch.own_elements(*view) > Some(SerialLoop::SMALL);
            (is_large && (op.is("tensor.extract_slice") || op.is("tenon.reshape")))
                .then(|| op.operand(0))
        };
        std::iter::successors(Some(tensor), source)
            .take(MAX_VIEWS)
            .any(|it| !self.draft.encloses(it))
    }

    /// The operations that an op becomes, if a kernel can hold it.
    fn work(&self, op: Op) -> Option<i64> {
        let slicing_cost = |whole| {
            if dynamic_sizes(&Slice::read(op).offsets).is_empty() {
                0
            } else {
                self.indexing_cost(whole)
            }
        };
        Some(match op.name() {
            "linalg.generic" => self.generic_work(op)?,
            "tensor.extract_slice" if self.is_view_of_input(op.result(0)) => 0,
            "tensor.extract_slice" => {
                self.batch.own_elements(op.result(0))? * slicing_cost(op.operand(0))
            }
            "tensor.insert_slice" => self
                .updated_elements(op)?
                .checked_mul(1 + slicing_cost(op.result(0)))?,
            "tenon.scatter" => {
                let each = self.indexing_cost(op.result(0)) * (1 + body_cost(op));
                self.updated_elements(op)?.checked_mul(each)?
            }
            "tensor.extract" => 1,
            "tenon.reshape"
            | "tensor.concat"
            | "tensor.from_elements"
            | "tensor.pad"
            | "tensor.empty" => 0,
            name if matches!(op.dialect(), "arith" | "math" | "complex") => scalar_cost(name),
            _ => return None,
        })
    }

    /// The part of an op's `work` that a kernel of its own would save: a product takes half as long
    /// in register tiles, and a tensor in memory needs no choices to be indexed.
    fn excess(&self, op: Op, work: i64) -> i64 {
        let indexed = op
            .is("tensor.extract_slice")
            .then(|| op.operand(0))
            .or(SerialLoop::destination(op).map(|_| op.result(0)));
        match indexed {
            Some(tensor) if !self.is_in_memory(tensor) => work,
            _ if reduces(op) => work / 2,
            _ => 0,
        }
    }

    fn generic_work(&self, op: Op) -> Option<i64> {
        let generic = Generic::read(op)?;
        let reads = op.find_all("tensor.extract").into_iter();
        let gathers: i64 = reads.map(|read| self.indexing_cost(read.operand(0))).sum();
        let choices: i64 = match self.batch.extents.is_empty() {
            true => op.nested().into_iter().map(choice_in_scalars).sum(),
            false => 0,
        };
        let per_step = (body_cost(op) + choices + gathers).max(generic.reduces().into());
        let per_result = per_step.checked_mul(self.batch.own_elements(op.result(0))?)?;
        let extents = generic.extents();
        let mut reduced = generic.loops_of(Loop::Reduction).into_iter();
        reduced.try_fold(per_result, |work, at| work.checked_mul(extents[at]?))
    }

    /// To read or write a tensor in registers at a place that is data takes a choice for each of
    /// its elements.
    fn indexing_cost(&self, tensor: Value) -> i64 {
        if self.is_in_memory(tensor) {
            1
        } else {
            self.batch.own_elements(tensor).unwrap_or(1)
        }
    }

    /// The elements that an update brings for one member.
    fn updated_elements(&self, op: Op) -> Option<i64> {
        let source = op.operand(if op.is("tenon.scatter") { 2 } else { 0 });
        // A scatter's updates have one dimension more, in front.
        let sizes = source.ty().shape().into_iter().rev();
        let axes = self.batch.axes(op.result(0)).into_iter().rev();
        let mut own = (sizes.zip(axes.chain([None]))).filter(|(_, axis)| axis.is_none());
        own.try_fold(1i64, |count, (size, _)| count.checked_mul(size?))
    }

    /// The elements that a slice or an update of memory moves for one member, if the members lie
    /// far apart there.
    fn strided_elements(&self, op: Op) -> i64 {
        let (whole, elements) = match SerialLoop::destination(op) {
            Some(_) => (op.result(0), self.updated_elements(op)),
            None if op.is("tensor.extract_slice") => {
                (op.operand(0), self.batch.own_elements(op.result(0)))
            }
            None => return 0,
        };
        let along_lanes = self.batch.extents.len().checked_sub(1);
        let axes = self.batch.axes(op.result(0));
        let Some(dim) = axes
            .iter()
            .position(|&axis| axis.is_some() && axis == along_lanes)
        else {
            return 0;
        };
        let sizes = op.result(0).ty().shape().into_iter().skip(dim + 1);
        let run = sizes
            .map(|size| size.unwrap_or(MIN_VECTOR_RUN))
            .fold(1, i64::saturating_mul);
        if self.is_in_memory(whole) && run >= MIN_VECTOR_RUN {
            elements.unwrap_or(0)
        } else {
            0
        }
    }
}

/// What comparing and choosing floats costs in scalars beyond its [`scalar_cost`]. A comparison goes
/// through the flags, and a maximum must mind NaNs and the sign of zero.
fn choice_in_scalars(op: Op) -> i64 {
    match op.name() {
        "arith.maximumf" | "arith.minimumf" => 4,
        "arith.cmpf" => 1,
        "arith.select" => op.result(0).ty().is_float().into(),
        _ => 0,
    }
}

/// How many kernels fusion would most likely end at `op`, or what the host would spend on it.
fn launches(op: Op) -> i64 {
    // Several results are those of a factorisation, which the host hands to a routine.
    if op.result_count() > 1 {
        return MIN_LAUNCHES;
    }
    i64::from(reduces(op) || op.is("tensor.concat") || SerialLoop::destination(op).is_some())
}
