//! Reading an op's custom syntax.

use crate::abi::{self, TenonArgument, TenonOperand, TenonParser};
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;
use tenon_mlir::sys::{MlirLocation, MlirType};
use tenon_mlir::{Attr, Ctx, Loc, Region, Type, from_string_ref, string_ref};

/// Calls a function of the parser's table.
macro_rules! parser {
    ($parser:ident.$function:ident($($argument:expr),*)) => {
        // SAFETY: a `Parser` exists only during its hook, and its positions and names point into
        // the same source.
        unsafe { ((*$crate::call::host().parser).$function)($parser.0, $($argument),*) }
    };
}

/// Calls a function that may write one value, and wraps that value.
macro_rules! optional {
    ($parser:ident.$function:ident($($argument:expr),*), $wrap:expr) => {{
        let mut value = MaybeUninit::uninit();
        let status = parser!($parser.$function($($argument,)* value.as_mut_ptr()));
        // SAFETY: on success the parser has written a live value, whose text outlives the hook.
        found(status).map(|found| found.then(|| unsafe { $wrap(value.assume_init()) }))
    }};
}

/// MLIR's parser, standing after an op's name, and the op that it is making.
///
/// A method named `optional_` consumes nothing when its thing is not next. One named `add_` adds to
/// the op.
pub struct Parser(pub(crate) *mut TenonParser);

/// Proof that an error has been reported. [`Parser::error`] makes one.
#[derive(Debug)]
pub struct ParseError(());

/// The outcome of a step of parsing, whose error has been reported.
pub type ParseResult<T = ()> = Result<T, ParseError>;

/// A place in the source, good while this op is being parsed.
#[derive(Clone, Copy)]
pub struct Position(*const c_char);

/// A name such as `%x`, before it has a type. It is good while this op is being parsed.
#[derive(Clone, Copy)]
pub struct Operand(TenonOperand);

impl Operand {
    /// Where the name stands.
    pub fn position(self) -> Position {
        Position(self.0.position)
    }
}

/// An argument of a region's first block.
#[derive(Clone, Copy)]
pub struct Argument {
    /// What the region calls it.
    pub name: Operand,
    /// Its type.
    pub ty: Type,
    /// Without one, it has the location of its name.
    pub loc: Option<Loc>,
}

fn found(status: u32) -> ParseResult<bool> {
    if status == abi::TENON_PARSED_ERROR {
        Err(ParseError(()))
    } else {
        Ok(status == abi::TENON_PARSED_OK)
    }
}

/// Places and errors.
impl Parser {
    /// The context that the op is made in.
    pub fn ctx(&self) -> Ctx {
        self.loc().ctx()
    }

    /// The location of the op.
    pub fn loc(&self) -> Loc {
        self.locate(self.start())
    }

    /// The position of the op's name.
    pub fn start(&self) -> Position {
        Position(parser!(self.start()))
    }

    /// The position of the next token.
    pub fn position(&self) -> Position {
        Position(parser!(self.position()))
    }

    /// The location of a position.
    pub fn locate(&self, at: Position) -> Loc {
        let raw = parser!(self.locate(at.0));
        // SAFETY: every position has a location.
        unsafe { Loc::from_raw(raw) }
    }

    /// Reports an error at the next token.
    pub fn error(&self, message: impl AsRef<str>) -> ParseError {
        self.error_at(self.position(), message)
    }

    /// Reports an error at a position.
    pub fn error_at(&self, at: Position, message: impl AsRef<str>) -> ParseError {
        parser!(self.error(at.0, string_ref(message.as_ref())));
        ParseError(())
    }

    fn required<T>(&self, value: Option<T>, what: &str) -> ParseResult<T> {
        value.ok_or_else(|| self.error(format!("expected {what}")))
    }
}

/// Tokens.
impl Parser {
    /// Whether the source goes on with this text. It consumes nothing.
    pub fn at(&self, text: &str) -> bool {
        let next = self.position().0.cast::<u8>();
        // SAFETY: the source ends with a zero byte, and the comparison stops there at the latest.
        text.bytes()
            .enumerate()
            .all(|(offset, byte)| byte != 0 && unsafe { *next.add(offset) } == byte)
    }

    /// Consumes a keyword, or one of `( ) [ ] { } < > , : = -> ? + - * / | ...`, if it is next.
    pub fn eat(&mut self, token: &str) -> bool {
        parser!(self.token(string_ref(token)))
    }

    /// Consumes tokens that must be next, given with spaces between them: `expect("dims = [")`.
    pub fn expect(&mut self, tokens: &str) -> ParseResult {
        match tokens.split_whitespace().find(|token| !self.eat(token)) {
            Some(token) => Err(self.error(format!("expected '{token}'"))),
            None => Ok(()),
        }
    }

