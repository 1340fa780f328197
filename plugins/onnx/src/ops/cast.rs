//! Conversions between element types.

use super::prelude::*;

pub fn cast<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    convert(n, n.input(0)?, target(n)?)
}

pub fn cast_like<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    convert(n, n.input(0)?, n.input(1)?.element())
}

pub fn bitcast<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, to) = (n.input(0)?, target(n)?);
    // A boolean is a byte here.
    let as_bits = |element| if element == I1 { U8 } else { element };
    let (x, bits) = (x.to(as_bits(x.element())), as_bits(to));
    let [from_name, to_name] = [x.element(), to].map(ElementType::name);
    ensure!(
        x.element().bits() == bits.bits(),
        "{from_name} and {to_name} differ in width"
    );
    Ok(x.bitcast(bits).to(to))
}

fn target(n: &Node) -> Result<ElementType> {
    match n.element("to")? {
        Some(element) => Ok(element),
        None => invalid!("it needs the attribute 'to'"),
    }
}

/// Converts as the node's attributes `saturate` and `round_mode` say.
pub fn convert<'g>(n: &Node<'g>, x: Tensor<'g>, to: ElementType) -> Result<Tensor<'g>> {
    let saturates = n.flag_or_true("saturate");
    Ok(match to.tiny_float_limit() {
        _ if x.element() == to => x,
        Some(limit) if saturates || to.bits() < 8 => {
            let wide = x.to(if x.element() == F64 { F64 } else { F32 });
            wide.clamp(-limit, limit).to(to)
        }
        _ if to == F8E8M0FNU => {
            let rounding = n.choice("round_mode", &["up", "down", "nearest"])?;
            power_of_two(x.to(F32).abs(), rounding, saturates)
        }
        // ONNX leaves a float beyond the range open. Its reference gives zero for these types, and
        // other engines keep the low bits for wider ones.
        _ if x.element().is_float() && to.is_integer() && to.bits() < 8 => {
            let whole = x.to(I32);
            whole.to(to).to(I32).eq(whole).select(whole, 0).to(to)
        }
        _ if x.element().is_float() && to.is_integer() && to.bits() < 32 => x.to(I32).to(to),
        _ => x.to(to),
    })
}

/// The float that is nothing but an exponent, in 2^-127 to 2^127.
fn power_of_two<'g>(x: Tensor<'g>, rounding: &str, saturates: bool) -> Tensor<'g> {
    const MANTISSA_BITS: i64 = 23;
    const HALF: i64 = 1 << (MANTISSA_BITS - 1);
    // The least value is a subnormal `f32`, whose bits are `HALF`.
    const GREATEST: i64 = 254 << MANTISSA_BITS;
    const NAN: i64 = 255;
    let bits = x.bitcast(I32);
    let rounded = match rounding {
        "up" => bits
            .le(HALF)
            .select(bits, bits.min(GREATEST) + (2 * HALF - 1)),
        "nearest" => bits
            .lt(HALF + HALF / 2)
            .select(bits, bits.min(GREATEST) + HALF),
        _ => bits.min(GREATEST),
    };
    let is_nan = match saturates {
        true => x.is_nan(),
        false => bits.lt(HALF) | bits.gt(GREATEST),
    };
    (is_nan.select(bits.like(NAN), rounded >> MANTISSA_BITS))
        .to(U8)
        .bitcast(F8E8M0FNU)
}
