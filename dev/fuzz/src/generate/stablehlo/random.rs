//! The rule for `stablehlo.rng`. No reference knows its numbers, but two draws must differ.

use crate::element::Element;
use crate::generate::Generator;
use crate::reference::{Array, Value};
use crate::tensor::Tensor;

/// The chance that two draws of this many floats are equal is far below that of a fault in the
/// hardware.
const DRAW: &str = "tensor<16xf32>";

/// `x` if two draws differ, and otherwise another value. They are made by two calls of one
/// function, or on two trips of one loop.
pub fn draw_twice(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    // The rule has few forms, so it is rarer than its weight in the table can say.
    let is_loop = g.one_in(4).then(|| g.rng.bool())?;
    let differ = g.tensor(&[], Element::Bool);
    let distribution = g.pick(&["UNIFORM", "NORMAL"]);
    let symbol = format!("@draw_{}", distribution.to_lowercase());
    let function = format!(
        "func.func private {symbol}() -> {DRAW} {{
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %shape = stablehlo.constant dense<16> : tensor<1xi64>
  %numbers = stablehlo.rng %zero, %one, %shape, distribution = {distribution}
    : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> {DRAW}
  return %numbers : {DRAW}
}}"
    );
    let (draw, v) = (format!("func.call {symbol}() : () -> {DRAW}"), &differ);
    g.functions.insert(symbol, function);
    let draws = if is_loop {
        format!(
            "{v}_zeros = stablehlo.constant dense<0.0> : {DRAW}
{v}_start = stablehlo.constant dense<0> : tensor<i32>
{v}_trips, {v}_first, {v}_second =
  stablehlo.while({v}_trip = {v}_start, {v}_older = {v}_zeros, {v}_newer = {v}_zeros)
  : tensor<i32>, {DRAW}, {DRAW}
cond {{
  {v}_end = stablehlo.constant dense<{}> : tensor<i32>
  {v}_more = stablehlo.compare LT, {v}_trip, {v}_end : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.return {v}_more : tensor<i1>
}} do {{
  {v}_step = stablehlo.constant dense<1> : tensor<i32>
  {v}_next = stablehlo.add {v}_trip, {v}_step : tensor<i32>
  {v}_drawn = {draw}
  stablehlo.return {v}_next, {v}_newer, {v}_drawn : tensor<i32>, {DRAW}, {DRAW}
}}",
            g.pick(&[2, 3, 20])
        )
    } else {
        format!("{v}_first = {draw}\n{v}_second = {draw}")
    };
    let text = format!(
        "{draws}
{v}_each = stablehlo.compare NE, {v}_first, {v}_second : ({DRAW}, {DRAW}) -> tensor<16xi1>
{v}_none = stablehlo.constant dense<false> : tensor<i1>
{v} = stablehlo.reduce({v}_each init: {v}_none) applies stablehlo.or across dimensions = [0]
  : (tensor<16xi1>, tensor<i1>) -> tensor<i1>"
    );
    let differ = g.define(differ, &[], text, |_, _| {
        Array::filled(&[], Element::Bool, Value::Integer(1))
    });
    let other = g.operand(&x.shape, x.element);
    Some(g.select(&differ, x, &other))
}
