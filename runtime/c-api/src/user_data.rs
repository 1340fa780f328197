//! What the caller lends to the library until a destructor is called.

use std::ffi::c_void;
use tenon_runtime::TensorView;

/// Null, or what is called once when the library is done with `user_data`, on any thread. If the
/// function that was given it fails, that is before it returns.
pub type TenonDestructor = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

pub(crate) struct UserData {
    pointer: *mut c_void,
    destructor: TenonDestructor,
}

// SAFETY: the header says that user data is used and destroyed on any thread.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    /// # Safety
    /// The destructor may be called with the pointer, on any thread.
    pub(crate) unsafe fn new(pointer: *mut c_void, destructor: TenonDestructor) -> Self {
        Self {
            pointer,
            destructor,
        }
    }

    pub(crate) fn pointer(&self) -> *mut c_void {
        self.pointer
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(destructor) = self.destructor {
            // SAFETY: the promise of `new`.
            unsafe { destructor(self.pointer) }
        }
    }
}

/// The elements of a tensor that the caller owns.
pub(crate) struct LentBytes {
    bytes: *const [u8],
    _owner: UserData,
}

// SAFETY: the bytes are only read.
unsafe impl Send for LentBytes {}
// SAFETY: as above.
unsafe impl Sync for LentBytes {}

impl LentBytes {
    /// # Safety
    /// The elements stay as they are until `owner` is dropped.
    pub(crate) unsafe fn new(tensor: TensorView, owner: UserData) -> Self {
        Self {
            bytes: tensor.bytes(),
            _owner: owner,
        }
    }
}

impl AsRef<[u8]> for LentBytes {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the promise of `new`.
        unsafe { &*self.bytes }
    }
}
