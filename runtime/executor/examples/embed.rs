//! Calls the main function of a module whose arguments and results are f32 tensors of static size.
//! Each argument counts up from 1.
//!
//! `cargo run -p tenon-runtime --example embed -- model.tnm`

use std::{env, error::Error, process::ExitCode};
use tenon_runtime::{ModuleFile, ResultBuffer, Runtime, TensorView, module::TensorType};

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let path = env::args_os().nth(1).ok_or("usage: embed MODULE")?;
    let program = Runtime::new().load(ModuleFile::open(path)?)?;
    let function = program.default_function()?;
    let signature = function.signature();
    println!("{signature}");

    let inputs = counting(&signature.arguments)?;
    let arguments = inputs
        .iter()
        .map(|(shape, values)| TensorView::from_slice(shape, values));
    let arguments = arguments.collect::<Result<Vec<_>, _>>()?;

    // The runtime may own the results,
    for result in function.call(&arguments)? {
        println!(
            "{:?}",
            result
                .view()
                .as_slice::<f32>()
                .ok_or("a result is not f32")?
        );
    }

    // or write them into memory of ours.
    let mut outputs = counting(&signature.results)?;
    let mut buffers: Vec<_> = outputs
        .iter_mut()
        .map(|(_, values)| ResultBuffer::from_slice(values))
        .collect();
    function.call_into(&arguments, &mut buffers)?;
    drop(buffers);
    outputs
        .iter()
        .for_each(|(_, values)| println!("{values:?}"));
    Ok(())
}

/// A shape and its elements.
type Values = (Vec<u64>, Vec<f32>);

fn counting(types: &[TensorType]) -> Result<Vec<Values>, &'static str> {
    let values = |ty: &TensorType| {
        let shape = ty.static_shape().ok_or("a size is dynamic")?;
        let values = (1..=shape.iter().product())
            .map(|value: u64| value as f32)
            .collect();
        Ok((shape, values))
    };
    types.iter().map(values).collect()
}
