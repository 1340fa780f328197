//! Respells the instructions that NVIDIA's assembler gets wrong. Each is valid PTX, and was seen to
//! give wrong results on an H100 or in the machine code of `ptxas` 13.0, which the driver holds too.
//!
//! This works on the text, since LLVM would turn any other form of them back into these.

/// The PTX with each such instruction replaced by a block that means the same.
pub fn apply(ptx: &str) -> String {
    let respell = |line: &str| {
        let statement = line.trim().strip_suffix(';')?;
        let block = narrow_store(statement).or_else(|| change_of_sign(statement))?;
        Some(format!("\t{{ {block}; }}\n"))
    };
    let lines = ptx.split_inclusive('\n');
    lines
        .map(|line| respell(line).unwrap_or_else(|| line.into()))
        .collect()
}

/// `st.b32 [a], %rd1` stores the low half of a register. But if a float instruction wrote that, the
/// assembler stores its *value*, as an integer. So another instruction takes the low bits first. It
/// gets the stores of vectors right.
fn narrow_store(statement: &str) -> Option<String> {
    let (store, source) = statement.rsplit_once("], ")?;
    let instruction = store.split_whitespace().find(|it| it.starts_with("st."))?;
    let stored: u32 = instruction.rsplit('.').next()?.get(1..)?.parse().ok()?;
    let held = match source.trim_end_matches(|it: char| it.is_ascii_digit()) {
        "%rd" => 64,
        "%r" => 32,
        "%rs" => 16,
        _ => return None,
    };
    // No register has eight bits.
    let bits = stored.max(16);
    let low = format!("%low{bits}");
    let take_low_bits = if bits < held {
        format!("cvt.u{bits}.u{held} {low}, {source}")
    } else if stored < held {
        format!("and.b16 {low}, {source}, 255")
    } else {
        return None;
    };
    Some(format!(
        ".reg .b{bits} {low}; {take_low_bits}; {store}], {low}"
    ))
}

/// The assembler folds `neg` and `abs` into what uses them. For `sm_90` it then loses the sign in
/// `max(max(a, -b), c)`, and in 16 bits it does not wrap -32768 before a conversion.
fn change_of_sign(statement: &str) -> Option<String> {
    let (instruction, operands) = statement.split_once(char::is_whitespace)?;
    let (to, from) = operands.trim().split_once(", ")?;
    match instruction.split_once(".s")? {
        ("neg", bits @ ("16" | "32")) => Some(format!(
            "not.b{bits} {to}, {from}; add.s{bits} {to}, {to}, 1"
        )),
        ("abs", "16") => Some(format!(
            ".reg .b32 %wide32; cvt.s32.s16 %wide32, {from}; abs.s32 %wide32, %wide32; \
             cvt.u16.u32 {to}, %wide32"
        )),
        _ => None,
    }
}
