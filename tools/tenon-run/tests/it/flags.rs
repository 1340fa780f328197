use clap::{Arg, ArgAction, ArgMatches, Command};
use std::fs;
use tenon_run::cli::Failure;

fn parse(arguments: &[&str]) -> Result<ArgMatches, Failure> {
    let run = Command::new("run")
        .arg(Arg::new("file"))
        .arg(Arg::new("input").long("input").action(ArgAction::Append))
        .arg(Arg::new("device").long("device"))
        .arg(Arg::new("o").short('o'))
        .arg(Arg::new("fast").long("fast").action(ArgAction::SetTrue));
    let line = ["tool", "run"].iter().chain(arguments).map(Into::into);
    Ok(
        tenon_run::cli::parse(Command::new("tool").subcommand(run), line)?
            .remove_subcommand()
            .unwrap()
            .1,
    )
}

fn values(arguments: &[&str], name: &str) -> Vec<String> {
    parse(arguments)
        .unwrap()
        .get_many(name)
        .into_iter()
        .flatten()
        .cloned()
        .collect()
}

#[test]
fn long_flags_take_one_dash_or_two_and_either_kind_of_value() {
    let line = [
        "-input=a",
        "--input=b=c",
        "-input",
        "-d",
        "--input",
        "@e",
        "--input",
        "-",
        "--input=",
    ];
    assert_eq!(values(&line, "input"), ["a", "b=c", "-d", "@e", "-", ""]);
    for line in [&["-o", "x"][..], &["-o=x"], &["--o", "x"]] {
        assert_eq!(values(line, "o"), ["x"]);
    }
}

#[test]
fn the_last_value_counts() {
    assert_eq!(values(&["--device=a", "--device=b"], "device"), ["b"]);
    assert!(
        parse(&["--fast=false", "-fast=true"])
            .unwrap()
            .get_flag("fast")
    );
    assert!(!parse(&["--fast", "--fast=false"]).unwrap().get_flag("fast"));
}

#[test]
fn nothing_after_two_dashes_is_a_flag() {
    assert_eq!(values(&["--", "@x"], "file"), ["@x"]);
    assert_eq!(values(&["-"], "file"), ["-"]);
}

#[test]
fn wrong_usage_has_status_two_and_a_suggestion() {
    let failure = parse(&["-devise=a"]).unwrap_err();
    assert_eq!(failure.status(), 2);
    assert!(failure.to_string().contains("'--device'"), "{failure}");
    assert_eq!(
        parse(&["--fast=maybe"]).unwrap_err().to_string(),
        "--fast takes true or false, not 'maybe'"
    );
    assert_eq!(parse(&["--device"]).unwrap_err().status(), 2);
    assert_eq!(parse(&["-help"]).unwrap_err().status(), 0);
}

#[test]
fn flag_files_nest_however_they_were_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (outer, inner) = (folder.path().join("outer"), folder.path().join("inner"));
    let utf16 = "\u{feff}--input='2xf32=1 2'\r\n# a comment\r\n--input @x.npy".encode_utf16();
    fs::write(&inner, utf16.flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    fs::write(
        &outer,
        format!("\u{feff}--input=é --flagfile {}\n", inner.display()),
    )
    .unwrap();
    for flag in ["@", "--flagfile=", "-flagfile="] {
        let line = [&format!("{flag}{}", outer.display()), "--input=z"];
        assert_eq!(values(&line, "input"), ["é", "2xf32=1 2", "@x.npy", "z"]);
    }
}

#[test]
fn bad_flag_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flags");
    let flag = format!("@{}", path.display());
    assert_eq!(parse(&[&flag]).unwrap_err().status(), 1);
    for (text, cause) in [
        (&flag[..], "name itself"),
        ("'a", "quote"),
        ("NUMPY\x01\0", "--input=@"),
    ] {
        fs::write(&path, text).unwrap();
        let message = parse(&[&flag]).unwrap_err().to_string();
        assert!(
            message.contains(cause) && message.contains(&flag[1..]),
            "{message}"
        );
    }
}
