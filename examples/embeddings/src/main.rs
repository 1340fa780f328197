//! Reads a sentence from each line of standard input, and prints its embedding as a line of JSON.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::{env, process::ExitCode};
use tenon_runtime::{Function, ModuleFile, Runtime, TensorView};
use tokenizers::{EncodeOptions, PaddingParams, Tokenizer};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A batch reads each weight once for all its sentences, but pads them all to the longest.
const MAX_BATCH: usize = 32;

fn main() -> ExitCode {
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> Result<()> {
    let paths: Vec<_> = env::args_os().skip(1).collect();
    let [module, tokenizer] = &paths[..] else {
        return Err("usage: embeddings MODEL.tnm TOKENIZER.json < SENTENCES".into());
    };
    let file =
        ModuleFile::open(module).map_err(|error| format!("{}: {error}", module.display()))?;
    let program = Runtime::new().load(file)?;
    let model = program.function("main")?;
    let tokenizer = tokenizers::from_file(tokenizer)
        .map_err(|error| format!("{}: {error}", tokenizer.display()))?;

    let (mut input, mut output) = (BufReader::new(io::stdin()), io::stdout().lock());
    loop {
        let sentences = read_batch(&mut input)?;
        if sentences.is_empty() {
            return Ok(());
        }
        for embedding in embed(model, &tokenizer, sentences)? {
            writeln!(output, "{embedding:?}")?;
        }
    }
}

/// Waits for one line, and adds those that have arrived with it. So a file goes through in batches,
/// and a client that sends one line gets its answer at once.
fn read_batch(input: &mut BufReader<impl Read>) -> io::Result<Vec<String>> {
    let mut sentences = Vec::new();
    while let Some(line) = input.lines().next() {
        sentences.push(line?);
        if sentences.len() == MAX_BATCH || !input.buffer().contains(&b'\n') {
            break;
        }
    }
    Ok(sentences)
}

fn embed(model: &Function, tokenizer: &Tokenizer, sentences: Vec<String>) -> Result<Vec<Vec<f32>>> {
    // One module serves every batch and length, so nothing is padded to a fixed size.
    let options = EncodeOptions::default().with_padding(PaddingParams::batch_longest());
    let encodings = tokenizer.encode(sentences, &options).wait()?;
    let length = encodings[0].len();
    let (mut ids, mut mask) = (Vec::new(), Vec::new());
    for encoding in &encodings {
        ids.extend(encoding.ids().iter().map(|&id| i64::from(id)));
        // A sentence without padding has no mask.
        let own_mask = encoding.attention_mask();
        mask.extend((0..length).map(|token| own_mask.map_or(1, |own| i64::from(own[token]))));
    }
    let types = vec![0i64; ids.len()];

    let shape = [encodings.len() as u64, length as u64];
    let results = model.call_named(&[
        ("input_ids", TensorView::from_slice(&shape, &ids)?),
        ("attention_mask", TensorView::from_slice(&shape, &mask)?),
        ("token_type_ids", TensorView::from_slice(&shape, &types)?),
    ])?;
    let hidden = results[model.result_position("last_hidden_state")?].view();
    let (&[_, _, width], Some(states)) = (hidden.shape(), hidden.as_slice::<f32>()) else {
        return Err("the model must give a vector of f32 for each token".into());
    };

    let width = width as usize;
    let sentences = states.chunks(length * width).zip(mask.chunks(length));
    Ok(sentences
        .map(|(states, mask)| pool(states, mask, width))
        .collect())
}

/// The mean of the tokens that are not padding, scaled to a length of 1. That scaling makes it
/// needless to divide their sum by their number.
fn pool(states: &[f32], mask: &[i64], width: usize) -> Vec<f32> {
    let mut sum = vec![0.0; width];
    let tokens = states.chunks(width).zip(mask);
    for (state, _) in tokens.filter(|&(_, &mask)| mask != 0) {
        for (total, value) in sum.iter_mut().zip(state) {
            *total += value;
        }
    }
    let norm = sum.iter().map(|value| value * value).sum::<f32>().sqrt();
    sum.iter().map(|value| value / norm).collect()
}
