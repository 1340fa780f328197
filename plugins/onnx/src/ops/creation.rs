//! Constants, patterns and random numbers.

use super::activation::softmax_of;
use super::prelude::*;
use tenon_plugin::WeightBytes;

pub fn constant<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, model) = (n.b, n.model());

    if let Some(tensor) = n.attribute("value").and_then(|it| it.tensor.as_ref()) {
        model.constant(b, tensor)
    } else if let Some(sparse) = n
        .attribute("sparse_value")
        .and_then(|it| it.sparse_tensor.as_ref())
    {
        model.sparse_constant(b, sparse)
    } else if let Some(real) = n.real("value_float") {
        Ok(b.scalar(F32, real))
    } else if let Some(int) = n.int("value_int") {
        Ok(b.dim(int).to_tensor())
    } else if let Some(reals) = n.reals("value_floats") {
        reals_of(n, reals)
    } else if let Some(ints) = n.ints("value_ints") {
        ints_of(n, ints, &[ints.len() as i64])
    } else {
        invalid!("it has no value")
    }
}

/// The floats of an attribute, as a tensor of rank 1.
pub fn reals_of<'g>(n: &Node<'g>, reals: &[f32]) -> Result<Tensor<'g>> {
    let bytes = reals.iter().flat_map(|it| it.to_le_bytes());
    listed(n, F32, &[reals.len() as i64], bytes.collect())
}

/// The integers of an attribute, which must fill `shape`.
pub fn ints_of<'g>(n: &Node<'g>, ints: &[i64], shape: &[i64]) -> Result<Tensor<'g>> {
    listed(
        n,
        I64,
        shape,
        ints.iter().flat_map(|it| it.to_le_bytes()).collect(),
    )
}

fn listed<'g>(
    n: &Node<'g>,
    element: ElementType,
    shape: &[i64],
    bytes: Vec<u8>,
) -> Result<Tensor<'g>> {
    n.b.spend(bytes.len());
    n.model()
        .constant_of(n.b, "", element, shape, WeightBytes::Owned(bytes))
}

pub fn constant_of_shape<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let shape: Vec<_> = sizes_in(n.input(0)?)?
        .into_iter()
        .map(Dim::as_size)
        .collect();
    let value = match n.attribute("value").and_then(|it| it.tensor.as_ref()) {
        Some(tensor) => n.model().constant(n.b, tensor)?.reshape(&[]),
        None => n.b.scalar(F32, 0.0),
    };
    Ok(value.broadcast_to(&shape))
}

pub fn range<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [start, limit, step] = [n.scalar(0)?, n.scalar(1)?, n.scalar(2)?];
    n.b.require(step.ne(0), "the step of a range is zero", &[]);
    if start.element().is_float() {
        let [first, limit, step] = [start, limit, step].map(Tensor::widened);
        let count = ((limit - first) / step).ceil().to_dim().max(0);
        return Ok((n.b.iota(count).to(step.element()) * step + first).to(start.element()));
    }
    let [first, limit, step] = [start, limit, step].map(Tensor::to_dim);
    let positions = n.b.iota((limit - first).ceil_div(step).max(0));
    let numbers = if step.is(1) {
        positions
    } else {
        positions * step
    };
    Ok(if first.is(0) {
        numbers
    } else {
        numbers + first
    }
    .to(start.element()))
}

pub fn eye_like<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.ranked(0, 2..=2)?;
    let is_diagonal = (x.positions(1) - x.positions(0)).eq(n.int("k").unwrap_or(0));
    Ok(is_diagonal.to(n.element("dtype")?.unwrap_or(x.element())))
}

pub fn triangle<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.ranked(0, 2..)?;
    let diagonal = x.positions(x.rank() - 1) - x.positions(x.rank() - 2);
    let k = n.optional_scalar(1).map_or(diagonal.like(0), |k| k.to(I64));
    let is_kept = if n.flag_or_true("upper") {
        diagonal.ge(k)
    } else {
        diagonal.le(k)
    };
    Ok(is_kept.select(x, 0))
}

