//! Comparing the results that Tenon wrote to a folder with what the reference allows.
//!
//! A folder that is kept has, for each result, a text file with its type and a line for each
//! element. So its `repro.sh` can judge a later build.

use crate::element::Element;
use crate::reference::{Array, Value};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub fn result_file(index: usize) -> String {
    format!("result{index}.bin")
}

fn allowed_file(index: usize) -> String {
    format!("allowed{index}.txt")
}

/// Describes the first element that is not allowed.
pub fn first_fault(allowed: &[Array], folder: &Path) -> io::Result<Option<String>> {
    for (index, allowed) in allowed.iter().enumerate() {
        if let Some(fault) = compare(allowed, &fs::read(folder.join(result_file(index)))?) {
            return Ok(Some(format!("result {index}{fault}")));
        }
    }
    Ok(None)
}

fn compare(allowed: &Array, bytes: &[u8]) -> Option<String> {
    let size = allowed.element.bytes();
    if bytes.len() != allowed.values.len() * size {
        return Some(format!(
            " has {} bytes, and not {}",
            bytes.len(),
            allowed.values.len() * size
        ));
    }
    bytes
        .chunks(size)
        .zip(allowed.values.iter())
        .enumerate()
        .find_map(|(at, (bytes, expected))| {
            let bits = bytes
                .iter()
                .rev()
                .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let computed = allowed.element.decode(bits);
            (!expected.allows(computed))
                .then(|| format!(", element {at}, is {computed} and should be {expected}"))
        })
}

pub fn save(allowed: &[Array], folder: &Path) -> io::Result<()> {
    for (index, allowed) in allowed.iter().enumerate() {
        let mut file = BufWriter::new(File::create(folder.join(allowed_file(index)))?);
        writeln!(file, "{}", allowed.element)?;
        allowed
            .values
            .iter()
            .try_for_each(|value| writeln!(file, "{value}"))?;
        file.flush()?;
    }
    Ok(())
}

/// What [`save`] wrote, with each result flattened.
pub fn load(folder: &Path) -> io::Result<Vec<Array>> {
    let mut results = Vec::new();
    loop {
        let path = folder.join(allowed_file(results.len()));
        if !results.is_empty() && !path.exists() {
            return Ok(results);
        }
        let failure = |why: String| io::Error::other(format!("{}: {why}", path.display()));
        let text = fs::read_to_string(&path).map_err(|error| failure(error.to_string()))?;
        let mut lines = text.lines();
        let element = lines
            .next()
            .and_then(Element::named)
            .ok_or_else(|| failure("line 1 is no element type".into()))?;
        let parse = |(at, line)| {
            Value::parse(line, element).ok_or_else(|| failure(format!("line {at} is no {element}")))
        };
        let values = (2..)
            .zip(lines)
            .map(parse)
            .collect::<io::Result<Vec<_>>>()?;
        results.push(Array::new(&[values.len()], element, values));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::element::I64;
    use crate::reference::Real;

    fn fault(element: Element, allowed: Value, computed: Value) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        save(&[Array::filled(&[], element, allowed)], folder.path()).unwrap();
        fs::write(
            folder.path().join(result_file(0)),
            Array::filled(&[], element, computed).bytes(),
        )
        .unwrap();
        first_fault(&load(folder.path()).unwrap(), folder.path()).unwrap()
    }

    #[test]
    fn only_a_member_of_the_set_passes() {
        let passes = |allowed: Real, computed| {
            fault(Element::F32, allowed.into(), Value::float(computed)).is_none()
        };
        assert!(passes(Real::between(1.0, 2.0), 2.0) && !passes(Real::between(1.0, 2.0), 2.001));
        assert!(
            passes(Real::NAN, f64::NAN)
                && !passes(Real::NAN, 0.0)
                && !passes(Real::exactly(0.0), f64::NAN)
        );
        assert!(passes(Real::exactly(-0.0), -0.0) && !passes(Real::exactly(-0.0), 0.0));
        let [largest, next] = [i64::MAX, i64::MAX - 1].map(|number| Value::Integer(number.into()));
        assert_eq!(
            fault(I64, largest, next).unwrap(),
            "result 0, element 0, is 9223372036854775806 and should be 9223372036854775807"
        );
    }
}
