//! Reading a module's text: directives, variables, and statements for the decoder.

use super::decode::{Operand, Statement, decode};
use super::{Guard, Instruction, Kernel, Module, Register, Start, TABLE_WINDOW};
use std::collections::HashMap;

type Result<T> = std::result::Result<T, String>;

pub fn parse(text: &str) -> Result<Module> {
    let mut parser = Parser {
        tokens: tokens(text),
        ..Parser::default()
    };
    parser
        .module()
        .map_err(|why| format!("line {}: {why}", parser.line))
}

/// Words and single marks with their lines, last first.
fn tokens(text: &str) -> Vec<(usize, &str)> {
    let mut tokens = Vec::new();
    for (line, text) in text.lines().enumerate() {
        let mut rest = text.split("//").next().unwrap_or_default().trim();
        while !rest.is_empty() {
            let word = rest
                .find(|c: char| !c.is_ascii_alphanumeric() && !"_$%.:".contains(c))
                .unwrap_or(rest.len());
            let (token, after) = rest.split_at(rest.ceil_char_boundary(word.max(1)));
            tokens.push((line + 1, token));
            rest = after.trim_start();
        }
    }
    tokens.reverse();
    tokens
}

#[derive(Default)]
struct Parser<'t> {
    tokens: Vec<(usize, &'t str)>,
    line: usize,
    kernel: Kernel,
    /// The address of each variable and parameter in its own space.
    symbols: HashMap<&'t str, u64>,
    /// The names for dynamic shared memory.
    dynamic: Vec<&'t str>,
    registers: HashMap<&'t str, Register>,
    constants: HashMap<u64, Register>,
}

impl<'t> Parser<'t> {
    fn module(&mut self) -> Result<Module> {
        let mut module = Module {
            version: 0,
            target: 0,
            kernels: Vec::new(),
        };
        while !self.tokens.is_empty() {
            match self.next()? {
                ".version" => module.version = number(&self.next()?.replace('.', ""))? as u32,
                ".target" => module.target = number(self.next()?.trim_start_matches("sm_"))? as u32,
                ".address_size" => self.expect("64")?,
                ".visible" | ".weak" | ".extern" => {}
                ".entry" => module.kernels.push(self.entry(module.target)?),
                space @ (".shared" | ".const" | ".global") => self.variable(space)?,
                other => return Err(format!("unknown directive {other}")),
            }
        }
        Ok(module)
    }

    fn entry(&mut self, target: u32) -> Result<Kernel> {
        self.kernel.name = self.next()?.into();
        self.expect("(")?;
        while !self.eat(")") {
            self.expect(".param")?;
            let bytes = self.element_bytes()?;
            while self.eat(".ptr")
                || self.eat(".global")
                || self.eat(".align") && self.next().is_ok()
            {}
            let end = self
                .kernel
                .parameters
                .last()
                .map_or(0, |(offset, bytes)| offset + bytes);
            let (name, offset) = (self.next()?, end.next_multiple_of(bytes));
            self.symbols.insert(name, offset as u64);
            self.kernel.parameters.push((offset, bytes));
            self.eat(",");
        }
        while !self.eat("{") {
            let (directive, mut sizes) = (self.next()?, [1; 3]);
            for size in &mut sizes {
                *size = number(self.next()?)? as u32;
                if !self.eat(",") {
                    break;
                }
            }
            match directive {
                ".reqntid" => self.kernel.required_block = Some(sizes),
                ".maxntid" => self.kernel.most_threads = Some(sizes.iter().product()),
                ".minnctapersm" | ".maxnreg" => {}
                _ => return Err(format!("unknown directive {directive}")),
            }
        }
        self.body(target)?;
        self.registers.clear();
        self.constants.clear();
        let next = Kernel {
            tables: self.kernel.tables.clone(),
            ..Kernel::default()
        };
        Ok(std::mem::replace(&mut self.kernel, next))
    }

    fn body(&mut self, target: u32) -> Result<()> {
        let (mut depth, mut labels, mut statements) = (1, HashMap::new(), Vec::new());
        while depth > 0 {
            match self.next()? {
                "{" => depth += 1,
                "}" => depth -= 1,
                ".reg" | ".pragma" => while self.next()? != ";" {},
                space @ (".shared" | ".local") => self.variable(space)?,
                label if label.ends_with(':') => {
                    _ = labels.insert(label.trim_end_matches(':'), statements.len())
                }
                first => statements.push(self.statement(first)?),
            }
        }
        for (line, guard, mut statement) in statements {
            self.line = line;
            if let (&["bra", ..], [Operand::Label(label, at)]) =
                (&statement.words[..], &mut statement.operands[..])
            {
                *at = *labels
                    .get(label)
                    .ok_or_else(|| format!("unknown label {label}"))?;
            }
            let action = decode(&statement, target);
            let action = action
                .ok_or_else(|| format!("unknown instruction {}", statement.words.join(".")))?;
            self.kernel.code.push(Instruction {
                line,
                guard,
                action,
            });
        }
        Ok(())
    }

