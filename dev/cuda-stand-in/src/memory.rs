//! A device's global memory, and a block's shared memory with its check for races.

use std::collections::BTreeMap;

/// Why a kernel or a copy stopped: the driver API's code, and words.
#[derive(Debug)]
pub struct Fault(pub i32, pub String);

impl Fault {
    pub fn address(message: String) -> Self {
        Self(700, message)
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self(719, message.into())
    }
}

/// What no one has written: a NaN in every float type.
pub const UNWRITTEN: u8 = 0xff;

/// Allocations by address. An address is never given out twice, and none is a pointer of the host.
#[derive(Default)]
pub struct Global {
    allocations: BTreeMap<u64, Vec<u8>>,
    given: u64,
}

impl Global {
    const BASE: u64 = 0x0100_0000_0000_0000;
    /// All that `cuMemAlloc` promises.
    const ALIGNMENT: u64 = 256;

    pub fn allocate(&mut self, bytes: usize) -> u64 {
        let address = Self::BASE + self.given + Self::ALIGNMENT;
        self.given += (bytes as u64).next_multiple_of(1 << 16) + (1 << 16);
        self.allocations.insert(address, vec![UNWRITTEN; bytes]);
        address
    }

    /// The bytes that it had.
    pub fn free(&mut self, address: u64) -> Option<usize> {
        self.allocations.remove(&address).map(|bytes| bytes.len())
    }

    /// The start and the bytes of the allocation that holds a range.
    pub fn around(&mut self, address: u64, bytes: usize) -> Result<(u64, &mut [u8]), Fault> {
        match self.allocations.range_mut(..=address).next_back() {
            Some((&start, all))
                if (address - start).saturating_add(bytes as u64) <= all.len() as u64 =>
            {
                Ok((start, all))
            }
            _ => Err(Fault::address(format!(
                "{bytes} bytes at {address:#x} are in no allocation"
            ))),
        }
    }

    pub fn range(&mut self, address: u64, bytes: usize) -> Result<&mut [u8], Fault> {
        self.around(address, bytes)
            .map(|(start, all)| &mut all[(address - start) as usize..][..bytes])
    }
}

/// Shared memory. Between two barriers, a byte that one thread writes is for no other to touch.
pub struct Shared {
    bytes: Vec<u8>,
    /// For each byte, the last [mark](Self::mark) that wrote it and that read it.
    writers: Vec<u32>,
    readers: Vec<u32>,
    /// Counts the barriers, from 1.
    epoch: u32,
}

const THREAD_BITS: u32 = 11;
/// In place of a thread: more than one.
const SEVERAL: u32 = (1 << THREAD_BITS) - 1;
/// In place of a writer: an asynchronous copy that has not been waited for.
const IN_FLIGHT: u32 = u32::MAX;

impl Shared {
    pub fn new(bytes: usize) -> Self {
        Self {
            bytes: vec![UNWRITTEN; bytes],
            writers: vec![0; bytes],
            readers: vec![0; bytes],
            epoch: 1,
        }
    }

    pub fn barrier(&mut self) {
        self.epoch += 1;
    }

    fn mark(&self, thread: usize) -> u32 {
        self.epoch << THREAD_BITS | thread as u32
    }

    fn span(&self, address: u64, bytes: usize) -> Result<std::ops::Range<usize>, Fault> {
        let start = address as u32 as usize;
        if start + bytes > self.bytes.len() {
            return Err(Fault::address(format!(
                "{bytes} bytes at {start} are beyond the shared memory"
            )));
        }
        Ok(start..start + bytes)
    }

    /// Whether any of `marks` is of another thread since the last barrier.
    #[inline(always)]
    fn clash(marks: &[u32], thread_mark: u32) -> bool {
        marks.iter().fold(false, |clash, &mark| {
            clash | ((mark >= thread_mark & !SEVERAL) & (mark != thread_mark))
        })
    }

    #[inline(always)]
    pub fn read(&mut self, thread: usize, address: u64, bytes: usize) -> Result<&[u8], Fault> {
        let (span, thread_mark) = (self.span(address, bytes)?, self.mark(thread));
        if Self::clash(&self.writers[span.clone()], thread_mark) {
            let in_flight = self.writers[span.clone()].contains(&IN_FLIGHT);
            let writer = if in_flight {
                "an asynchronous copy"
            } else {
                "another thread"
            };
            return Err(Fault::other(format!(
                "a race: it reads shared byte {} while {writer} writes it",
                span.start
            )));
        }
        for mark in &mut self.readers[span.clone()] {
            *mark = if *mark < thread_mark & !SEVERAL || *mark == thread_mark {
                thread_mark
            } else {
                thread_mark | SEVERAL
            };
        }
        Ok(&self.bytes[span])
    }

    #[inline(always)]
    pub fn write(&mut self, thread: usize, address: u64, data: &[u8]) -> Result<(), Fault> {
        let span = self.span(address, data.len())?;
        // Threads may store the same value at once.
        let agrees =
            self.bytes[span.clone()] == *data && !self.writers[span.clone()].contains(&IN_FLIGHT);
        self.claim(thread, span.clone(), agrees)?;
        self.land(thread, address, data);
        Ok(())
    }

    /// Starts an asynchronous copy. It may write at any time until it has [landed](Self::land).
    pub fn reserve(&mut self, thread: usize, address: u64, bytes: usize) -> Result<(), Fault> {
        let span = self.span(address, bytes)?;
        self.claim(thread, span.clone(), false)?;
        self.writers[span].fill(IN_FLIGHT);
        Ok(())
    }

    #[inline(always)]
    pub fn land(&mut self, thread: usize, address: u64, data: &[u8]) {
        let (start, thread_mark) = (address as u32 as usize, self.mark(thread));
        self.bytes[start..][..data.len()].copy_from_slice(data);
        self.writers[start..][..data.len()].fill(thread_mark);
    }

    #[inline(always)]
    fn claim(
        &self,
        thread: usize,
        span: std::ops::Range<usize>,
        agrees: bool,
    ) -> Result<(), Fault> {
        let thread_mark = self.mark(thread);
        if Self::clash(&self.readers[span.clone()], thread_mark)
            || !agrees && Self::clash(&self.writers[span.clone()], thread_mark)
        {
            return Err(Fault::other(format!(
                "a race: it writes shared byte {} while another uses it",
                span.start
            )));
        }
        Ok(())
    }
}
