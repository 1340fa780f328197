//! A plain view of the `quant` dialect's uniform types.

use crate::Type;

/// An element type whose stored integer `i` stands for `(i - zero_point) * scale`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantized {
    /// An unsigned or signless integer type.
    pub storage: Type,
    pub min: i64,
    pub max: i64,
    pub expressed: Type,
    /// The dimension along which the parameters vary. Without one there is one scale and one zero
    /// point.
    pub axis: Option<usize>,
    pub scales: Vec<f64>,
    pub zero_points: Vec<i64>,
}

impl Type {
    /// Whether this is a uniform quantized element type, per tensor or per axis.
    pub fn is_quantized(self) -> bool {
        mlir!(mlirTypeIsAUniformQuantizedType(self.0))
            || mlir!(mlirTypeIsAUniformQuantizedPerAxisType(self.0))
    }

    /// The parts of a uniform quantized element type.
    pub fn as_quantized(self) -> Option<Quantized> {
        let (axis, scales, zero_points) = if mlir!(mlirTypeIsAUniformQuantizedType(self.0)) {
            let scale = mlir!(mlirUniformQuantizedTypeGetScale(self.0));
            (
                None,
                vec![scale],
                vec![mlir!(mlirUniformQuantizedTypeGetZeroPoint(self.0))],
            )
        } else if mlir!(mlirTypeIsAUniformQuantizedPerAxisType(self.0)) {
            let slices = || 0..mlir!(mlirUniformQuantizedPerAxisTypeGetNumDims(self.0));
            (
                Some(mlir!(mlirUniformQuantizedPerAxisTypeGetQuantizedDimension(self.0)) as usize),
                slices()
                    .map(|at| mlir!(mlirUniformQuantizedPerAxisTypeGetScale(self.0, at)))
                    .collect(),
                slices()
                    .map(|at| mlir!(mlirUniformQuantizedPerAxisTypeGetZeroPoint(self.0, at)))
                    .collect(),
            )
        } else {
            return None;
        };
        let bits = mlir!(mlirQuantizedTypeGetStorageTypeIntegralWidth(self.0));
        Some(Quantized {
            storage: if mlir!(mlirQuantizedTypeIsSigned(self.0)) {
                self.ctx().int(bits)
            } else {
                self.ctx().uint(bits)
            },
            min: mlir!(mlirQuantizedTypeGetStorageTypeMin(self.0)),
            max: mlir!(mlirQuantizedTypeGetStorageTypeMax(self.0)),
            expressed: Type(mlir!(mlirQuantizedTypeGetExpressedType(self.0))),
            axis,
            scales,
            zero_points,
        })
    }
}
