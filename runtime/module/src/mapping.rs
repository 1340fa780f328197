//! A file in memory that stays as it was, whatever becomes of the file.
//!
//! A plain mapping follows its file: after `cp new old` it holds other bytes, and after a
//! truncation reading it is a signal. A copy is safe, but takes twice as long or more, and
//! processes do not share it. So a large file is mapped under a lease: Linux makes whoever would
//! write it wait, and tells a thread here, which first puts a copy in the mapping's place.

use memmap2::{Advice, Mmap, MmapMut};
use std::{
    cell::Cell,
    ffi::c_int,
    fs::File,
    io, mem,
    ops::Deref,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, MetadataExt},
    },
    ptr,
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak, mpsc},
    thread,
};

/// A smaller file is copied in about the time that a lease takes to set up.
const SMALLEST_LEASED: u64 = 1 << 20;
/// Each lease keeps a descriptor open, of which a process may have as few as 1024.
const MOST_LEASES: usize = 128;
/// A mapping becomes a copy in pieces of this size, so that memory never holds both.
const COPY_PIECE_BYTES: usize = 32 << 20;
/// It goes to the watching thread alone. Should it ever stray, its default is to be ignored.
const SIGNAL: c_int = libc::SIGURG;

/// The bytes of a regular file, from the start of a page.
#[derive(Debug)]
pub struct MappedFile {
    bytes: Mmap,
    is_stable: bool,
}

impl MappedFile {
    /// Maps a file if that is safe, and else reads it.
    pub fn open(file: &File) -> io::Result<Arc<Self>> {
        match Self::leased(file) {
            Some(mapped) => Ok(mapped),
            None => Self::filled(file.metadata()?.len() as usize, |copy| {
                file.read_exact_at(copy, 0)
            })
            .map(Arc::new),
        }
    }

    /// Maps a large file, which must be open only for reading. Linux gives no lease on another
    /// user's file, on one that is open for writing, or on some network file systems. A file that
    /// is opened twice is mapped once.
    fn leased(file: &File) -> Option<Arc<Self>> {
        let metadata = file
            .metadata()
            .ok()
            .filter(|metadata| metadata.len() >= SMALLEST_LEASED)?;
        let (identity, mut table) = ((metadata.dev(), metadata.ino()), lease_table());
        if let Some(known) = table
            .mappings
            .iter()
            .filter(|it| it.identity == identity)
            .find_map(|it| it.mapped.upgrade())
        {
            return Some(known);
        }
        let watcher = table
            .watcher()
            .filter(|_| table.mappings.len() < MOST_LEASES)?;
        let file = file.try_clone().ok()?;
        // The watcher waits for `table`, so it finds the lease in the list.
        let lease = ReadLease::take(file, watcher)?;
        let mapped = Arc::new(Self {
            // SAFETY: nobody writes the file while the lease is held, and a copy replaces the mapping
            // before that ends.
            bytes: unsafe { Mmap::map(&lease.0) }.ok()?,
            is_stable: true,
        });
        let (start, bytes) = (mapped.as_ptr().expose_provenance(), mapped.len());
        table.mappings.push(LeasedMapping {
            lease,
            identity,
            start,
            bytes,
            mapped: Arc::downgrade(&mapped),
        });
        Some(mapped)
    }

    /// For a reader of a few parts: a large file that has no lease is mapped all the same, and is
    /// not [stable].
    ///
    /// # Safety
    ///
    /// Nobody writes or truncates a file that is not stable while this lives.
    ///
    /// [stable]: Self::is_stable
    pub unsafe fn open_for_parts(file: &File) -> io::Result<Arc<Self>> {
        if file.metadata()?.len() < SMALLEST_LEASED {
            return Self::open(file);
        }
        let plain = || {
            Ok(Arc::new(Self {
                // SAFETY: the caller's promise.
                bytes: unsafe { Mmap::map(file)? },
                is_stable: false,
            }))
        };
        Self::leased(file).map_or_else(plain, Ok)
    }

    /// A copy of bytes that are in memory already.
    pub fn from_bytes(bytes: &[u8]) -> io::Result<Self> {
        Self::filled(bytes.len(), |copy| {
            copy.copy_from_slice(bytes);
            Ok(())
        })
    }

    /// Whether its bytes stay as they are when the file changes.
    pub fn is_stable(&self) -> bool {
        self.is_stable
    }

    /// Maps every page now, which is quicker than a fault for each.
    pub(crate) fn populate(&self) {
        // Before Linux 5.14 it fails, and the faults remain.
        let _ = self.bytes.advise(Advice::PopulateRead);
    }

