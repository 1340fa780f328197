use std::{fs, io::Write, os::unix::fs::symlink};
use tenon_run::cli::OutputFile;

#[test]
fn a_file_changes_only_when_committed() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("out"), folder.path().join("link"));
    fs::write(&path, "old").unwrap();
    symlink(&path, &link).unwrap();

    let mut abandoned = OutputFile::create(&path).unwrap();
    abandoned.write_all(&[b'x'; 100_000]).unwrap();
    drop(abandoned);
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);

    let mut file = OutputFile::create(&link).unwrap();
    file.write_all(b"new").unwrap();
    file.commit().unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"new");
    assert!(link.is_symlink());
}

#[test]
fn failures_name_the_file() {
    let missing = OutputFile::create("/no/such/folder/out").err().unwrap();
    assert_eq!(
        missing.to_string(),
        "cannot write /no/such/folder/out: No such file or directory (os error 2)"
    );

    let mut full = OutputFile::create("/dev/full").unwrap();
    full.write_all(b"x").unwrap();
    assert!(
        full.commit()
            .unwrap_err()
            .to_string()
            .starts_with("cannot write /dev/full: No space")
    );
}