pub fn one_hot<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (indices, values) = (n.input(0)?.to(I64), n.input(2)?.reshape(&n.b.dims(&[2])));
    let (depth, rank) = (n.scalar(1)?.to_dim().as_size(), indices.rank() + 1);
    let axis = n.axis(-1, rank)?;
    let indices = indices
        .lt(0)
        .select(indices + depth, indices)
        .unsqueeze(axis);
    let is_on = indices.eq(n.b.iota(depth).along(axis, rank));
    Ok(is_on.select(values.at(0, 1), values.at(0, 0)))
}

/// Numbers in `[0, 1)`, or normal ones around 0.
fn draw<'g>(
    n: &Node<'g>,
    distribution: &str,
    element: ElementType,
    shape: &[Dim<'g>],
) -> Tensor<'g> {
    let (b, element) = (n.b, if element == F64 { F64 } else { F32 });
    (b.op("rng")
        .operands(&[b.scalar(element, 0.0), b.scalar(element, 1.0)])
        .sizes(shape))
    .attribute(
        "rng_distribution",
        format!("#stablehlo<rng_distribution {distribution}>"),
    )
    .each_time()
    .result(element, shape)
}

/// The type and the shape of a random result, from the attributes or from the input.
fn random_type<'g>(n: &Node<'g>) -> Result<(ElementType, Vec<Dim<'g>>)> {
    let (element, shape) = match n.optional(0) {
        Some(like) => (like.element(), like.shape()),
        None => (F32, n.required_sizes("shape", 0)?),
    };
    Ok((n.element("dtype")?.unwrap_or(element), shape))
}

pub fn random_normal<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (element, shape) = random_type(n)?;
    let numbers = draw(n, "NORMAL", element, &shape);
    Ok((numbers * n.real_or("scale", 1.0) + n.real_or("mean", 0.0)).to(element))
}

pub fn random_uniform<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let ((element, shape), low) = (random_type(n)?, n.real_or("low", 0.0));
    let numbers = draw(n, "UNIFORM", element, &shape);
    Ok((numbers * (n.real_or("high", 1.0) - low) + low).to(element))
}

pub fn bernoulli<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (chance, (element, shape)) = (n.input(0)?.widened(), random_type(n)?);
    Ok(draw(n, "UNIFORM", chance.element(), &shape)
        .lt(chance)
        .to(element))
}

/// Each sample is the number of classes whose running probability a uniform number has passed.
pub fn multinomial<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let logits = n.ranked(0, 2..=2)?.widened();
    let running = softmax_of(logits, &[1])
        .running(Combiner::Add, 1, false)
        .unsqueeze(1);
    let shape = [
        logits.size(0),
        n.b.dim(n.count("sample_size", Some(1))?),
        n.b.dim(1),
    ];
    let total = running.reduce_keeping(Combiner::Max, &[2]);
    let is_passed = running.le(draw(n, "UNIFORM", logits.element(), &shape) * total);
    let classes = (is_passed & running.lt(total))
        .to(I32)
        .reduce(Combiner::Add, &[2]);
    Ok(classes.to(n.element("dtype")?.unwrap_or(I32)))
}

pub fn dropout<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let x = n.input(0)?;
    // Before opset 10 the mask has the type of the data.
    let mask = |is_kept: Tensor<'g>| {
        if n.opset < 10 {
            is_kept.to(x.element())
        } else {
            is_kept
        }
    };
    let Some(is_training) = n.optional_scalar(2).filter(|flag| !flag.is_all(0.0)) else {
        return Ok(vec![x, mask(n.b.scalar(I1, 1.0).broadcast_to(&x.shape()))]);
    };
    let wide = x.widened();
    let ratio = n
        .optional_scalar(1)
        .map_or(wide.like(0.5), |ratio| ratio.to(wide.element()));
    let ratio = is_training.select(ratio, 0);
    let is_kept = draw(n, "UNIFORM", wide.element(), &x.shape()).ge(ratio);
    Ok(vec![
        is_kept.select(wide / (1.0 - ratio), 0).to(x.element()),
        mask(is_kept),
    ])
}
