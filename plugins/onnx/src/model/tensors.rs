//! The constants of a model, as tensors of the program.

use super::{Model, external, proto};
use crate::build::ElementType::{self, *};
use crate::build::{
    Builder, Combiner, Element, MAX_KNOWN_INTEGERS, MAX_KNOWN_REALS, Number, Tensor,
};
use crate::error::{Error, Result, ensure, invalid, unsupported};
use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;
use tenon_plugin::WeightBytes;

/// The type that a `TensorProto.DataType` stands for.
pub fn element_type(code: i64) -> Result<ElementType> {
    Ok(match code {
        1 => F32,
        2 => U8,
        3 => I8,
        4 => U16,
        5 => I16,
        6 => I32,
        7 => I64,
        8 => unsupported!("tensors of strings are not supported"),
        9 => I1,
        10 => F16,
        11 => F64,
        12 => U32,
        13 => U64,
        14 => ComplexF32,
        15 => ComplexF64,
        16 => BF16,
        17 => F8E4M3FN,
        18 => F8E4M3FNUZ,
        19 => F8E5M2,
        20 => F8E5M2FNUZ,
        21 => U4,
        22 => I4,
        23 => F4E2M1FN,
        24 => F8E8M0FNU,
        25 => U2,
        26 => I2,
        27 => F6E2M3FN,
        28 => F6E3M2FN,
        _ => invalid!("there is no element type {code}"),
    })
}

impl Model<'_> {
    pub fn constant<'g>(&self, b: &'g Builder, tensor: &proto::Tensor) -> Result<Tensor<'g>> {
        b.once(tensor, || {
            let (element, bytes) = self.elements(tensor)?;
            self.constant_of(b, &tensor.name, element, &tensor.dims, bytes)
        })
    }

    /// Its values, scattered over zeros.
    pub fn sparse_constant<'g>(
        &self,
        b: &'g Builder,
        sparse: &proto::SparseTensor,
    ) -> Result<Tensor<'g>> {
        let (Some(values), Some(indices)) = (&sparse.values, &sparse.indices) else {
            invalid!("a sparse tensor needs values and indices");
        };
        let (values, indices) = (self.constant(b, values)?, self.constant(b, indices)?);
        ensure!(
            indices.element() == I64,
            "a sparse tensor's indices must be int64"
        );
        let (length, shape) = (b.dim(count(&sparse.dims)? as i64), b.dims(&sparse.dims));
        // An index is either a position in row-major order, or a tuple.
        let (sizes, tuples) = match (values.rank(), &indices.shape()[..]) {
            (1, [_]) => (vec![length], indices.unsqueeze(1)),
            (1, [_, depth]) if depth.is(shape.len() as i64) => (shape.clone(), indices),
            _ => invalid!("a sparse tensor needs an index for each value"),
        };
        for (axis, &size) in (0..).zip(&sizes) {
            tuples.at(1, axis).require_within(b.dim(0), size);
        }
        let zeros = b.zeros(values.element(), &sizes);
        Ok(zeros
            .scatter(sizes.len(), tuples, values, Combiner::Replace)
            .reshape(&shape))
    }

    /// A constant from elements in the layout of a [`Weight`](tenon_plugin::Weight).
    pub fn constant_of<'g>(
        &self,
        b: &'g Builder,
        name: &str,
        element: ElementType,
        shape: &[i64],
        bytes: WeightBytes,
    ) -> Result<Tensor<'g>> {
        // Tables of positions are short, and their bounds spare the check of the indices.
        const MAX_SCANNED: usize = 1 << 16;
        let count = count(shape)?;
        let known = |number: &dyn Fn(&[u8]) -> Number<'g>| {
            let numbers: Vec<_> = self
                .read(&bytes)?
                .chunks(element.bytes())
                .map(number)
                .collect();
            Ok(b.known(element, &b.dims(shape), &numbers))
        };
        match element {
            _ if element.limits().is_some() && count <= MAX_KNOWN_INTEGERS => {
                known(&|word| Number::Integer(b.wide_dim(integer(element, word))))
            }
            F32 if count <= MAX_KNOWN_REALS => {
                known(&|word| Number::Real(f32::from_bits(integer(U32, word) as u32).into()))
            }
            F64 if count <= MAX_KNOWN_REALS => {
                known(&|word| Number::Real(f64::from_bits(integer(U64, word) as u64)))
            }
            _ if count <= MAX_KNOWN_REALS && element.bits() >= 8 => {
                Ok(b.literal(element, shape, &self.read(&bytes)?))
            }
            I32 | I64 if count <= MAX_SCANNED => {
                let words = self.read(&bytes)?.into_owned();
                let all = words
                    .chunks(element.bytes())
                    .map(|word| integer(element, word));
                let range = [all.clone().min(), all.max()].map(|end| b.wide_dim(end.unwrap_or(0)));
                Ok(b.weight(name, element, shape, bytes)
                    .with_range(Some(range)))
            }
            _ => Ok(b.weight(name, element, shape, bytes)),
        }
    }

    /// A tensor's elements, with a byte for each one of fewer than eight bits.
    fn elements(&self, tensor: &proto::Tensor) -> Result<(ElementType, WeightBytes)> {
        let (element, count) = (element_type(tensor.data_type.into())?, count(&tensor.dims)?);
        let is_listed = !tensor.is_external && tensor.raw_data.is_empty();
        // The bits that an element takes in the file. A list has an entry for each float of six.
        let bits = match element.bits() as usize {
            1 => 8,
            6 if is_listed => 8,
            bits => bits,
        };
        let length = (count * bits).div_ceil(8);
        let stored = if tensor.is_external {
            self.locate(tensor, length as u64)?
        } else if is_listed {
            WeightBytes::Owned(listed(tensor, element))
        } else {
            WeightBytes::InSource(self.range_of(&tensor.raw_data))
        };
        if !tensor.is_external {
            let given = self.read(&stored)?.len();
            ensure!(
                given == length,
                "its shape needs {length} bytes, and it has {given}"
            );
        }
        if element.bits() >= 8 {
            return Ok((element, stored));
        }
        let packed = self.read(&stored)?;
        let unpack = |position: usize| {
            let (byte, shift) = (position * bits / 8, position * bits % 8);
            let pair = [packed[byte], packed.get(byte + 1).copied().unwrap_or(0)];
            match element {
                I1 => u8::from(packed[byte] != 0),
                _ => (u16::from_le_bytes(pair) >> shift) as u8 & ((1 << element.bits()) - 1),
            }
        };
        Ok((
            element,
            WeightBytes::Owned((0..count).map(unpack).collect()),
        ))
    }

    fn read<'a>(&'a self, bytes: &'a WeightBytes) -> Result<Cow<'a, [u8]>> {
        Ok(match bytes {
            WeightBytes::InSource(range) => self.source[range.clone()].into(),
            WeightBytes::Owned(bytes) => bytes.into(),
            WeightBytes::InFile {
                path,
                offset,
                length,
            } => {
                let mut bytes = vec![0; *length as usize];
                File::open(path)
                    .and_then(|file| file.read_exact_at(&mut bytes, *offset))
                    .map_err(|error| external::unreadable(&path.to_string_lossy(), &error))?;
                bytes.into()
            }
        })
    }
}

