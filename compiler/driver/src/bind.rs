//! `--bind=N=TENSOR`: reading the tensors, and marking the arguments that they stand for.
//!
//! It follows the frontend, so arguments are numbered and typed as a caller would see them.

use crate::Error;
use crate::invocation::{Invocation, Stop};
use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use tenon_mlir::{Attr, Dense, Op, Type};
use tenon_module::{ElementKind, ElementType};
use tenon_passes::{BOUND, is_public};
use tenon_plugin::ir::DECLARED;
use tenon_tensors::{Array, Scalar, shorten};

impl Invocation<'_> {
    /// Each position with its tensor's text.
    pub(crate) fn bindings(&self) -> Result<Vec<(usize, &OsStr)>, Error> {
        let mut bindings = Vec::new();
        for flag in self.session.flags.verbatim("bind") {
            let refuse = |why| Error::invalid(format!("--bind={}: {why}", shorten(flag)));
            let mut parts = flag
                .as_bytes()
                .splitn(2, |&byte| byte == b'=')
                .map(OsStr::from_bytes);
            let position = parts
                .next()
                .and_then(|position| position.to_str()?.trim().parse().ok());
            let malformed =
                || refuse("write the argument's number and its value, as in --bind=0=@w.npy");
            let (position, tensor) = position.zip(parts.next()).ok_or_else(malformed)?;
            if bindings.iter().any(|&(earlier, _)| earlier == position) {
                return Err(refuse("that argument is bound twice"));
            }
            bindings.push((position, tensor));
        }
        Ok(bindings)
    }

    /// Gives each bound argument its value as an attribute, which `tenon-bind-arguments` makes a
    /// constant.
    pub(crate) fn mark_bound_arguments(&self, module: Op) -> Result<(), Stop> {
        let bindings = self.bindings()?;
        if bindings.is_empty() {
            return Ok(());
        }
        let (function, ctx) = (entry_point(module)?, module.ctx());
        let (name, arguments) = (
            function.symbol().unwrap_or_default(),
            function.body(0).args(),
        );
        let none = || vec![ctx.dictionary_attr(&[]); arguments.len()];
        let mut attrs = function
            .attr("arg_attrs")
            .and_then(Attr::as_array)
            .unwrap_or_else(none);
        for (position, text) in bindings {
            let refuse =
                |why: String| Error::invalid(format!("--bind={position}={}: {why}", shorten(text)));
            let count = arguments.len();
            let beyond = || {
                refuse(format!(
                    "@{name} takes {count} argument{}, counted from 0",
                    if count == 1 { "" } else { "s" }
                ))
            };
            let ty = arguments.get(position).ok_or_else(beyond)?.ty();
            let declared = attrs[position]
                .get(DECLARED)
                .and_then(Attr::as_type)
                .unwrap_or(ty.element());
            let value = constant(
                text,
                ty,
                declared,
                &format!("argument {position} of @{name}"),
            )
            .map_err(refuse)?;
            let mut entries = attrs[position].as_dictionary().unwrap_or_default();
            entries.retain(|&(name, _)| name != BOUND);
            entries.push((BOUND, value));
            attrs[position] = ctx.dictionary_attr(&entries);
        }
        function.set_attr("arg_attrs", ctx.array_attr(&attrs));
        Ok(())
    }
}

/// The only public function, or the one named `main`.
pub(crate) fn entry_point(module: Op) -> Result<Op, Error> {
    let mut public = module.body(0).ops();
    public.retain(|&op| op.is("func.func") && is_public(op) && !op.blocks().is_empty());
    let found = public
        .iter()
        .find(|op| public.len() == 1 || op.symbol() == Some("main"));
    found
        .copied()
        .ok_or_else(|| Error::invalid("--bind needs one public function, or one named main"))
}

/// The constant for an argument of type `ty`, whose callers give elements of the type `declared`.
fn constant(text: &OsStr, ty: Type, declared: Type, argument: &str) -> Result<Attr, String> {
    let [stored, declared] =
        [ty.element(), declared].map(|element| ElementType::from_name(&element.to_string()));
    let (stored, declared) = stored
        .zip(declared)
        .filter(|_| ty.is_tensor())
        .ok_or_else(|| format!("{argument} is {ty}, which cannot be bound"))?;
    let whole =
        || tenon_tensors::parse(text, Some(declared)).map(|array| (array.shape().to_vec(), array));
    let repeated = text.to_str().and_then(tenon_tensors::parse_repeated);
    let (given, array) = repeated.map_or_else(whole, |(one, shape)| Ok((shape, one)))?;
    let shape: Vec<_> = given
        .iter()
        .map(|&size| i64::try_from(size).unwrap_or(i64::MAX))
        .collect();
    let given = format!(
        "{}{}",
        given
            .iter()
            .map(|size| format!("{size}x"))
            .collect::<String>(),
        array.element()
    );
    let fits = shape.len() == ty.rank()
        && ty.shape().iter().zip(&shape).all(|(declared_size, size)| {
            declared_size.is_none_or(|declared_size| declared_size == *size)
        });
    if !fits || array.element() != declared {
        let sizes: String = ty
            .shape()
            .iter()
            .map(|size| size.map_or("?x".into(), |size| format!("{size}x")))
            .collect();
        return Err(format!(
            "it is {given}, and {argument} must be {sizes}{declared}"
        ));
    }
    let element = if ty.element().is_integer() {
        ty.ctx().int(stored.bits())
    } else {
        ty.element()
    };
    let ty = element.static_tensor(&shape);
    // MLIR counts a constant's bits in 64 of them.
    ty.element_count()
        .and_then(|count| count.checked_mul(128))
        .ok_or(format!("{given} is larger than any memory"))?;
    Ok(Dense::from_bytes(ty, &as_stored(&array, stored)?).attr())
}

/// The elements as kernels hold them, after the type flags.
fn as_stored(array: &Array, stored: ElementType) -> Result<Cow<'_, [u8]>, String> {
    let declared = array.element();
    if declared.bits() == stored.bits() {
        let low_bits = |byte: &u8| byte & ((1 << stored.bits()) - 1);
        return Ok(if stored.bits() < 8 {
            array.bytes().iter().map(low_bits).collect()
        } else {
            array.bytes().into()
        });
    }
    // Kernels see integers without a sign, so that of the declared type holds.
    let stored = if declared.kind() == ElementKind::Unsigned && stored == ElementType::I32 {
        ElementType::U32
    } else {
        stored
    };
    let mut bytes = vec![0; array.bytes().len() / declared.bytes() * stored.bytes()];
    for (value, slot) in
        Scalar::elements(declared, array.bytes()).zip(bytes.chunks_exact_mut(stored.bytes()))
    {
        let misfit = || {
            format!(
                "it holds {value}, which does not fit {stored}: compile without demoting {declared}"
            )
        };
        value.store(stored, slot).ok_or_else(misfit)?;
    }
    Ok(bytes.into())
}
