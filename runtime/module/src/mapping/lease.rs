//! Mappings under a lease, in the sense of `F_SETLEASE` in fcntl(2).
//!
//! Linux makes whoever would write the file wait, and signals a thread here, the watcher. That puts
//! a copy in the mapping's place, and then ends the lease.
//!
//! A lease belongs to an open file description, which a `fork` would share, and it has one watcher.
//! So the parent opens and leases each file once more just before it forks, and leaves that lease to
//! the child, which starts a watcher of its own. The child's mappings are never without a lease,
//! whatever the parent does next.

use super::{Backing, MappedFile};
use memmap2::MmapMut;
use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    fs::{File, Metadata},
    io, mem,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    ptr,
    sync::{
        Arc, Mutex, MutexGuard, Once, PoisonError, Weak,
        atomic::{AtomicI32, Ordering::Relaxed},
    },
    thread,
};

/// Each lease keeps a descriptor open, of which a process may have as few as 1024.
const MOST_LEASES: usize = 128;
/// A mapping becomes a copy in pieces of this size, so that memory never holds both.
const COPY_PIECE_BYTES: usize = 32 << 20;
/// It goes to the watcher alone. Should it ever stray, its default is to be ignored.
const SIGNAL: c_int = libc::SIGURG;

/// The watcher's thread, or zero. It changes only while the table is locked.
static WATCHER: AtomicI32 = AtomicI32::new(0);

/// The leased mappings of the whole process.
pub(super) struct Table(Vec<LeasedMapping>);

/// A mapping that must become a copy before its lease ends.
struct LeasedMapping {
    lease: Lease,
    /// Only during a `fork`.
    for_child: Option<Lease>,
    /// The file's device and inode.
    identity: (u64, u64),
    start: usize,
    bytes: usize,
    /// So many of its first bytes are a copy already.
    copied: usize,
    mapped: Weak<MappedFile>,
}

pub(super) fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> = Mutex::new(Table(Vec::new()));
    static FORKS: Once = Once::new();
    FORKS.call_once(|| {
        // SAFETY: the three functions take nothing, and live as long as this library.
        _ = unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) }
    });
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Table {
    /// Maps a file, which must be open only for reading. Linux gives no lease on another user's
    /// file, on one that is open for writing, or on some network file systems. A file that is opened
    /// twice is mapped once.
    pub(super) fn map(&mut self, file: &File, metadata: &Metadata) -> Option<Arc<MappedFile>> {
        let identity = (metadata.dev(), metadata.ino());
        let mut same_file = self.0.iter().filter(|mapping| mapping.identity == identity);
        if let Some(known) = same_file.find_map(|mapping| mapping.mapped.upgrade()) {
            return Some(known);
        }
        if self.0.len() >= MOST_LEASES || !start_watcher() {
            return None;
        }
        // The watcher waits for the table, so it finds the lease there.
        let lease = Lease::take(file)?;
        // SAFETY: nobody writes the file while the lease is held, and a copy replaces the mapping
        // before that ends.
        let mapped = unsafe { MappedFile::map(file, Backing::Leased) }.ok()?;
        self.0.push(LeasedMapping {
            lease,
            for_child: None,
            identity,
            start: mapped.as_ptr().expose_provenance(),
            bytes: mapped.len(),
            copied: 0,
            mapped: Arc::downgrade(&mapped),
        });
        Some(mapped)
    }

    /// Whether all of a mapping is still its file.
    pub(super) fn is_file(&self, mapped: &MappedFile) -> bool {
        self.0
            .iter()
            .any(|mapping| mapping.start == mapped.as_ptr().addr() && mapping.copied == 0)
    }

    pub(super) fn remove(&mut self, mapped: &MappedFile) {
        self.0
            .retain(|mapping| mapping.start != mapped.as_ptr().addr());
    }

    /// Puts copies in the place of some mappings, and lets their files go. With no memory for one,
    /// its lease stays, and the writer waits until Linux ends it.
    fn end(&mut self, is_chosen: impl Fn(&LeasedMapping) -> bool) {
        self.0
            .retain_mut(|mapping| !is_chosen(mapping) || mapping.become_copy().is_err());
    }
}