fn count(shape: &[i64]) -> Result<usize> {
    ensure!(
        shape.iter().all(|&size| size >= 0),
        "its shape is {shape:?}"
    );
    let span = shape
        .iter()
        .fold(1i64, |all, &size| all.saturating_mul(size.max(1)));
    if span > 1 << 48 || shape.len() > 64 {
        return Err(Error::over_limit(
            "it has over 2^48 elements, or over 64 axes",
        ));
    }
    Ok(shape.iter().product::<i64>() as usize)
}

/// The bytes of the elements that a tensor lists in the field for its type.
fn listed(tensor: &proto::Tensor, element: ElementType) -> Vec<u8> {
    fn low_bytes<T: Copy>(words: &[T], width: usize, bits: impl Fn(T) -> u64) -> Vec<u8> {
        let bytes = |&word: &T| bits(word).to_le_bytes().into_iter().take(width);
        words.iter().flat_map(bytes).collect()
    }
    match element {
        F32 | ComplexF32 => low_bytes(&tensor.float_data, 4, |real| real.to_bits().into()),
        F64 | ComplexF64 => low_bytes(&tensor.double_data, 8, f64::to_bits),
        I64 => low_bytes(&tensor.int64_data, 8, |number| number as u64),
        U32 | U64 => low_bytes(&tensor.uint64_data, element.bytes(), |number| number),
        _ => low_bytes(&tensor.int32_data, element.bytes(), |number| number as u64),
    }
}

fn integer(element: ElementType, bytes: &[u8]) -> i128 {
    let mut word = [0; 16];
    word[..bytes.len()].copy_from_slice(bytes);
    let (bits, spare) = (i128::from_le_bytes(word), 128 - element.bits());
    if element.is_signed() {
        bits << spare >> spare
    } else {
        bits
    }
}
