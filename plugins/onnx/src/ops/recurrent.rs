//! `RNN`, `GRU` and `LSTM`: one loop over time, with a cell for each.
//!
//! The products with the input do not depend on the state, so they are one product before the loop.

use super::activation;
use super::prelude::*;
use super::quantized::{self, Quantization};
use crate::build::Step;

pub struct Cell {
    gates: i64,
    /// How many tensors the state has. The first is also the output.
    states: usize,
    /// The default functions of one direction.
    activations: &'static [&'static str],
    /// The next state, from the product with the input and from the state.
    step: for<'g> fn(&Layer<'_, 'g>, Tensor<'g>, &[Tensor<'g>]) -> Result<Vec<Tensor<'g>>>,
}

pub const RNN: Cell = Cell {
    gates: 1,
    states: 1,
    activations: &["Tanh"],
    step: rnn,
};
pub const GRU: Cell = Cell {
    gates: 3,
    states: 1,
    activations: &["Sigmoid", "Tanh"],
    step: gru,
};
pub const LSTM: Cell = Cell {
    gates: 4,
    states: 2,
    activations: &["Sigmoid", "Tanh", "Tanh"],
    step: lstm,
};

/// One direction of a node.
struct Layer<'a, 'g> {
    node: &'a Node<'g>,
    /// The matrix and the bias that the state meets.
    matrix: Matrix<'g>,
    bias: Tensor<'g>,
    peepholes: Option<Tensor<'g>>,
    activations: &'a [Activation],
}

/// The weights of one direction.
#[derive(Clone, Copy)]
struct Matrix<'g> {
    /// A row for each result.
    rows: Tensor<'g>,
    /// For all rows or for each, if they are integers.
    quantization: Option<Quantization<'g>>,
}

