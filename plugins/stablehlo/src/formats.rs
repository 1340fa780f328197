//! Knowing a file by its first bytes: a portable artifact's version, and the formats that models
//! come in besides MLIR.

use crate::dialect::{NEWEST_VERSION, OLDEST_VERSION};

const BYTECODE: &[u8] = b"ML\xefR";
const PRODUCER: &[u8] = b"StableHLO_v";

/// Longer than any real version, and short enough to quote a damaged one.
const MAX_VERSION_BYTES: usize = 40;
/// Formats are told apart by this much of a file's start, so a large model is not scanned.
const HEAD_BYTES: usize = 4096;
/// Enough of a zip's end for the list of a model's files.
const ZIP_DIRECTORY_BYTES: usize = 1 << 16;
/// A binary format has a control character within this many bytes, in a length or an offset.
const TEXT_SAMPLE_BYTES: usize = 64;

const FROM_ONNX: &str = "the plugin input_onnx reads those from opset 7 on";
const FROM_PYTORCH: &str =
    "load it in PyTorch, and give it to tenon.compile or export it with torch.onnx.export";
const FROM_TENSORFLOW: &str = "export StableHLO from the model that it was made from, with JAX or with TensorFlow's \
                               experimental_get_compiler_ir(stage='stablehlo')";
const FROM_ANY: &str = "export StableHLO from the model's code, with jax.export or with torchax";
const WEIGHTS: &str = "it holds no program; export StableHLO from the model's code, and give these tensors to --bind or --input";

/// An error says what the file is, and the way to one that can be read.
pub fn check(bytes: &[u8]) -> Result<(), String> {
    if let Some(header) = bytes.strip_prefix(BYTECODE) {
        // The version of the bytecode takes a byte.
        return header
            .get(1..)
            .and_then(|header| header.strip_prefix(PRODUCER))
            .map_or(Ok(()), check_version);
    }
    identify(bytes).map_or(Ok(()), |(what, remedy)| {
        Err(format!("this is {what}, and not MLIR: {remedy}"))
    })
}

fn check_version(header: &[u8]) -> Result<(), String> {
    // The reader says what is wrong with a header that ends early.
    let Some(length) = header.iter().position(|&byte| byte == 0) else {
        return Ok(());
    };
    let text = header[..length.min(MAX_VERSION_BYTES)]
        .escape_ascii()
        .to_string();
    let numbers: Option<Vec<u32>> = text.split('.').map(|number| number.parse().ok()).collect();
    let Some(version) = numbers.and_then(|numbers| <[u32; 3]>::try_from(numbers).ok()) else {
        return Err(format!(
            "the portable artifact is damaged: its version is '{text}'"
        ));
    };
    if version >= OLDEST_VERSION && version[..2] <= NEWEST_VERSION[..2] {
        return Ok(());
    }
    let [oldest, newest] = [OLDEST_VERSION, NEWEST_VERSION]
        .map(|[major, minor, patch]| format!("{major}.{minor}.{patch}"));
    Err(format!(
        "this is a portable artifact of StableHLO {text}, and this build reads versions {oldest} to {newest}; write it \
         for {newest} with serialize_portable_artifact, or as text"
    ))
}

/// No text in MLIR starts as any of these does.
fn identify(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    let has = |part: &[u8], word: &[u8]| part.windows(word.len()).any(|window| window == word);
    // A zip lists its files at its end.
    let lists = |word: &[u8]| {
        has(head, word)
            || has(
                &bytes[bytes.len().saturating_sub(ZIP_DIRECTORY_BYTES)..],
                word,
            )
    };
    let is_flatbuffer =
        |name: &[u8]| !is_text(head) && [4, 8].iter().any(|&at| head.get(at..at + 4) == Some(name));
    Some(match head {
        [b'P', b'K', 3, 4, ..] if lists(b"module.fb") => (IREE, FROM_SOURCE),
        [b'P', b'K', 3, 4, ..]
            if lists(b".pkl")
                || lists(b"archive_format")
                || lists(b"serialized_exported_program") =>
        {
            ("a PyTorch archive", FROM_PYTORCH)
        }
        [b'P', b'K', 3, 4, ..] if lists(b".weights.") => ("a Keras model", FROM_KERAS),
        [b'P', b'K', 3, 4, ..] if lists(b".npy") => ("a NumPy archive", WEIGHTS),
        [b'P', b'K', 3, 4, ..] => ("a zip archive", "unpack it"),
        [0x1f, 0x8b, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            ("a compressed file", "unpack it")
        }
        [0x80, 2..=5, ..] if !is_exported(bytes) => (
            "a Python pickle",
            "load it in Python, and export StableHLO with jax.export or with torchax",
        ),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => ("a NumPy array", WEIGHTS),
        [0x89, b'H', b'D', b'F', ..] => ("an HDF5 file, perhaps of Keras", FROM_KERAS),
        [b'G', b'G', b'U', b'F', ..] => ("a GGUF file", FROM_ANY),
        [0x7f, b'E', b'L', b'F', ..] => ("native code", FROM_SOURCE),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => ("a safetensors file", WEIGHTS),
        [b'\n'..=b'~', 0, b'\n'..=b'~', 0, b'\n'..=b'~', 0, ..] => {
            ("UTF-16 without a byte order mark", "save it as UTF-8")
        }
        _ if is_flatbuffer(b"IREE") => (IREE, FROM_SOURCE),
        _ if is_flatbuffer(b"TFL3") => ("a TensorFlow Lite model", FROM_TENSORFLOW),
        _ if is_flatbuffer(b"ET12") => ("an ExecuTorch program", FROM_ANY),
        _ if head.starts_with(b"HloModule ") => (
            "XLA's HLO as text",
            "ask JAX for StableHLO, with jax.jit(f).lower(x).as_text()",
        ),
        _ if is_text(head) => return None,
        _ if is_exported(bytes) => (
            "a serialized jax.export.Exported",
            "give the bytes of jax.export.deserialize(data).mlir_module_serialized",
        ),
        // Protocol buffers that start with a version. The next field is a SavedModel's graph, or
        // one of ONNX's.
        [0x08, 1, 0x12, ..] => ("a TensorFlow SavedModel", FROM_TENSORFLOW),
        [
            0x08,
            2..=32,
            0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42,
            ..,
        ] => ("an ONNX model", FROM_ONNX),
        _ => return None,
    })
}

const IREE: &str = "a module that IREE compiled";
const FROM_SOURCE: &str = "give the StableHLO that it was compiled from";
const FROM_KERAS: &str = "load it with Keras on JAX, and export StableHLO with jax.export";

fn is_text(head: &[u8]) -> bool {
    head.iter()
        .take(TEXT_SAMPLE_BYTES)
        .all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// A flatbuffer, which starts with a small offset, around an artifact.
fn is_exported(bytes: &[u8]) -> bool {
    let is_artifact = |at: &[u8]| at.starts_with(BYTECODE) && at.ends_with(PRODUCER);
    bytes.get(1..4) == Some(&[0; 3])
        && bytes
            .windows(BYTECODE.len() + 1 + PRODUCER.len())
            .any(is_artifact)
}
