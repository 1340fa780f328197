//! Results in the caller's memory, and the example.

use crate::load;
use std::{env, fs, process::Command};
use tenon_runtime::{ElementType, ErrorKind, ResultBuffer, Tensor, TensorView, module::Buffer};
use tenon_test_modules::*;

#[test]
fn the_example_calls_a_module() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("add.tnm"), TestModule::add().bytes()).unwrap();
    let example = env::current_exe()
        .unwrap()
        .with_file_name("../examples/embed");
    let output = Command::new(example)
        .arg(folder.path().join("add.tnm"))
        .output()
        .expect("`cargo test` builds the example");
    let sums = "[2.0, 4.0, 6.0, 8.0]\n";
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        format!("@main(4xf32, 4xf32) -> (4xf32)\n{sums}{sums}")
    );
}

#[test]
fn a_kernel_writes_into_an_aligned_buffer_and_only_during_the_call() {
    let code = object(
        "KERNEL(place) { *B(int64_t, 0) = (int64_t)buffers[0]; }",
        &[],
    );
    let (result, bytes) = (Buffer::Result(0), constant(8));
    let body = [
        allocate(result, bytes),
        dispatch(0, &[(result, bytes)], &[], constant(1)),
        finish(&[]),
    ];
    let program =
        load(&TestModule::new(&[&code], &["place"]).function("main", "-> ui64", &body)).unwrap();
    let (function, mut room) = (
        program.default_function().unwrap(),
        Tensor::zeros(ElementType::U8, &[72]).unwrap(),
    );
    let start = room.view().bytes().as_ptr().addr() as u64;
    for offset in [0, 8] {
        let mut buffers = [ResultBuffer::new(&mut room.bytes_mut()[offset..])];
        function.call_into(&[], &mut buffers).unwrap();
        let written_at = buffers[0].view().unwrap().as_slice::<u64>().unwrap()[0];
        assert_eq!(written_at == start + offset as u64, offset == 0);
        assert_ne!(
            function.call(&[]).unwrap()[0]
                .view()
                .as_slice::<u64>()
                .unwrap()[0],
            start
        );
    }
}

#[test]
fn a_buffer_gets_the_declared_type_or_says_what_it_needs() {
    let program = load(&TestModule::new(&[], &[]).identity("main", "2xi64/i32")).unwrap();
    let (function, arguments) = (
        program.default_function().unwrap(),
        [TensorView::from_slice(&[2], &[-1i64, 7]).unwrap()],
    );
    let mut room = [0i64; 3];
    function
        .call_into(&arguments, &mut [ResultBuffer::from_slice(&mut room)])
        .unwrap();
    assert_eq!(room, [-1, 7, 0]);

    let mut short = [ResultBuffer::from_slice(&mut room[..1])];
    assert_eq!(
        function
            .call_into(&arguments, &mut short)
            .unwrap_err()
            .kind(),
        ErrorKind::InvalidArgument
    );
    assert!(short[0].needed() == Some((&[2], 16)) && short[0].view().is_none());
}
