//! Tensors as text and as `.npy` files.

use crate::{Folder, npy};
use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt};
use tenon_runtime::ElementType;
use tenon_tensors::parse as parse_tensor;

#[test]
fn text_is_read_and_printed() {
    let cases = [
        ("2x2xf32", "[[1, 2.5], [3, 4]]", "[1 2.5][3 4]"),
        ("2x1x2xf32", "nan -inf 1e20 -0", "[[NAN -INF]][[1E+20 -0]]"),
        (
            "4xf64",
            "0.0001 1e-5 999999.5 123456",
            "0.0001 1E-05 1E+06 123456",
        ),
        ("3xi1", "01 00 true", "1 0 1"),
        ("2xi4", "-8 7", "-8 7"),
        ("ui64", "18446744073709551615", "18446744073709551615"),
        ("2xbf16", "0.1", "0.100098 0.100098"),
        ("2xf8E4M3FN", "448 nan", "448 NAN"),
        (
            "4xcomplex<f32>",
            "1+2j -1e-3-1e+2j 3 -2j",
            "1+2j -0.001-100j 3+0j 0-2j",
        ),
        ("2x0xf32", "", ""),
    ];
    let folder = Folder::new();
    folder.identity(&cases.map(|case| case.0).join(" "));
    let (_, output) = folder.call(&format!(
        "run same.tnm {}",
        cases
            .map(|(ty, text, _)| format!("'--input={ty}={text}' "))
            .concat()
    ));
    assert_eq!(
        output.lines().skip(2).step_by(2).collect::<Vec<_>>(),
        cases.map(|(ty, _, shown)| format!("{ty}={shown}"))
    );
}

#[test]
fn every_type_survives_a_file() {
    let (folder, all) = (Folder::new(), ElementType::ALL);
    folder.identity(
        &all.iter()
            .map(|element| format!("2x{element} "))
            .collect::<String>(),
    );
    let flags = |flag: fn(&ElementType) -> String| all.iter().map(flag).collect::<String>();
    let first = flags(|it| format!("'--input=2x{it}=1' '--output=@{it}.npy' "));
    let second = flags(|it| format!("'--input=@{it}.npy' '--expected_output=2x{it}=1' "));
    folder.transcript(
        0,
        &[
            &format!("run same.tnm {first}"),
            &format!("run same.tnm {second}"),
        ],
    );
    let header = format!(
        "{:117}\n",
        "{'descr': '<V2', 'fortran_order': False, 'shape': (2,), }"
    );
    assert_eq!(
        fs::read(folder.path("bf16.npy")).unwrap(),
        [
            b"\x93NUMPY\x01\0v\0",
            header.as_bytes(),
            b"\x80\x3f\x80\x3f"
        ]
        .concat()
    );
}

#[test]
fn any_order_and_version_is_read() {
    let folder = Folder::new();
    let read = |file: Vec<u8>, wanted| {
        folder.write("a.npy", file);
        let tensor = parse_tensor(
            format!("@{}", folder.path("a.npy").display()).as_ref(),
            wanted,
        )?;
        Ok::<_, String>((tensor.to_string(), tensor.bytes().to_vec()))
    };
    let is = |ty: &str, bytes: &[u8]| Ok((ty.to_owned(), bytes.to_vec()));
    let counting: Vec<u8> = (0..12).collect();
    assert_eq!(
        read(npy(2, "|u1", "True", "(2, 3, 2)", &counting), None),
        is("2x3x2xui8", &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11])
    );
    assert_eq!(
        read(npy(3, ">c8", "False", "()", &counting), None),
        is("complex<f32>", &[3, 2, 1, 0, 7, 6, 5, 4])
    );
    assert_eq!(
        read(npy(1, "<f4", "True", "(0L, 3L)", &[]), None),
        is("0x3xf32", &[])
    );
    assert_eq!(
        read(npy(1, "|b1", "False", "(2,)", &[0, 2]), None),
        is("2xi1", &[0, 1])
    );
    assert_eq!(
        read(
            npy(1, "<V1", "False", "(1,)", &[0xf]),
            Some(ElementType::I4)
        ),
        is("1xi4", &[0xff])
    );
    assert!(
        read(
            npy(1, "|i1", "False", "(1,)", &[0xf]),
            Some(ElementType::I4)
        )
        .unwrap_err()
        .contains("15, which does not fit")
    );
}

fn mutate(random: &mut fastrand::Rng, clean: &[u8]) -> Vec<u8> {
    const ALPHABET: &[u8] = b"0123456789xXeEjJ+-.,:=()[]{}<>|'\" fiucVLT\0\xff\xc3";
    let mut bytes = clean.to_vec();
    for _ in 0..random.usize(1..4) {
        let (position, byte) = (
            random.usize(..bytes.len()),
            ALPHABET[random.usize(..ALPHABET.len())],
        );
        match random.u8(..4) {
            0 => bytes.insert(position, byte),
            1 => _ = bytes.remove(position),
            _ => bytes[position] = byte,
        }
    }
    bytes
}

#[test]
fn mutated_text_and_files_are_read_or_refused() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(3));
    let texts = [
        "2x2xf32=[1 2.5][nan -1e3]",
        "2xcomplex<f64>=1+2j (-3e-1j)",
        "3xui4=0xf,1,2",
        "f8E8M0FNU=4e2",
        "2xf16=-1e-7",
    ];
    let files = [
        npy(1, ">f4", "True", "(2, 3)", &[1; 400]),
        npy(3, "|V1", "False", "(4,)", &[1; 4]),
    ];
    let (file_flag, mut accepted) = (format!("@{}", folder.path("a.npy").display()), [0; 2]);
    for round in 0..30_000 {
        let text = mutate(&mut random, texts[round % texts.len()].as_bytes());
        accepted[0] += usize::from(parse_tensor(OsStr::from_bytes(&text), None).is_ok());
        if round < 5000 {
            let _ = fs::remove_file(folder.path("a.npy"));
            folder.write("a.npy", mutate(&mut random, &files[round % 2]));
            accepted[1] +=
                usize::from(parse_tensor(file_flag.as_ref(), Some(ElementType::I2)).is_ok());
        }
    }
    assert!(accepted.iter().all(|&count| count > 100), "{accepted:?}");
}
