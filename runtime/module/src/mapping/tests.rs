use super::*;
use std::{
    fs::{self, Permissions},
    io::{Read, Write},
    os::unix::fs::PermissionsExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};
use tempfile::TempPath;

const BYTES: usize = 3_000_001;

/// A file of sevens. The tests take turns, since a child would inherit another's open writer, and
/// so keep it from getting a lease.
fn sevens() -> (TempPath, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    fs::write(&path, vec![7; BYTES]).unwrap();
    (path, turn)
}

fn open(path: &Path) -> Arc<MappedFile> {
    MappedFile::open(&File::open(path).unwrap()).unwrap()
}

fn is_whole(mapped: &MappedFile) -> bool {
    **mapped == vec![7; BYTES]
}

/// The KiB of a file that this process has resident, if it has it mapped.
fn resident(path: &Path) -> Option<usize> {
    let maps = fs::read_to_string("/proc/self/smaps").unwrap();
    let (_, entry) = maps.split_once(path.to_str().unwrap())?;
    let (_, figure) = entry.split_once("Rss:")?;
    figure.split_whitespace().next()?.parse().ok()
}

#[must_use]
struct Child(libc::pid_t);

fn in_child(work: impl FnOnce()) -> Child {
    // SAFETY: the child leaves by `_exit`, and never returns to the test.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into()),
            child => Child(child),
        }
    }
}

impl Child {
    fn succeeds(self) -> bool {
        let mut status = 1;
        // SAFETY: it writes one integer.
        unsafe { libc::waitpid(self.0, &mut status, 0) == self.0 && status == 0 }
    }
}

#[test]
fn a_fork_copies_nothing_and_a_writer_spares_every_process() {
    let (path, _turn) = sevens();
    let mapped = open(&path);
    assert!(in_child(|| assert!(resident(&path).is_some() && is_whole(&mapped))).succeeds());
    assert!(resident(&path).is_some());

    let child = in_child(|| {
        let grandchild = in_child(|| {
            assert!(resident(&path).is_some());
            fs::write(&path, "new").unwrap();
            assert!(is_whole(&mapped));
        });
        assert!(grandchild.succeeds() && is_whole(&mapped));
    });
    assert!(child.succeeds() && is_whole(&mapped));
    assert_eq!(resident(&path), None);
}

#[test]
fn a_child_needs_nothing_of_its_parent() {
    for _ in 0..20 {
        let (path, _turn) = sevens();
        let mapped = open(&path);
        let (mut reader, mut writer) = io::pipe().unwrap();
        let child = in_child(|| {
            reader.read_exact(&mut [0]).unwrap();
            assert!(is_whole(&mapped));
        });
        // This races with the start of the child's watcher.
        drop(mapped);
        fs::write(&path, "new").unwrap();
        writer.write_all(&[0]).unwrap();
        assert!(child.succeeds());
    }
}

#[test]
fn released_pages_leave_memory_and_keep_their_bytes() {
    let (path, _turn) = sevens();
    let mapped = open(&path);
    assert!(is_whole(&mapped) && resident(&path).unwrap() >= BYTES / 1024);
    mapped.release(BYTES..BYTES);
    mapped.release(100_001..BYTES);
    assert!(resident(&path).unwrap() <= 128);
    assert!(is_whole(&mapped));

    fs::write(&path, "new").unwrap();
    for copy in [&MappedFile::from_bytes(&mapped).unwrap(), &mapped] {
        copy.release(0..BYTES);
        assert!(is_whole(copy));
    }
}

/// Only root can become another user, so for others it checks just their own file.
#[test]
fn another_users_file_is_mapped_if_this_one_may_not_write_it() {
    const NOBODY: libc::uid_t = 65534;
    for (mode, is_mapped) in [(0o444, true), (0o644, true), (0o666, false)] {
        let (path, _turn) = sevens();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        let (file, metadata) = (File::open(&path).unwrap(), fs::metadata(&path).unwrap());
        assert!(!is_anothers_to_write(&file, &metadata));
        if metadata.uid() != 0 {
            continue;
        }
        let child = in_child(|| {
            let owners = File::options().write(true).open(&path).unwrap();
            // SAFETY: the call takes an integer.
            assert_eq!(unsafe { libc::setuid(NOBODY) }, 0);
            let mapped = MappedFile::open(&file).unwrap();
            assert_eq!(resident(&path).is_some(), is_mapped);
            mapped.release(0..BYTES);
            assert!(mapped.is_stable() && is_whole(&mapped) && !mapped.has_changed());
            owners.set_len(10).unwrap();
            assert_eq!([mapped.may_change(), mapped.has_changed()], [is_mapped; 2]);
        });
        assert!(child.succeeds(), "mode {mode:o}");
    }
}