    /// A bare word, such as `dims` or `stablehlo.add`.
    pub fn optional_keyword(&mut self) -> Option<String> {
        optional!(self.keyword(), |text| from_string_ref(text).to_owned()).ok()?
    }

    /// A bare word, which must be next.
    pub fn keyword(&mut self) -> ParseResult<String> {
        let keyword = self.optional_keyword();
        self.required(keyword, "a keyword")
    }

    /// `true` and `false` count as 1 and 0.
    pub fn optional_integer(&mut self) -> ParseResult<Option<i64>> {
        optional!(self.integer(), std::convert::identity)
    }

    /// An integer, which must be next.
    pub fn integer(&mut self) -> ParseResult<i64> {
        self.optional_integer()
            .and_then(|value| self.required(value, "an integer"))
    }

    /// A float, which must be next.
    pub fn float(&mut self) -> ParseResult<f64> {
        optional!(self.float_(), std::convert::identity)
            .and_then(|value| self.required(value, "a float"))
    }

    /// `"text"`, as a string attribute, since it may hold any bytes.
    pub fn optional_string(&mut self) -> Option<Attr> {
        optional!(self.string(), Attr::from_raw).ok()?
    }

    /// A string, which must be next.
    pub fn string(&mut self) -> ParseResult<Attr> {
        let string = self.optional_string();
        self.required(string, "a string")
    }

    /// The name in `@name`.
    pub fn optional_symbol(&mut self) -> Option<&'static str> {
        optional!(self.symbol(), Attr::from_raw).ok()??.as_str()
    }

    /// The name in `@name`, which must be next.
    pub fn symbol(&mut self) -> ParseResult<&'static str> {
        let symbol = self.optional_symbol();
        self.required(symbol, "a symbol such as '@name'")
    }

    /// One or more items with commas between them.
    pub fn separated<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> ParseResult<T>,
    ) -> ParseResult<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items with commas between them, between two tokens.
    pub fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> ParseResult<T>,
    ) -> ParseResult<Vec<T>> {
        self.expect(open)?;
        if self.eat(close) {
            return Ok(Vec::new());
        }
        let items = self.separated(item)?;
        self.expect(close).map(|()| items)
    }

    /// `[1, 2]`
    pub fn integers(&mut self) -> ParseResult<Vec<i64>> {
        self.list("[", "]", Self::integer)
    }
}

/// Types, attributes and locations.
impl Parser {
    /// A type, if one is next.
    pub fn optional_type(&mut self) -> ParseResult<Option<Type>> {
        optional!(self.type_(), Type::from_raw)
    }

    /// A type, which must be next.
    pub fn ty(&mut self) -> ParseResult<Type> {
        self.optional_type()
            .and_then(|ty| self.required(ty, "a type"))
    }

    /// `(A, B) -> C`, as its inputs and results.
    pub fn function_type(&mut self) -> ParseResult<(Vec<Type>, Vec<Type>)> {
        let at = self.position();
        self.ty()?
            .as_function()
            .ok_or_else(|| self.error_at(at, "expected a type such as '(A, B) -> C'"))
    }

    /// An attribute, with its type if it has one.
    pub fn attribute(&mut self) -> ParseResult<Attr> {
        let untyped = MlirType { ptr: ptr::null() };
        optional!(self.attribute(untyped), Attr::from_raw)
            .and_then(|attr| self.required(attr, "an attribute"))
    }

    /// An attribute of this type, which the text does not spell.
    pub fn typed_attribute(&mut self, ty: Type) -> ParseResult<Attr> {
        optional!(self.attribute(ty.raw()), Attr::from_raw)
            .and_then(|attr| self.required(attr, "an attribute"))
    }

    /// The entries of `{name = value, ...}`, or none if no brace is next.
    pub fn optional_dictionary(&mut self) -> ParseResult<Vec<(&'static str, Attr)>> {
        let at = self.position();
        let Some(dictionary) = optional!(self.dictionary(), Attr::from_raw)? else {
            return Ok(Vec::new());
        };
        let entries = dictionary.as_dictionary().unwrap_or_default();
        let is_whole = dictionary.ctx().dictionary_attr(&entries) == dictionary;
        if is_whole {
            Ok(entries)
        } else {
            Err(self.error_at(at, "the name of an attribute is not UTF-8"))
        }
    }

    /// `loc(...)`. It may be an alias that is defined later, so use it only as the location of an
    /// op or an argument.
    pub fn optional_location(&mut self) -> ParseResult<Option<Loc>> {
        optional!(self.location(), Loc::from_raw)
    }
}