    /// `.align 4 .b8 name[16] = {1, 2};`
    fn variable(&mut self, space: &str) -> Result<()> {
        let alignment = if self.eat(".align") {
            number(self.next()?)? as usize
        } else {
            8
        };
        let (element, name, mut count) = (self.element_bytes()?, self.next()?, 1);
        if self.eat("[") {
            if self.eat("]") {
                self.dynamic.push(name);
                return self.expect(";");
            }
            count = number(self.next()?)? as usize;
            self.expect("]")?;
        }
        let mut data = Vec::new();
        while !self.eat(";") {
            if !["=", "{", ",", "}"].iter().any(|mark| self.eat(mark)) {
                data.extend(&self.signed()?.to_le_bytes()[..element]);
            }
        }
        data.resize(element * count, 0);
        let place = |end: &mut usize| {
            *end = end.next_multiple_of(alignment) + data.len();
            (*end - data.len()) as u64
        };
        let address = match space {
            ".shared" => place(&mut self.kernel.shared_bytes),
            ".local" => place(&mut self.kernel.local_bytes),
            _ => {
                let start = place(&mut self.kernel.tables.len());
                self.kernel.tables.resize(start as usize, 0);
                self.kernel.tables.extend(&data);
                TABLE_WINDOW + start
            }
        };
        self.symbols.insert(name, address);
        Ok(())
    }

    fn statement(&mut self, mut first: &'t str) -> Result<(usize, Option<Guard>, Statement<'t>)> {
        let (line, mut guard, mut operands) = (self.line, None, Vec::new());
        if first == "@" {
            let wanted = !self.eat("!");
            guard = Some((self.value()?, wanted));
            first = self.next()?;
        }
        while !self.eat(";") {
            operands.push(if first.starts_with("bra") {
                Operand::Label(self.next()?, 0)
            } else {
                self.operand()?
            });
            self.eat(",");
        }
        Ok((
            line,
            guard,
            Statement {
                words: first.split('.').collect(),
                operands,
            },
        ))
    }

    fn operand(&mut self) -> Result<Operand<'t>> {
        if self.eat("[") {
            let base = self.value()?;
            let offset = if self.eat("+") { self.signed()? } else { 0 };
            return self.expect("]").map(|()| Operand::Address(base, offset));
        }
        let mut list = Vec::new();
        if self.eat("{") {
            while !self.eat("}") {
                list.push(self.value()?);
                self.eat(",");
            }
            return Ok(Operand::List(list));
        }
        let first = self.value()?;
        Ok(if self.eat("|") {
            Operand::List(vec![first, self.value()?])
        } else {
            Operand::One(first)
        })
    }

    /// A register, an immediate or the address of a variable.
    fn value(&mut self) -> Result<Register> {
        let name = self.tokens.last().map_or("", |token| token.1);
        let constant = if name.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
            Some(self.signed()?)
        } else if self.next().map(|name| self.dynamic.contains(&name))? {
            Some(self.kernel.shared_bytes.next_multiple_of(16) as u64)
        } else {
            self.symbols.get(name).copied()
        };
        let axis = || {
            ["x", "y", "z"]
                .iter()
                .position(|axis| name.ends_with(axis))
                .unwrap_or(0)
        };
        let start = match (constant, name.split_once('.').map_or(name, |parts| parts.0)) {
            (Some(value), _) => Start::Constant(value),
            (_, "%tid") => Start::Thread(axis()),
            (_, "%ntid") => Start::BlockSize(axis()),
            (_, "%ctaid") => Start::Block(axis()),
            (_, "%nctaid") => Start::GridSize(axis()),
            (_, "%laneid") => Start::Lane,
            (_, "WARP_SZ") => Start::Constant(32),
            (_, "_" | "tmp" | "%SP" | "%SPL") => Start::Arbitrary,
            _ if name.ends_with(|c: char| c.is_ascii_digit()) && name.starts_with('%') => {
                Start::Arbitrary
            }
            _ => return Err(format!("unknown name {name}")),
        };
        let add = || {
            self.kernel.registers.push(start);
            self.kernel.registers.len() - 1
        };
        Ok(match constant {
            Some(value) => *self.constants.entry(value).or_insert_with(add),
            None => *self.registers.entry(name).or_insert_with(add),
        })
    }

    fn element_bytes(&mut self) -> Result<usize> {
        Ok(number(self.next()?.get(2..).unwrap_or_default())? as usize / 8)
    }

    fn signed(&mut self) -> Result<u64> {
        let negative = self.eat("-");
        number(self.next()?).map(|value| {
            if negative {
                value.wrapping_neg()
            } else {
                value
            }
        })
    }

    fn next(&mut self) -> Result<&'t str> {
        let token;
        (self.line, token) = self.tokens.pop().ok_or("the text ends early")?;
        Ok(token)
    }

    fn eat(&mut self, wanted: &str) -> bool {
        self.tokens.last().is_some_and(|token| token.1 == wanted) && self.next().is_ok()
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.eat(wanted) {
            Ok(())
        } else {
            Err(format!("expected {wanted}"))
        }
    }
}

/// An integer, or the bits of a float.
fn number(word: &str) -> Result<u64> {
    let digits = word.trim_end_matches('U');
    let hexadecimal = ["0x", "0X", "0f", "0F", "0d", "0D"]
        .iter()
        .find_map(|prefix| digits.strip_prefix(prefix));
    let value =
        hexadecimal.map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16));
    value.map_err(|_| format!("{word} is not a number"))
}