impl<'g> Matrix<'g> {
    /// A matrix of integers meets `x` quantized too, by its own range.
    fn apply(self, x: Tensor<'g>) -> Result<Tensor<'g>> {
        let Some(Quantization { scale, zero_point }) = self.quantization else {
            return Ok(x.times_transposed(self.rows));
        };
        let [bytes, own_scale, own_zero] = quantized::dynamic(x);
        let sums = quantized::product(
            [bytes, self.rows.move_axis(0, 1)],
            [Some(own_zero), zero_point],
        )?;
        Ok(sums.to(F32) * (own_scale * scale))
    }
}

/// A function of an element and of its parameters alpha and beta.
type Function = fn(Tensor, f64, f64) -> Tensor;
/// A function with the values of its parameters.
type Activation = (Function, [f64; 2]);

impl<'g> Layer<'_, 'g> {
    /// Applies the activation with this number to a gate, after clipping that.
    fn gate(&self, number: usize, x: Tensor<'g>) -> Tensor<'g> {
        self.activate(
            number,
            self.node
                .real("clip")
                .map_or(x, |limit| x.clamp(-limit, limit)),
        )
    }

    fn activate(&self, number: usize, x: Tensor<'g>) -> Tensor<'g> {
        let (function, [alpha, beta]) = self.activations[number];
        function(x, alpha, beta)
    }
}

fn rnn<'g>(layer: &Layer<'_, 'g>, x: Tensor<'g>, state: &[Tensor<'g>]) -> Result<Vec<Tensor<'g>>> {
    Ok(vec![
        layer.gate(0, x + layer.matrix.apply(state[0])? + layer.bias),
    ])
}

fn gru<'g>(layer: &Layer<'_, 'g>, x: Tensor<'g>, state: &[Tensor<'g>]) -> Result<Vec<Tensor<'g>>> {
    let (hidden, inputs) = (state[0], x.chunks::<3>(1));
    let (matrices, biases) = (layer.matrix.rows.chunks::<3>(0), layer.bias.chunks::<3>(0));
    let linear = |gate: usize, x: Tensor<'g>| x.times_transposed(matrices[gate]) + biases[gate];
    let [update, reset] = [0, 1].map(|gate| layer.gate(0, inputs[gate] + linear(gate, hidden)));
    let recalled = match layer.node.flag("linear_before_reset") {
        true => reset * linear(2, hidden),
        false => linear(2, reset * hidden),
    };
    Ok(vec![
        (1.0 - update) * layer.gate(1, inputs[2] + recalled) + update * hidden,
    ])
}

fn lstm<'g>(layer: &Layer<'_, 'g>, x: Tensor<'g>, state: &[Tensor<'g>]) -> Result<Vec<Tensor<'g>>> {
    // In the order input, output, forget and cell.
    let gates = (x + layer.matrix.apply(state[0])? + layer.bias).chunks::<4>(1);
    let peepholes = layer.peepholes.map(|all| all.chunks::<3>(0));
    let gate = |at: usize, cell: Tensor<'g>| {
        layer.gate(
            0,
            peepholes.map_or(gates[at], |peepholes| gates[at] + peepholes[at] * cell),
        )
    };
    let input = gate(0, state[1]);
    let forget = if layer.node.flag("input_forget") {
        1.0 - input
    } else {
        gate(2, state[1])
    };
    let cell = forget * state[1] + input * layer.gate(1, gates[3]);
    Ok(vec![gate(1, cell) * layer.activate(2, cell), cell])
}

pub fn run<'g>(n: &Node<'g>, cell: Cell) -> Result<Vec<Tensor<'g>>> {
    run_with(n, cell, [n.ranked(1, 3..=3)?, n.ranked(2, 3..=3)?], false)
}

/// ONNX Runtime's `DynamicQuantizeLSTM`, whose matrices are transposed.
pub fn quantized_lstm<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let matrices = [n.ranked(1, 3..=3)?, n.ranked(2, 3..=3)?];
    run_with(n, LSTM, matrices.map(|it| it.move_axis(1, 2)), true)
}

fn run_with<'g>(
    n: &Node<'g>,
    cell: Cell,
    [weights, recurrence]: [Tensor<'g>; 2],
    is_quantized: bool,
) -> Result<Vec<Tensor<'g>>> {
    let (b, input) = (n.b, n.ranked(0, 3..=3)?);
    let batch_first = n.flag("layout");
    let swapped = |x: Tensor<'g>| if batch_first { x.move_axis(1, 0) } else { x };
    let x = swapped(input.widened());
    let (steps, batch, width) = (x.size(0), x.size(1), recurrence.size(2));
    let directions: &[bool] =
        match n.choice("direction", &["forward", "reverse", "bidirectional"])? {
            "forward" => &[false],
            "reverse" => &[true],
            _ => &[false, true],
        };
    weights.size(0).agree_or(
        directions.len() as i64,
        "the weights are for {0} directions, and not {1}",
    );
    recurrence.size(1).agree(width * cell.gates);
    let activations = activations(n, &cell, directions.len())?;
    let lengths = n
        .optional_ranked(4, 1..=1)?
        .map(|lengths| lengths.to(I64).unsqueeze(1));
    lengths.inspect(|lengths| lengths.require_within(b.dim(0), steps + 1));