impl LeasedMapping {
    fn become_copy(&mut self) -> io::Result<()> {
        while self.copied < self.bytes {
            let start = ptr::with_exposed_provenance::<u8>(self.start + self.copied);
            let bytes = COPY_PIECE_BYTES.min(self.bytes - self.copied);
            let mut copy = MmapMut::map_anon(bytes)?;
            // SAFETY: a listed lease's mapping is there.
            unsafe { copy.as_mut_ptr().copy_from_nonoverlapping(start, bytes) };
            let copy = copy.make_read_only()?;
            let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
            // SAFETY: the move is atomic, so the mapping's readers see the same bytes throughout.
            let moved = unsafe {
                libc::mremap(copy.as_ptr().cast_mut().cast(), bytes, bytes, flags, start)
            };
            if moved == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            // Its pages belong to the mapping now.
            mem::forget(copy);
            self.copied += bytes;
        }
        Ok(())
    }
}

/// A lease for reading. It ends when the last process closes it.
struct Lease(File);

impl Lease {
    // From Linux's <asm-generic/fcntl.h>.
    const F_SETSIG: c_int = 10;
    const F_SETOWN_EX: c_int = 15;
    const F_OWNER_TID: c_int = 0;

    /// The file is opened again. On the description that is mapped, a lease would outlive this
    /// process in the mappings of its children, where nobody could end it.
    fn take(file: &File) -> Option<Self> {
        let lease = Self(File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?);
        // SAFETY: the command takes an integer.
        let take =
            || unsafe { libc::fcntl(lease.0.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0 };
        (lease.signal_watcher() && take()).then_some(lease)
    }

    /// Has the news of a writer sent to this process's watcher, and says whether that worked.
    fn signal_watcher(&self) -> bool {
        let owner = [Self::F_OWNER_TID, WATCHER.load(Relaxed)];
        // SAFETY: each command has the argument that it takes, and `owner` has the layout of
        // `struct f_owner_ex`.
        unsafe {
            libc::fcntl(self.0.as_raw_fd(), Self::F_SETSIG, SIGNAL) == 0
                && libc::fcntl(self.0.as_raw_fd(), Self::F_SETOWN_EX, owner.as_ptr()) == 0
        }
    }

    fn has_writer(&self) -> bool {
        // SAFETY: the command takes no argument.
        unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_GETLEASE) != libc::F_RDLCK }
    }
}

/// Says whether the process has a watcher now. The table is locked.
///
/// It does without `thread::spawn`, which takes locks that may stay taken in the child of a `fork`.
fn start_watcher() -> bool {
    if WATCHER.load(Relaxed) != 0 {
        return true;
    }
    // SAFETY: each call fills or reads what is on this stack, and `watch` reads no argument.
    unsafe {
        // The watcher inherits a full mask, so it takes no signal that is meant for the program.
        let (mut all, mut before, mut watcher) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let code = libc::pthread_create(&mut watcher, ptr::null(), watch, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        if code != 0 {
            return false;
        }
    }
    while WATCHER.load(Relaxed) == 0 {
        thread::yield_now();
    }
    true
}

/// The life of the watcher.
extern "C" fn watch(_: *mut c_void) -> *mut c_void {
    // SAFETY: each call fills or reads a set of this thread's, reads a C string, or writes one
    // integer.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"tenon-leases".as_ptr());
        WATCHER.store(libc::syscall(libc::SYS_gettid) as libc::pid_t, Relaxed);
        let mut signals = mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, SIGNAL);
        while libc::sigwait(&signals, &mut 0) == 0 {
            table().end(|mapping| mapping.lease.has_writer());
        }
    }
    ptr::null_mut()
}

thread_local! {
    /// The lock, while this thread forks.
    static FORKING: Cell<Option<MutexGuard<'static, Table>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    let mut table = table();
    for mapping in &mut table.0 {
        mapping.for_child = Lease::take(&mapping.lease.0);
    }
    // As when a writer is waiting already. A copy that is made now serves both processes.
    table.end(|mapping| mapping.for_child.is_none());
    let _ = FORKING.try_with(|forking| forking.set(Some(table)));
}

extern "C" fn in_parent() {
    if let Ok(Some(mut table)) = FORKING.try_with(Cell::take) {
        table
            .0
            .iter_mut()
            .for_each(|mapping| mapping.for_child = None);
    }
}

extern "C" fn in_child() {
    WATCHER.store(0, Relaxed);
    let Ok(Some(mut table)) = FORKING.try_with(Cell::take) else {
        return;
    };
    table.0.retain_mut(|mapping| {
        mapping
            .for_child
            .take()
            .map(|lease| mapping.lease = lease)
            .is_some()
    });
    let has_watcher = !table.0.is_empty() && start_watcher();
    // News of a writer that has come since the `fork` went to the parent.
    table.end(|mapping| {
        !has_watcher || !mapping.lease.signal_watcher() || mapping.lease.has_writer()
    });
}