    fn filled(bytes: usize, fill: impl FnOnce(&mut [u8]) -> io::Result<()>) -> io::Result<Self> {
        let mut copy = MmapMut::map_anon(bytes)?;
        // It fails where there are no huge pages.
        let _ = copy.advise(Advice::HugePage);
        fill(&mut copy)?;
        Ok(Self {
            bytes: copy.make_read_only()?,
            is_stable: true,
        })
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The lease leaves the list first, so the mapping of every listed one is there.
impl Drop for MappedFile {
    fn drop(&mut self) {
        if self.len() as u64 >= SMALLEST_LEASED {
            lease_table()
                .mappings
                .retain(|mapping| mapping.start != self.as_ptr().addr());
        }
    }
}

/// The leased mappings of the whole process.
struct LeaseTable {
    mappings: Vec<LeasedMapping>,
    /// The thread that hears of writers.
    watcher: Option<libc::pid_t>,
}

/// A mapping that must become a copy before its lease ends.
struct LeasedMapping {
    lease: ReadLease,
    /// The file's device and inode.
    identity: (u64, u64),
    start: usize,
    bytes: usize,
    mapped: Weak<MappedFile>,
}

fn lease_table() -> MutexGuard<'static, LeaseTable> {
    static LEASES: Mutex<LeaseTable> = Mutex::new(LeaseTable {
        mappings: Vec::new(),
        watcher: None,
    });
    static FORKS: Once = Once::new();
    FORKS.call_once(|| {
        // SAFETY: the three functions take nothing, and live as long as this library.
        _ = unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) }
    });
    LEASES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl LeaseTable {
    fn watcher(&mut self) -> Option<libc::pid_t> {
        if self.watcher.is_none() {
            let (sender, receiver) = mpsc::channel();
            thread::Builder::new()
                .name("tenon-leases".into())
                .spawn(move || watch(sender))
                .ok()?;
            self.watcher = receiver.recv().ok();
        }
        self.watcher
    }

    /// Puts copies in the place of some mappings, and lets their files go. With no memory for one,
    /// its lease stays, and the writer waits until Linux ends it.
    fn end(&mut self, chosen: impl Fn(&LeasedMapping) -> bool) {
        self.mappings
            .retain(|mapping| !chosen(mapping) || mapping.become_copy().is_err());
    }
}

impl LeasedMapping {
    fn become_copy(&self) -> io::Result<()> {
        for offset in (0..self.bytes).step_by(COPY_PIECE_BYTES) {
            let (start, bytes) = (
                ptr::with_exposed_provenance::<u8>(self.start + offset),
                COPY_PIECE_BYTES.min(self.bytes - offset),
            );
            let mut copy = MmapMut::map_anon(bytes)?;
            // SAFETY: a listed lease's mapping is there. The move is atomic, so its readers see the
            // same bytes throughout.
            unsafe { copy.as_mut_ptr().copy_from_nonoverlapping(start, bytes) };
            let (copy, flags) = (
                copy.make_read_only()?,
                libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED,
            );
            // SAFETY: as above.
            if unsafe { libc::mremap(copy.as_ptr().cast_mut().cast(), bytes, bytes, flags, start) }
                == libc::MAP_FAILED
            {
                return Err(io::Error::last_os_error());
            }
            // Its pages belong to the mapping now.
            mem::forget(copy);
        }
        Ok(())
    }
}

/// A file with a lease for reading, in the sense of `F_SETLEASE` in fcntl(2).
struct ReadLease(File);

impl ReadLease {
    fn take(file: File, watcher: libc::pid_t) -> Option<Self> {
        // From Linux's <asm-generic/fcntl.h>.
        const F_SETSIG: c_int = 10;
        const F_SETOWN_EX: c_int = 15;
        const F_OWNER_TID: c_int = 0;
        let (descriptor, owner) = (file.as_raw_fd(), [F_OWNER_TID, watcher]);
        // SAFETY: each command has the argument that it takes, and `owner` has the layout of
        // `struct f_owner_ex`.
        let taken = unsafe {
            libc::fcntl(descriptor, F_SETSIG, SIGNAL) == 0
                && libc::fcntl(descriptor, F_SETOWN_EX, owner.as_ptr()) == 0
                && libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK) == 0
        };
        taken.then(|| Self(file))
    }

    fn has_writer(&self) -> bool {
        // SAFETY: the command takes no argument.
        unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_GETLEASE) != libc::F_RDLCK }
    }
}

impl Drop for ReadLease {
    fn drop(&mut self) {
        // SAFETY: the command takes an integer.
        unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK) };
    }
}

/// The life of the watcher. It blocks every signal, so it takes none that is meant for the program.
fn watch(started: mpsc::Sender<libc::pid_t>) {
    // SAFETY: each call fills or reads a set of this thread's, or writes one integer.
    unsafe {
        let mut signals = mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, ptr::null_mut());
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, SIGNAL);
        let _ = started.send(libc::syscall(libc::SYS_gettid) as libc::pid_t);
        while libc::sigwait(&signals, &mut 0) == 0 {
            lease_table().end(|mapping| mapping.lease.has_writer());
        }
    }
}

thread_local! {
    /// The lock, while this thread forks.
    static FORKING: Cell<Option<MutexGuard<'static, LeaseTable>>> = const { Cell::new(None) };
}

/// A child would have the mappings and no watcher. Copies that are made now are shared by both
/// processes.
extern "C" fn before_fork() {
    let mut table = lease_table();
    table.end(|_| true);
    let _ = FORKING.try_with(|forking| forking.set(Some(table)));
}

extern "C" fn in_parent() {
    let _ = FORKING.try_with(Cell::take);
}

extern "C" fn in_child() {
    if let Ok(Some(mut table)) = FORKING.try_with(Cell::take) {
        // Any that is left is the parent's to end.
        mem::forget(mem::take(&mut table.mappings));
        table.watcher = None;
    }
}
