//! Printing an op's custom syntax.

use crate::abi::TenonPrinter;
use std::fmt::Display;
use tenon_mlir::{Attr, Loc, Op, Region, Type, Value, string_ref};

/// Calls a function of the printer's table, and gives the printer back.
macro_rules! printer {
    ($printer:ident.$function:ident($($argument:expr),*)) => {{
        // SAFETY: a `Printer` exists only during its hook, and the handles are live.
        unsafe { ((*$crate::call::host().printer).$function)($printer.0, $($argument),*) };
        $printer
    }};
}

/// MLIR's printer, standing after an op's name. It adds no spaces of its own except where a method
/// says so.
///
/// Print types, attributes and locations with their own methods and not as text, so that aliases
/// and elision work.
pub struct Printer(pub(crate) *mut TenonPrinter);

impl Printer {
    /// Text as it is.
    pub fn text(&mut self, text: impl Display) -> &mut Self {
        let text = text.to_string();
        printer!(self.text(string_ref(&text)))
    }

    /// Starts a line, indented as the op is.
    pub fn newline(&mut self) -> &mut Self {
        printer!(self.newline())
    }

    /// `"text"`, escaped.
    pub fn string(&mut self, text: &str) -> &mut Self {
        printer!(self.string(string_ref(text)))
    }

    /// `@name`
    pub fn symbol(&mut self, name: &str) -> &mut Self {
        printer!(self.symbol(string_ref(name)))
    }

    /// Items with `, ` between them.
    pub fn separated<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        for (position, item) in items.into_iter().enumerate() {
            print(if position > 0 { self.text(", ") } else { self }, item);
        }
        self
    }

    /// `[1, 2]`
    pub fn integers(&mut self, values: &[i64]) -> &mut Self {
        self.text(format_args!("{values:?}"))
    }

    /// `%x`
    pub fn value(&mut self, value: Value) -> &mut Self {
        printer!(self.value(value.raw()))
    }

    /// `%x, %y`
    pub fn values(&mut self, values: &[Value]) -> &mut Self {
        self.separated(values.iter().copied(), Self::value)
    }

    /// A type, or its alias.
    pub fn ty(&mut self, ty: Type) -> &mut Self {
        printer!(self.type_(ty.raw()))
    }

    /// `A, B`
    pub fn types(&mut self, types: &[Type]) -> &mut Self {
        self.separated(types.iter().copied(), Self::ty)
    }

    /// ` : (A, B) -> C`, from the op's operands and results.
    pub fn signature(&mut self, op: Op) -> &mut Self {
        let inputs: Vec<_> = op.operands().into_iter().map(Value::ty).collect();
        self.text(" : ")
            .ty(op.ctx().function(&inputs, &op.result_types()))
    }

    /// An attribute, with its type if it has one.
    pub fn attribute(&mut self, attr: Attr) -> &mut Self {
        printer!(self.attribute(attr.raw(), true))
    }

    /// An attribute whose type the syntax gives elsewhere.
    pub fn attribute_without_type(&mut self, attr: Attr) -> &mut Self {
        printer!(self.attribute(attr.raw(), false))
    }

    /// ` {name = value, ...}`: the op's attributes, inherent or not, without those named. Nothing
    /// if that leaves none.
    pub fn attr_dict(&mut self, op: Op, omitted: &[&str]) -> &mut Self {
        self.attributes(op, omitted, false)
    }

    /// The same, after ` attributes`.
    pub fn attr_dict_with_keyword(&mut self, op: Op, omitted: &[&str]) -> &mut Self {
        self.attributes(op, omitted, true)
    }

    fn attributes(&mut self, op: Op, omitted: &[&str], with_keyword: bool) -> &mut Self {
        let omitted: Vec<_> = omitted.iter().map(|name| string_ref(name)).collect();
        printer!(self.attributes(op.raw(), omitted.as_ptr(), omitted.len(), with_keyword))
    }

    /// ` <{name = value, ...}>`: those of the named attributes that the op has. Nothing if it has
    /// none.
    pub fn properties(&mut self, op: Op, names: &[&str]) -> &mut Self {
        let present: Vec<_> = names
            .iter()
            .filter_map(|&name| Some((name, op.attr(name)?)))
            .collect();
        if present.is_empty() {
            self
        } else {
            self.text(" <")
                .attribute(op.ctx().dictionary_attr(&present))
                .text(">")
        }
    }

    /// ` loc(...)`, if locations are being printed.
    pub fn location(&mut self, loc: Loc) -> &mut Self {
        printer!(self.location(loc.raw()))
    }

    /// `%name: type` of a block's argument, and its location if those are being printed.
    pub fn argument(&mut self, argument: Value) -> &mut Self {
        assert!(
            argument.producer().is_none(),
            "{argument} is not an argument of a block"
        );
        printer!(self.argument(argument.raw()))
    }

    /// `{ ... }`, in which the first block declares its arguments.
    pub fn region(&mut self, region: Region) -> &mut Self {
        printer!(self.region(region.raw(), true))
    }

    /// `{ ... }`, for a region whose arguments have been printed already.
    pub fn region_body(&mut self, region: Region) -> &mut Self {
        printer!(self.region(region.raw(), false))
    }

    /// Prints a whole op as ` %a, %b {attributes} : (A, B) -> C`, followed by its regions.
    pub fn plain_op(&mut self, op: Op) {
        if op.operand_count() > 0 {
            self.text(" ").values(&op.operands());
        }
        self.attr_dict(op, &[]).signature(op);
        for region in op.regions() {
            self.text(" ").region(region);
        }
    }

    pub(crate) fn op_name(&mut self, op: Op) -> &mut Self {
        printer!(self.op_name(op.raw()))
    }

    pub(crate) fn generic(&mut self, op: Op) -> &mut Self {
        printer!(self.generic(op.raw()))
    }
}
