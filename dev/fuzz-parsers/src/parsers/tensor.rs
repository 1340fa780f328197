//! Tensors, in files and as the value of `--input`. One that is accepted must be shown, saved and
//! read back the same.

use super::{Outcome, Parser, Trial, confined, files_below, in_checkout, write_new};
use crate::mutate;
use fastrand::Rng;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use tenon_runtime::ElementType;
use tenon_tensors::{Array, npy_header, parse, show};

/// A `.npy`, `.npz` or safetensors file.
pub struct ArrayFile;

impl Parser for ArrayFile {
    fn samples(&self) -> io::Result<Vec<Vec<u8>>> {
        let mut samples = Vec::new();
        for (&element, shape) in ElementType::ALL
            .iter()
            .zip([&[2, 3][..], &[], &[0, 2], &[2, 1, 2]].iter().cycle())
        {
            samples.push(npy(element, shape));
        }
        // Together the archives weigh as much as the plain files.
        let archives = archives()?;
        samples.extend(
            archives
                .iter()
                .cycle()
                .take(samples.len())
                .cloned()
                .collect::<Vec<_>>(),
        );
        Ok(samples)
    }

    fn mutate(&self, input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
        const WORDS: &str = "True False '>f4' '>c16' '|V1' '<V2' '|b1' '<f1' '|O' '<U3' '' é 3L () [] , null BOOL F4 \
            F6_E2M3 F8_E8M0 BF16 C64 U64 __metadata__";
        // Where the length of a header of text stands, which is then repaired.
        let length = match input[..] {
            [0x93, _, _, _, _, _, 1, _, _, _, ..] => 8..10,
            [_, _, 0, 0, 0, 0, 0, 0, b'{', ..] => 0..8,
            _ if random.u8(..8) > 0 => return mutate::bytes_in_place(input, donor, random),
            _ => return mutate::bytes(input, donor, random),
        };
        let end = length.end
            + usize::from(u16::from_le_bytes([
                input[length.start],
                input[length.start + 1],
            ]));
        let Some(mut header) = input
            .get(length.end..end)
            .filter(|_| random.u8(..4) > 0)
            .map(<[u8]>::to_vec)
        else {
            return mutate::bytes(input, donor, random);
        };
        mutate::text(&mut header, donor, WORDS, random);
        input[length.clone()].copy_from_slice(&header.len().to_le_bytes()[..length.len()]);
        input.splice(length.end..end, header);
    }

    fn start(&self) -> io::Result<Trial> {
        Ok(Box::new(|input| {
            write_new("array", input)?;
            let choice = input.iter().map(|&byte| usize::from(byte)).sum::<usize>();
            let wanted = ElementType::ALL
                .get(choice % (2 * ElementType::ALL.len()))
                .copied();
            let read = parse("@array".as_ref(), wanted).or_else(|why| {
                // The message lists an archive's keys.
                let Some((_, keys)) = why.split_once("with one of ") else {
                    return Err(why);
                };
                let keys: Vec<_> = keys.split(", ").collect();
                let value = format!("@array:{}", keys[choice % keys.len()]);
                parse(OsStr::from_bytes(&confined(value.as_bytes())), wanted)
            });
            judge(read)
        }))
    }
}

/// The value of `--input`.
pub struct Input;

impl Parser for Input {
    fn samples(&self) -> io::Result<Vec<Vec<u8>>> {
        let forms = [
            "2x2x{}=1 0 1 1",
            "{}=1",
            "3x0x{}",
            "2x1x2x{}=[[1, 1]][[0,1]]",
        ];
        let forms = ElementType::ALL.iter().zip(forms.iter().cycle());
        let mut samples: Vec<_> = forms
            .map(|(element, form)| form.replace("{}", element.name()))
            .collect();
        let others = [
            "4xf32=-1.5e-3 nan -inf 3.4028235e38",
            "3xf16=65504 6e-8 -0",
            "2xf8E8M0FNU=0.25 nan",
            "3xcomplex<f32>=1+2j (1e-3-4e+2j) -j",
            "2xcf128=1.5J 2",
            "2xi1=true False",
            "3xsi64=-9223372036854775808 0x7f +3",
            "@a.npy",
            "2x3xf32=@a.npy",
            "4xi16=@raw.bin",
            "@archive0:w",
            "2xf32=@archive1:b",
            "@-",
        ];
        samples.extend(others.iter().chain(&others).map(|&text| text.to_owned()));
        Ok(samples.into_iter().map(String::into_bytes).collect())
    }

    fn mutate(&self, input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
        const WORDS: &str = "nan -nan inf -inf infinity true j e E + - . 0x 0x- x = @ : , [ ] ( ) é \u{a0} si s \
            1e-400 1.7976931348623157e308 5e-324 -170141183460469231731687303715884105728 .npy .npz";
        mutate::text(input, donor, WORDS, random);
    }

    fn start(&self) -> io::Result<Trial> {
        write_new("a.npy", &npy(ElementType::F32, &[2, 3]))?;
        write_new("raw.bin", b"12345678")?;
        for (position, archive) in archives()?.iter().enumerate() {
            write_new(&format!("archive{position}"), archive)?;
        }
        Ok(Box::new(|input| {
            judge(parse(OsStr::from_bytes(&confined(input)), None))
        }))
    }
}

fn archives() -> io::Result<Vec<Vec<u8>>> {
    files_below(
        &in_checkout("tools/tenon-run/tests/fixtures"),
        &["npz", "safetensors"],
    )
}

fn npy(element: ElementType, shape: &[u64]) -> Vec<u8> {
    let mut file = npy_header(element, shape);
    file.extend(
        [1, 0, 0]
            .iter()
            .cycle()
            .take(element.tensor_bytes(shape).unwrap_or_default()),
    );
    file
}

fn judge(read: Result<Array, String>) -> io::Result<Outcome> {
    let array = match read {
        Ok(array) => array,
        Err(why) => return Ok(Outcome::Refused(why)),
    };
    let (element, shape, bytes) = (array.element(), array.shape(), array.bytes());
    if element.tensor_bytes(shape) != Some(bytes.len()) {
        return Ok(Outcome::Failed(format!(
            "{array} has {} bytes",
            bytes.len()
        )));
    }
    let shown = show(element, shape, bytes, 8).to_string();
    if bytes.len() <= 1024 {
        write_new("saved.npy", &[&npy_header(element, shape), bytes].concat())?;
        let again = parse("@saved.npy".as_ref(), Some(element));
        if !again.is_ok_and(|again| {
            (again.element(), again.shape(), again.bytes()) == (element, shape, bytes)
        }) {
            return Ok(Outcome::Failed(format!(
                "once saved, this reads back as another array: {shown}"
            )));
        }
    }
    Ok(Outcome::Accepted(format!("{:?}", element.kind())))
}
