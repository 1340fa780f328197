//! Too little memory, a full disk, a closed pipe, signals, and files that change during a run.

use crate::{Folder, npy};
use std::{
    fs::{self, File},
    io::Write,
    os::unix::process::ExitStatusExt,
    process::{Command, Output, Stdio},
};
use tenon_runtime::{
    ElementType,
    module::{BlobId, Buffer::*, ExternalTensor, Instruction},
};
use tenon_test_modules::*;

impl Folder {
    /// A script in which `run` is `tenon-run run`.
    fn script(&self, script: &str) -> Command {
        let (mut shell, script) = (
            Command::new("sh"),
            format!("run() {{ exec \"$0\" run \"$@\"; }}; {script}"),
        );
        shell
            .current_dir(self.path(""))
            .args(["-c", &script, env!("CARGO_BIN_EXE_tenon-run")]);
        shell.stdout(Stdio::piped()).stderr(Stdio::piped());
        shell
    }

    #[track_caller]
    fn refusal(&self, script: &str) -> String {
        let output = self.script(script).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{script}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// Runs a module whose last argument comes through a pipe, and gives `meanwhile` the process
    /// when it asks for that.
    fn paused(&self, arguments: &str, meanwhile: impl FnOnce(u32, File)) -> Output {
        assert!(
            self.script("rm -f pipe; mkfifo pipe")
                .status()
                .unwrap()
                .success()
        );
        let child = self
            .script(&format!("run {arguments} --input=@pipe"))
            .spawn()
            .unwrap();
        meanwhile(child.id(), File::create(self.path("pipe")).unwrap());
        child.wait_with_output().unwrap()
    }
}

/// Each function wants as many bytes as its argument says, in another place, and touches none.
fn greedy() -> TestModule {
    let bytes = register(0);
    let read = Instruction::Read {
        result: tenon_runtime::module::Register(0),
        from: start(Argument(0)),
        bytes: 8,
    };
    let mut with_scratch = dispatch(0, &[], &[], constant(1));
    if let Instruction::Dispatch { scratch_bytes, .. } = &mut with_scratch {
        *scratch_bytes = bytes;
    }
    let signal = |buffer| {
        vec![ExternalTensor {
            address: start(buffer),
            element: ElementType::ComplexF32,
            shape: vec![constant(20_000_003)],
        }]
    };
    let fft = Instruction::External {
        name: "fft".into(),
        parameters: vec![1],
        arguments: signal(Temporary(0)),
        results: signal(Temporary(1)),
    };
    let both = [
        read.clone(),
        allocate(Temporary(0), bytes),
        allocate(Temporary(1), bytes),
    ];
    let mut module = TestModule::new(&[&object("KERNEL(idle) {}", &[])], &["idle"])
        .function("arena", "i64 ->", &[finish(&[])])
        .function(
            "result",
            "i64 -> ?xi8",
            &[read.clone(), allocate(Result(0), bytes), finish(&[bytes])],
        )
        .function(
            "temporaries",
            "i64 ->",
            &[&both[..], &[finish(&[])]].concat(),
        )
        .function("scratch", "i64 ->", &[read, with_scratch, finish(&[])])
        .function("fft", "i64 ->", &[&both[..], &[fft, finish(&[])]].concat());
    module.module.targets[0].functions[0].arena_bytes = 1 << 31;
    module
}

#[test]
fn too_much_memory_is_an_error_that_names_its_use() {
    let folder = Folder::new();
    folder.write("greedy.tnm", greedy().bytes());
    let cases = [
        (
            "--function=arena --input=i64=0",
            "@arena: the arena: cannot allocate 2147483648 bytes",
        ),
        (
            "--function=result --input=i64=2000000000",
            "@result: result 0: cannot allocate 2000000000 bytes",
        ),
        (
            "--function=temporaries --input=i64=600000000",
            "@temporaries: temporary 1: cannot allocate 600000000 bytes",
        ),
        (
            "--function=scratch --input=i64=2000000000",
            "a kernel's scratch: cannot allocate 2000000000 bytes",
        ),
        (
            "--function=fft --input=i64=160000024",
            "@fft: the workspace of fft: cannot allocate",
        ),
        (
            "--function=result --input=500x1000x1000xf32=1",
            "cannot allocate 2000000000 bytes",
        ),
    ];
    for (arguments, message) in cases {
        let capped = folder.refusal(&format!("ulimit -v 1000000; run greedy.tnm {arguments}"));
        assert!(capped.contains(message), "{capped}");
        let limited = folder.refusal(&format!(
            "export TENON_MEMORY_MEGABYTES=1000; run greedy.tnm {arguments}"
        ));
        assert!(
            limited.contains(message) && limited.contains("TENON_MEMORY_MEGABYTES allows 1000 MiB"),
            "{limited}"
        );
    }
    assert!(
        folder
            .refusal("run greedy.tnm --function=result --input=i64=-8")
            .contains("a size is -8")
    );
    assert!(
        folder
            .refusal("run greedy.tnm --function=result --input=4294967296x4294967296xi8")
            .contains("larger than any")
    );
}

/// Linux would grant each of the two, and kill the process when it filled them.
#[test]
fn buffers_that_fit_one_by_one_are_refused_together() {
    let (folder, memory) = (Folder::new(), fs::read_to_string("/proc/meminfo").unwrap());
    let totals = memory
        .lines()
        .filter(|line| line.starts_with("MemTotal:") || line.starts_with("SwapTotal:"));
    let kibibytes: u64 = totals
        .map(|line| {
            line.split_whitespace()
                .nth(1)
                .unwrap()
                .parse::<u64>()
                .unwrap()
        })
        .sum();
    folder.write("greedy.tnm", greedy().bytes());
    let error = folder.refusal(&format!(
        "run greedy.tnm --function=temporaries --input=i64={}",
        kibibytes * 600
    ));
    assert!(error.ends_with("MiB of memory are available\n"), "{error}");
}

#[test]
fn a_failed_or_killed_write_leaves_the_old_files() {
    let folder = Folder::new();
    folder.identity("4xi8 100000xi8");
    folder.write("small.npy", "old");
    folder.write("large.npy", "old");
    let run = "run same.tnm --input=4xi8=1 --input=100000xi8=1 --output=@small.npy --output";
    let error = folder.refusal(&format!("trap '' XFSZ; ulimit -f 8; {run}=@large.npy"));
    assert!(
        error.starts_with("error: cannot write large.npy: File too large"),
        "{error}"
    );
    assert!(
        folder
            .refusal(&format!("{run}=@/dev/full"))
            .contains("No space left on device")
    );
    assert!(
        !folder
            .script(&format!("ulimit -c 0; ulimit -f 8; {run}=@large.npy"))
            .status()
            .unwrap()
            .success()
    );
    for name in ["small.npy", "large.npy"] {
        assert_eq!(fs::read(folder.path(name)).unwrap(), b"old");
    }
}

#[test]
fn a_full_or_closed_standard_output_is_a_plain_failure() {
    let folder = Folder::new();
    for line in [
        "run add.tnm --input=4xf32 --input=4xf32",
        "bench add.tnm --benchmark_min_time=1x",
        "inspect add.tnm",
    ] {
        let error = folder.refusal(&format!("exec \"$0\" {line} >/dev/full"));
        assert!(
            error.starts_with("error: cannot write standard output: No space left"),
            "{error}"
        );
        let (_, closed) = std::io::pipe().unwrap();
        let output = folder
            .script(&format!("exec \"$0\" {line}"))
            .stdout(closed)
            .output()
            .unwrap();
        assert!(
            matches!(output.status.code(), Some(0 | 1)) && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn a_signal_ends_an_endless_run_and_leaves_no_file() {
    let folder = Folder::new();
    folder.write(
        "endless.tnm",
        TestModule::new(&[], &[])
            .function("main", "i8 -> i8", &[Instruction::Jump { to: 0 }])
            .bytes(),
    );
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let output = folder.paused("endless.tnm --output=@out.npy", |process, mut pipe| {
            pipe.write_all(&npy(1, "|i1", "False", "()", &[0])).unwrap();
            // SAFETY: it takes two integers, and the process is this test's child.
            unsafe { libc::kill(process as i32, signal) };
        });
        assert_eq!(output.status.signal(), Some(signal));
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);
    }
}

#[test]
fn a_module_and_an_input_may_be_truncated_once_they_are_open() {
    let folder = Folder::new();
    for bytes in [5000, 2_000_000] {
        let (size, tensor) = (constant(bytes as i64), format!("{bytes}xi8"));
        let moves = [(Constant(BlobId(1)), Result(0)), (Argument(0), Result(1))];
        let body: Vec<_> = moves
            .iter()
            .flat_map(|&(from, to)| [allocate(to, size), copy(from, to, size)])
            .collect();
        let signature = format!("{tensor} i8 -> {tensor} {tensor}");
        let mut module = TestModule::new(&[], &[]).function(
            "main",
            &signature,
            &[body, vec![finish(&[])]].concat(),
        );
        module.blobs.push(vec![3; bytes]);
        folder.write("model.tnm", module.bytes());
        let header =
            format!(r#"{{"x":{{"dtype":"I8","shape":[{bytes}],"data_offsets":[0,{bytes}]}}}}"#);
        folder.write(
            "x.safetensors",
            [
                &header.len().to_le_bytes(),
                header.as_bytes(),
                &vec![4; bytes],
            ]
            .concat(),
        );
        let output = folder.paused(
            "model.tnm --output=@w.bin --output=@x.bin --input=@x.safetensors",
            |_, mut pipe| {
                ["model.tnm", "x.safetensors"]
                    .iter()
                    .for_each(|name| folder.write(name, ""));
                pipe.write_all(&npy(1, "|i1", "False", "()", &[0])).unwrap();
            },
        );
        assert!(output.status.success(), "{output:?}");
        assert!(
            [("w.bin", 3), ("x.bin", 4)]
                .iter()
                .all(|&(name, value)| fs::read(folder.path(name)).unwrap() == vec![value; bytes])
        );
    }
}
