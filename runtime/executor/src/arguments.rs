//! Checks arguments against a signature, and brings them to the device in their stored types.

use crate::{
    Error, ErrorKind, Function, Result, Signature, TensorView,
    conversion::Misfit,
    frame::Frame,
    memory::{Block, Region},
    pool::PooledBlock,
};
use tenon_module::ElementKind;

/// Gives `size` each dynamic size, in order.
#[inline]
pub(crate) fn check<'a>(
    signature: &Signature,
    arguments: impl ExactSizeIterator<Item = TensorView<'a>>,
    mut size: impl FnMut(i64),
) -> Result<()> {
    let refuse = |kind, why: std::fmt::Arguments| {
        Err(Error::new(
            kind,
            format_args!("{why}\n  signature: {signature:#}"),
        ))
    };
    let (given, count) = (arguments.len(), signature.arguments.len());
    if given != count {
        let plural = if count == 1 { "" } else { "s" };
        let why = format_args!(
            "@{} takes {count} argument{plural}, and got {given}",
            signature.name
        );
        return refuse(ErrorKind::ArgumentType, why);
    }
    for (position, (argument, expected)) in arguments.zip(&signature.arguments).enumerate() {
        let mut fits = argument.shape().len() == expected.shape.len();
        for (&given, expected) in argument.shape().iter().zip(&expected.shape) {
            fits &= expected.map_or(given <= i64::MAX as u64, |expected| expected == given);
            if expected.is_none() {
                size(given as i64);
            }
        }
        let typed = argument.element() == expected.declared;
        if !(typed && fits) {
            let kind = if typed {
                ErrorKind::InvalidArgument
            } else {
                ErrorKind::ArgumentType
            };
            let which = signature.describe_argument(position);
            return refuse(
                kind,
                format_args!("{which} is {argument}, and must be {expected}"),
            );
        }
    }
    Ok(())
}

impl Function {
    /// Makes a checked tensor an argument of the frame's next run.
    #[inline]
    pub(crate) fn bind(
        &self,
        frame: &mut Frame,
        position: usize,
        argument: TensorView,
    ) -> Result<()> {
        let is_usable = self.shares_host_memory
            && argument.is_aligned()
            && self.arguments[position].conversion.is_none();
        let region = if is_usable {
            Region::of(argument.bytes())
        } else {
            self.stage(frame, position, argument)?
        };
        frame.set_argument(position, region);
        Ok(())
    }

    /// Copies an argument to memory that the frame holds until the call ends.
    pub(crate) fn stage(
        &self,
        frame: &mut Frame,
        position: usize,
        argument: TensorView,
    ) -> Result<Region> {
        let (mut copy, size) = self.stored(position, argument)?;
        if !self.shares_host_memory {
            let bytes = copy
                .as_ref()
                .map_or(argument.bytes(), |copy| &copy.bytes()[..size]);
            let block = self.arguments[position]
                .on_device
                .take(size, || Block::on_device(self.device(), size))?;
            let region = frame.hold(block, size);
            // SAFETY: the block is this device's and has room, and the frame holds it until its
            // queue has finished.
            unsafe { frame.queue.upload(bytes, region.address)? };
            return Ok(region);
        }
        if copy.is_none() {
            let mut aligned = self.arguments[position]
                .on_host
                .take(size, || Block::on_host(size))?;
            aligned.bytes_mut()[..size].copy_from_slice(argument.bytes());
            copy = Some(aligned);
        }
        Ok(copy.map_or_else(Region::default, |copy| frame.hold(copy, size)))
    }

    /// An argument in its stored type, if that is another, and its size in that type.
    pub(crate) fn stored(
        &self,
        position: usize,
        argument: TensorView,
    ) -> Result<(Option<PooledBlock>, usize)> {
        let (port, stored) = (
            &self.arguments[position],
            self.signature().arguments[position].stored,
        );
        let Some(conversion) = port.conversion else {
            return Ok((None, argument.bytes().len()));
        };
        let size = argument.bytes().len() / argument.element().bytes() * stored.bytes();
        let mut copy = port.on_host.take(size, || Block::on_host(size))?;
        if let Err(Misfit {
            position: part,
            value,
        }) = (conversion.store)(argument.bytes(), &mut copy.bytes_mut()[..size])
        {
            let index = argument.index_of(
                part as u64
                    / if stored.kind() == ElementKind::Complex {
                        2
                    } else {
                        1
                    },
            );
            let (which, declared) = (
                self.signature().describe_argument(position),
                argument.element(),
            );
            let message = format_args!(
                "{which} has {value} at {index:?}, which does not fit {stored}: compile the \
                 module again without demoting {declared}"
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok((Some(copy), size))
    }
}