    let mut results = vec![Vec::new(); 1 + cell.states];
    for (number, &is_reversed) in directions.iter().enumerate() {
        let own = |all: Tensor<'g>| all.at(0, number as i64).widened();
        let matrix = |all: Tensor<'g>, scale: usize| {
            let quantization = match is_quantized {
                true => Some(Quantization {
                    scale: own(n.ranked(scale, 1..=2)?),
                    zero_point: Some(own(n.ranked(scale + 1, 1..=2)?)),
                }),
                false => None,
            };
            Ok(Matrix {
                rows: own(all),
                quantization,
            })
        };
        let biases = n.optional_ranked(3, 2..=2)?.map(own);
        let [input_bias, bias] = biases
            .unwrap_or(b.zeros(x.element(), &[width * cell.gates * 2]))
            .chunks(0);
        let layer = Layer {
            node: n,
            matrix: matrix(recurrence, 10)?,
            bias,
            peepholes: n.optional_ranked(7, 2..=2)?.map(own),
            activations: &activations[number * cell.activations.len()..],
        };
        let projected = matrix(weights, 8)?.apply(x)? + input_bias;
        let mut initial = Vec::new();
        for position in 5..5 + cell.states {
            let given = n
                .optional_ranked(position, 3..=3)?
                .map(|all| own(swapped(all)));
            initial.push(given.unwrap_or(x.like(0)).broadcast_to(&[batch, width]));
        }
        let (last, outputs) = b.repeat(steps, b.scalar(I1, 1.0), &initial, |trip, state| {
            let time = if is_reversed { steps - 1 - trip } else { trip };
            let next = (cell.step)(&layer, projected.at(0, time), state)?;
            // Past its end, a sequence keeps its state and gives zeros.
            let is_running = lengths.map_or(b.scalar(I1, 1.0), |lengths| lengths.gt(time));
            let kept = next
                .iter()
                .zip(state)
                .map(|(&next, &old)| is_running.select(next, old));
            Ok(Step::counted(
                b,
                kept.collect(),
                vec![is_running.select(next[0], 0)],
            ))
        })?;
        results[0].push(if is_reversed {
            outputs[0].reverse(&[0])
        } else {
            outputs[0]
        });
        // An empty sequence ends in zeros and not in its initial state, as in ONNX Runtime.
        let has_steps = lengths.unwrap_or(steps.to_tensor()).gt(0);
        for (all, state) in results[1..].iter_mut().zip(last) {
            all.push(has_steps.select(state, 0));
        }
    }
    let outputs = Tensor::stack(&results[0], 1);
    let outputs = if batch_first {
        outputs.move_axis(2, 0)
    } else {
        outputs
    };
    let states = results[1..]
        .iter()
        .map(|all| swapped(Tensor::stack(all, 0)));
    Ok([outputs]
        .into_iter()
        .chain(states)
        .map(|it| it.to(input.element()))
        .collect())
}

/// The functions of all directions. Those that have parameters take them from two lists, in order.
fn activations(n: &Node, cell: &Cell, directions: usize) -> Result<Vec<Activation>> {
    let defaults = || {
        cell.activations
            .repeat(directions)
            .into_iter()
            .map(String::from)
            .collect()
    };
    let (names, count) = (
        n.texts("activations").unwrap_or_else(defaults),
        cell.activations.len() * directions,
    );
    ensure!(names.len() >= count, "it needs {count} activations");
    let mut given = ["activation_alpha", "activation_beta"]
        .map(|name| n.reals(name).unwrap_or_default().iter());
    let mut all = Vec::new();
    for name in names {
        let (function, defaults): (Function, &[f32]) = match &*name.to_lowercase() {
            "affine" => (|x, alpha, beta| x * alpha + beta, &[1.0, 0.0]),
            "elu" => (|x, alpha, _| activation::elu_of(x, alpha), &[1.0]),
            "hardsigmoid" => (|x, alpha, beta| (x * alpha + beta).clamp(0, 1), &[0.2, 0.5]),
            "leakyrelu" => (|x, alpha, _| activation::leaky(x, alpha), &[0.01]),
            "relu" => (|x, _, _| x.max(0), &[]),
            "scaledtanh" => (|x, alpha, beta| (x * beta).tanh() * alpha, &[1.0, 1.0]),
            "sigmoid" => (|x, _, _| x.sigmoid(), &[]),
            "softplus" => (|x, _, _| activation::softplus(x), &[]),
            "softsign" => (|x, _, _| activation::softsign(x), &[]),
            "tanh" => (|x, _, _| x.tanh(), &[]),
            "thresholdedrelu" => (|x, alpha, _| x.gt(alpha).select(x, 0), &[1.0]),
            _ => invalid!("there is no activation '{name}'"),
        };
        let mut parameters = [0.0; 2];
        for (at, default) in defaults.iter().enumerate() {
            parameters[at] = (*given[at].next().unwrap_or(default)).into();
        }
        all.push((function, parameters));
    }
    Ok(all)
}