/// Operands and arguments.
impl Parser {
    /// `%name`, if it is next.
    pub fn optional_operand(&mut self) -> ParseResult<Option<Operand>> {
        optional!(self.operand(), Operand)
    }

    /// `%name`, which must be next.
    pub fn operand(&mut self) -> ParseResult<Operand> {
        self.optional_operand()
            .and_then(|operand| self.required(operand, "an operand such as '%x'"))
    }

    /// Any number of operands with commas between them. It also consumes a comma after the last, as
    /// in `%x, dim = 0`.
    pub fn operands(&mut self) -> ParseResult<Vec<Operand>> {
        let mut operands = Vec::new();
        while let Some(operand) = self.optional_operand()? {
            operands.push(operand);
            if !self.eat(",") {
                break;
            }
        }
        Ok(operands)
    }

    /// `%name: type`, and its location if it has one.
    pub fn argument(&mut self) -> ParseResult<Argument> {
        let name = self.operand()?;
        self.expect(":")?;
        Ok(Argument {
            name,
            ty: self.ty()?,
            loc: self.optional_location()?,
        })
    }
}

/// Making the op.
impl Parser {
    /// Adds the values of these names, which must have these types.
    pub fn add_operands(&mut self, operands: &[Operand], types: &[Type]) -> ParseResult {
        if operands.len() != types.len() {
            let message = format!(
                "has {} operands, and types for {}",
                operands.len(),
                types.len()
            );
            return Err(self.error_at(self.start(), message));
        }
        let mut pairs = operands.iter().zip(types);
        pairs.try_for_each(|(operand, ty)| {
            found(parser!(self.add_operand(operand.0, ty.raw()))).map(drop)
        })
    }

    /// Adds a result of each type.
    pub fn add_results(&mut self, types: &[Type]) {
        types
            .iter()
            .for_each(|ty| parser!(self.add_result(ty.raw())));
    }

    /// Adds an attribute, inherent or not. It is an error if the op has it already.
    pub fn add_attribute(&mut self, name: &str, value: Attr) -> ParseResult {
        found(parser!(self.add_attribute(string_ref(name), value.raw()))).map(drop)
    }

    /// Reads `{name = value, ...}` if it is next, and adds the attributes.
    pub fn attr_dict(&mut self) -> ParseResult {
        self.optional_dictionary()?
            .into_iter()
            .try_for_each(|(name, value)| self.add_attribute(name, value))
    }

    /// Reads `attributes {...}` if it is next, and adds the attributes.
    pub fn attr_dict_with_keyword(&mut self) -> ParseResult {
        if self.eat("attributes") {
            self.attr_dict()
        } else {
            Ok(())
        }
    }

    /// Reads `<{name = value, ...}>` if it is next, and adds the attributes.
    pub fn properties(&mut self) -> ParseResult {
        if self.eat("<") {
            self.attr_dict().and_then(|()| self.expect(">"))
        } else {
            Ok(())
        }
    }

    /// Adds an empty region, which the op owns. Fill it with `Region::add_block` and a `Builder`.
    pub fn add_region(&mut self) -> Region {
        let raw = parser!(self.add_region());
        // SAFETY: the op that is being made keeps the region.
        unsafe { Region::from_raw(raw) }
    }

    /// Reads `{ ... }` and adds it as a region. With no `arguments`, its first block may declare
    /// its own.
    pub fn region(&mut self, arguments: &[Argument]) -> ParseResult<Region> {
        let raw = |argument: &Argument| TenonArgument {
            name: argument.name.0,
            type_: argument.ty.raw(),
            location: argument
                .loc
                .map_or(MlirLocation { ptr: ptr::null() }, Loc::raw),
        };
        let arguments: Vec<_> = arguments.iter().map(raw).collect();
        let region = self.add_region();
        found(parser!(self.region(
            region.raw(),
            arguments.as_ptr(),
            arguments.len()
        )))
        .map(|_| region)
    }

    /// Reads `: (A, B) -> C`, and adds the operands and the results.
    pub fn signature(&mut self, operands: &[Operand]) -> ParseResult {
        self.expect(":")?;
        let (inputs, results) = self.function_type()?;
        self.add_results(&results);
        self.add_operands(operands, &inputs)
    }

    /// Reads a whole op of the form `%a, %b {attributes} : (A, B) -> C`, followed by its regions.
    pub fn plain_op(&mut self) -> ParseResult {
        // With no operands the colon or a brace comes first, so the next op's results are never
        // taken for operands.
        let operands = self.operands()?;
        self.attr_dict()?;
        self.signature(&operands)?;
        while self.at("{") && !self.at("{-#") {
            self.region(&[])?;
        }
        Ok(())
    }
}
