//! Tensors that stay on a device between calls.

use crate::{
    LentBytes, TenonCause, TenonDestructor, TenonDevice, TenonElement, TenonError, TenonTensor,
    TenonType, UserData, create, guard, items_mut, required,
};
use std::{
    ffi::{c_int, c_void},
    mem::MaybeUninit,
    sync::OnceLock,
};
use tenon_runtime::{Buffer, BufferView};

/// A tensor in a device's memory, which any function on that device takes with no copy. Its
/// elements never change. It may outlive its program and its runtime.
pub struct TenonDeviceBuffer {
    pub(crate) buffer: Buffer,
    /// It is made on demand, since its name takes longer to make than a small call takes.
    device: OnceLock<TenonDevice>,
}

/// A device buffer's elements in the host's memory.
pub struct TenonMapping {
    view: BufferView,
}

/// Copies a tensor to a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_buffer_new(
    device: Option<&TenonDevice>,
    tensor: Option<&TenonTensor>,
    buffer: Option<&mut MaybeUninit<*mut TenonDeviceBuffer>>,
) -> *mut TenonError {
    create(buffer, "buffer", || {
        // SAFETY: its pointers have as many items as it says.
        let tensor = unsafe { required(tensor, "tensor")?.view("the tensor")? };
        Ok(required(device, "device")?.device.buffer(tensor)?.into())
    })
}

/// Makes a buffer on the caller's memory, which must stay as it is until `destructor` is called. On
/// the CPU nothing is copied, if the elements are aligned. That memory is never written, even if
/// the buffer is donated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_buffer_share(
    device: Option<&TenonDevice>,
    tensor: Option<&TenonTensor>,
    user_data: *mut c_void,
    destructor: TenonDestructor,
    buffer: Option<&mut MaybeUninit<*mut TenonDeviceBuffer>>,
) -> *mut TenonError {
    // SAFETY: the caller's promise.
    let owner = unsafe { UserData::new(user_data, destructor) };
    // SAFETY: the tensor's pointers have as many items as it says, and its data stays.
    create(buffer, "buffer", || unsafe {
        let device = &required(device, "device")?.device;
        let tensor = required(tensor, "tensor")?.view("the tensor")?;
        let bytes = LentBytes::new(tensor, owner);
        let shared = device.shared_buffer(tensor.element(), tensor.shape(), bytes)?;
        Ok(shared.into())
    })
}

/// Every buffer is freed, a donated one too. A call that has been started keeps what it needs.
/// `buffer` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_buffer_free(buffer: Option<Box<TenonDeviceBuffer>>) {
    drop(buffer);
}

/// Its `shape` lives as long as the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_buffer_type(buffer: &TenonDeviceBuffer) -> TenonType {
    let (element, shape) = (buffer.buffer.element(), buffer.buffer.shape());
    TenonType {
        element: element as TenonElement,
        rank: shape.len(),
        shape: shape.as_ptr().cast(),
        bytes: element.tensor_bytes(shape).unwrap_or(usize::MAX),
    }
}

/// The device that holds it, which lives as long as the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_buffer_device(
    buffer: &TenonDeviceBuffer,
) -> *const TenonDevice {
    let open = || TenonDevice::new(buffer.buffer.device().clone());
    buffer.device.get_or_init(open)
}

/// 1 if a call has consumed it, and else 0. Any use of its elements is then an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_buffer_is_donated(buffer: &TenonDeviceBuffer) -> c_int {
    buffer.buffer.is_donated().into()
}

/// 1 if `tenon_device_buffer_wait` would return at once, and else 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_buffer_is_ready(buffer: &TenonDeviceBuffer) -> c_int {
    buffer.buffer.ready().is_ready().into()
}

/// Waits for the call that computes it. It fails if that did, or a call whose results that took.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_buffer_wait(
    buffer: Option<&TenonDeviceBuffer>,
) -> *mut TenonError {
    guard(|| Ok(required(buffer, "buffer")?.buffer.ready().wait()?))
}

/// Waits until it is ready, and copies its elements to `data`, which has room for `capacity` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_buffer_to_host(
    buffer: Option<&TenonDeviceBuffer>,
    data: *mut c_void,
    capacity: usize,
) -> *mut TenonError {
    guard(|| {
        let mapped = required(buffer, "buffer")?.buffer.map()?;
        let (tensor, size) = (mapped.view(), mapped.view().bytes().len());
        if size > capacity {
            return Err(TenonError::new(
                TenonCause::BufferTooSmall,
                format_args!("{tensor} takes {size} bytes, and 'data' has room for {capacity}"),
            ));
        }
        // A buffer that shares the caller's memory may be there already.
        if tensor.bytes().as_ptr() != data.cast_const().cast() {
            // SAFETY: it has that much room.
            unsafe { items_mut(data.cast(), size, "data")? }.copy_from_slice(tensor.bytes());
        }
        Ok(())
    })
}

/// Waits until it is ready, and shows it to the host: in place on the CPU, and else as a copy. The
/// elements stay as they are until the mapping is freed, even if the buffer is freed or donated. A
/// donation then goes to a copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_buffer_map(
    buffer: Option<&TenonDeviceBuffer>,
    mapping: Option<&mut MaybeUninit<*mut TenonMapping>>,
) -> *mut TenonError {
    create(mapping, "mapping", || {
        let view = required(buffer, "buffer")?.buffer.map()?;
        Ok(TenonMapping { view })
    })
}

/// Its `shape` and `data` live as long as the mapping.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_mapping_tensor(mapping: &TenonMapping) -> TenonTensor {
    mapping.view.view().into()
}

/// `mapping` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_mapping_free(mapping: Option<Box<TenonMapping>>) {
    drop(mapping);
}

impl From<Buffer> for TenonDeviceBuffer {
    fn from(buffer: Buffer) -> Self {
        Self {
            buffer,
            device: OnceLock::new(),
        }
    }
}
