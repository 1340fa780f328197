//! The text of one op, in MLIR's generic syntax.

use super::{Block, Builder, Dim, ElementType, Tensor};
use std::fmt::{self, Display, Write};

/// The name of a value in the text, and its type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub name: String,
    pub ty: String,
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.ty)
    }
}

/// An op that is being put together.
pub struct Op<'g> {
    builder: &'g Builder,
    name: String,
    operands: Vec<Value>,
    attributes: Vec<String>,
    regions: Vec<String>,
    is_repeatable: bool,
}

impl Builder {
    /// Starts an op, which is StableHLO's unless `name` has a dialect.
    pub fn op(&self, name: &str) -> Op<'_> {
        let dialect = if name.contains('.') { "" } else { "stablehlo." };
        Op {
            builder: self,
            name: format!("{dialect}{name}"),
            operands: Vec::new(),
            attributes: Vec::new(),
            regions: Vec::new(),
            is_repeatable: true,
        }
    }

    pub fn custom_call(&self, target: &str) -> Op<'_> {
        self.op("custom_call")
            .attribute("call_target_name", quoted(target))
    }

    pub(super) fn type_of(&self, element: ElementType, shape: &[Dim]) -> String {
        let shape: Vec<_> = shape.iter().map(|size| size.as_int()).collect();
        type_text(element, &shape)
    }

    /// Ends the current block.
    pub(super) fn terminate(&self, name: &str, values: &[Value]) {
        self.op(name).values(values).each_time().write(&[]);
    }

    /// A region on single elements.
    pub(super) fn scalar_region<'g>(
        &'g self,
        elements: &[ElementType],
        body: impl FnOnce(&[Tensor<'g>]) -> Vec<Tensor<'g>>,
    ) -> String {
        self.open(Block::default());
        let new = |&element: &ElementType| self.new_value(type_text(element, &[]));
        let values: Vec<_> = elements.iter().map(new).collect();
        let tensor = |(value, &element): (&Value, _)| self.tensor(value.clone(), element, &[]);
        let arguments: Vec<_> = values.iter().zip(elements).map(tensor).collect();
        let results: Vec<_> = body(&arguments).into_iter().map(Tensor::value).collect();
        self.terminate("return", &results);
        self.close().into_region(&values)
    }
}

impl Block {
    pub(super) fn into_region(self, arguments: &[Value]) -> String {
        let arguments = list(arguments.iter().map(|value| format!("{value} loc(#p0)")));
        format!("{{\n^bb0({arguments}):\n{}}}", self.text)
    }
}

impl<'g> Op<'g> {
    pub fn operands(mut self, tensors: &[Tensor]) -> Self {
        self.operands
            .extend(tensors.iter().map(|tensor| tensor.value()));
        self
    }

    pub(super) fn values(mut self, values: &[Value]) -> Self {
        self.operands.extend_from_slice(values);
        self
    }

    /// Adds one operand that lists these sizes.
    pub fn sizes(self, sizes: &[Dim<'g>]) -> Self {
        let vector = self.builder.vector(sizes);
        self.operands(&[vector])
    }

    pub fn attribute(mut self, name: &str, value: impl Display) -> Self {
        self.attributes.push(format!("{name} = {value}"));
        self
    }

    /// Adds an attribute that lists integers.
    pub fn array(self, name: &str, values: impl IntoIterator<Item: Display>) -> Self {
        match list(values) {
            values if values.is_empty() => self.attribute(name, "array<i64>"),
            values => self.attribute(name, format_args!("array<i64: {values}>")),
        }
    }

    pub(super) fn region(mut self, text: String) -> Self {
        self.regions.push(text);
        self
    }

    /// Writes the op even if an equal one has been written.
    pub fn each_time(mut self) -> Self {
        self.is_repeatable = false;
        self
    }

    pub fn result(self, element: ElementType, shape: &[Dim<'g>]) -> Tensor<'g> {
        self.results(&[(element, shape)])[0]
    }

    pub fn results(self, types: &[(ElementType, &[Dim<'g>])]) -> Vec<Tensor<'g>> {
        let b = self.builder;
        let text = |&(element, shape): &(ElementType, &[Dim])| b.type_of(element, shape);
        let values = self.write(&types.iter().map(text).collect::<Vec<_>>());
        let tensor = |(value, &(element, shape))| b.tensor(value, element, shape);
        values.into_iter().zip(types).map(tensor).collect()
    }

    pub(super) fn value(self, ty: impl Into<String>) -> Value {
        self.write(&[ty.into()]).remove(0)
    }

    pub(super) fn write(self, types: &[String]) -> Vec<Value> {
        let (b, operands) = (self.builder, self.operands.iter());
        let names = list(operands.clone().map(|value| &value.name));
        let mut text = format!("\"{}\"({names})", self.name);
        if !self.regions.is_empty() {
            _ = write!(text, " ({})", list(&self.regions));
        }
        if !self.attributes.is_empty() {
            _ = write!(text, " {{{}}}", list(&self.attributes));
        }
        let operand_types = list(operands.map(|value| &value.ty));
        _ = write!(text, " : ({operand_types}) -> ({})", list(types));

        b.spend(text.len());
        let earlier = b.find(|block| block.written.get(&text).cloned());
        let name = earlier.unwrap_or_else(|| {
            let name = format!("%{}", b.fresh_number());
            let results = match types.len() {
                0 => String::new(),
                count => format!("{name}:{count} = "),
            };
            b.with_block(|block| {
                _ = writeln!(block.text, "{results}{text} loc(#p{})", b.place.get());
                if self.is_repeatable {
                    block.written.insert(text, name.clone());
                }
            });
            name
        });
        let result = |(position, ty): (usize, &String)| Value {
            name: format!("{name}#{position}"),
            ty: ty.clone(),
        };
        types.iter().enumerate().map(result).collect()
    }
}

pub(super) fn type_text(element: ElementType, shape: &[Option<i64>]) -> String {
    let size = |size: &Option<i64>| size.map_or("?x".into(), |size| format!("{size}x"));
    let sizes: String = shape.iter().map(size).collect();
    format!("tensor<{sizes}{}>", element.name())
}

/// Items between commas.
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// A string literal of MLIR.
pub fn quoted(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => literal.push(byte.into()),
            _ => _ = write!(literal, "\\{byte:02X}"),
        }
    }
    literal + "\""
}
