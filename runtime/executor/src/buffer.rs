//! Tensors that stay on a device between calls.
//!
//! Three kinds of handle keep a buffer's memory, and only the second kind can see what it holds:
//!
//! - A [`Buffer`] and its clones share one state, which a donation empties for all of them.
//! - [`Contents`] are held by whoever may still read the elements: a [`BufferView`], or a call
//!   whose commands are not all started.
//! - A call that is running on a GPU holds only the block. Later commands run after it, so they may
//!   write there.
//!
//! So a donated buffer is written in place exactly when the call that takes it has the last handle
//! on its `Contents`.

use crate::{
    Device, ElementType, Error, ErrorKind, ReadyEvent, Result, Tensor, TensorView,
    conversion::{Conversion, extend_signs},
    memory::{Block, Region},
    pool::PooledBlock,
    tensor::Shape,
};
use std::{
    fmt, mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// A tensor in a device's memory. It belongs to no function, and any function on that device takes
/// it with no copy.
///
/// Its elements never change. A clone is another handle on the same buffer, and a donation consumes
/// it for all of them.
#[derive(Clone)]
pub struct Buffer(Arc<Inner>);

struct Inner {
    device: Device,
    layout: Layout,
    ready: ReadyEvent,
    state: Mutex<State>,
}

/// A buffer's type, as callers see it and as kernels hold it.
pub(crate) struct Layout {
    pub declared: ElementType,
    pub stored: ElementType,
    pub shape: Shape,
}

enum State {
    Whole(Arc<Contents>),
    /// To the function of this name.
    Donated(Arc<str>),
    /// That function failed after it had begun to update the buffer in place.
    Lost(Arc<str>),
}

pub(crate) struct Contents {
    pub memory: Arc<PooledBlock>,
    /// False for memory that the embedder still owns.
    pub is_writable: bool,
}

/// A buffer's elements in the host's memory, which stay as they are for as long as this lives.
///
/// On the CPU they are the buffer's own. A donation then goes to a copy, and leaves them alone.
pub struct BufferView {
    element: ElementType,
    shape: Shape,
    bytes: usize,
    contents: Arc<Contents>,
}

impl Buffer {
    pub(crate) fn new(
        device: &Device,
        layout: Layout,
        contents: Contents,
        ready: ReadyEvent,
    ) -> Self {
        let state = Mutex::new(State::Whole(Arc::new(contents)));
        Self(Arc::new(Inner {
            device: device.clone(),
            layout,
            ready,
            state,
        }))
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.0.layout.declared
    }

    /// Its sizes, the outermost first.
    pub fn shape(&self) -> &[u64] {
        &self.0.layout.shape
    }

    /// Says when the call that computes it has ended, and whether it failed.
    pub fn ready(&self) -> &ReadyEvent {
        &self.0.ready
    }

    /// Whether a call has consumed it. Every use is then an error.
    pub fn is_donated(&self) -> bool {
        !matches!(*self.state(), State::Whole(_))
    }

    /// Waits until it is ready, and copies it to the host.
    pub fn to_host(&self) -> Result<Tensor> {
        self.copy_to_host(&*self.contents()?)
    }

    pub(crate) fn copy_to_host(&self, contents: &Contents) -> Result<Tensor> {
        let Layout {
            declared,
            stored,
            shape,
        } = &self.0.layout;
        self.ready().wait()?;
        let mut tensor = self.device().host_tensor(*stored, shape)?;
        self.device()
            .download(&contents.memory, tensor.bytes_mut())?;
        if let Some(conversion) = self.conversion()? {
            let mut converted = self.device().host_tensor(*declared, shape)?;
            (conversion.load)(tensor.view().bytes(), converted.bytes_mut());
            tensor = converted;
        }
        tensor.element = *declared;
        extend_signs(*declared, tensor.bytes_mut());
        Ok(tensor)
    }

    /// Whether it lies in the host's memory as callers see it, so that [`Self::map`] copies
    /// nothing.
    pub fn maps_in_place(&self) -> bool {
        let needs_signs = matches!(self.element(), ElementType::I2 | ElementType::I4);
        self.device().shares_host_memory() && matches!(self.conversion(), Ok(None)) && !needs_signs
    }

    /// Waits until it is ready, and shows it to the host: [in place](Self::maps_in_place), or else
    /// as a copy.
    pub fn map(&self) -> Result<BufferView> {
        let contents = if self.maps_in_place() {
            self.ready().wait()?;
            self.contents()?
        } else {
            Arc::new(Contents {
                memory: Arc::new(self.to_host()?.memory),
                is_writable: false,
            })
        };
        let Layout {
            declared, shape, ..
        } = &self.0.layout;
        Ok(BufferView {
            element: *declared,
            shape: shape.clone(),
            bytes: self.bytes_as(*declared),
            contents,
        })
    }

    pub(crate) fn stored(&self) -> ElementType {
        self.0.layout.stored
    }

    /// Its type, with no elements.
    pub(crate) fn type_view(&self) -> TensorView<'_> {
        TensorView::of_type(self.element(), self.shape())
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn region(&self, contents: &Contents) -> Region {
        contents.memory.region(self.bytes_as(self.stored()))
    }

    pub(crate) fn contents(&self) -> Result<Arc<Contents>> {
        self.state().contents().cloned()
    }

    /// Consumes it for the function of this name.
    pub(crate) fn donate(&self, function: &Arc<str>) -> Result<()> {
        let mut state = self.state();
        state.contents()?;
        *state = State::Donated(function.clone());
        Ok(())
    }

    /// After a failed call, gives it back its contents, or says that those are lost.
    pub(crate) fn undo_donation(&self, untouched: Option<Arc<Contents>>) {
        let mut state = self.state();
        if let State::Donated(function) = &mut *state {
            *state = untouched.map_or(State::Lost(mem::take(function)), State::Whole);
        }
    }

    fn bytes_as(&self, element: ElementType) -> usize {
        // The product wraps only on its way to a size of zero.
        self.shape().iter().fold(element.bytes(), |bytes, &size| {
            bytes.wrapping_mul(size as usize)
        })
    }

    fn conversion(&self) -> Result<Option<Conversion>> {
        Conversion::between(self.element(), self.stored())
            .map_err(|why| Error::new(ErrorKind::Unavailable, why))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn contents(&self) -> Result<&Arc<Contents>> {
        let why = match self {
            Self::Whole(contents) => return Ok(contents),
            Self::Donated(function) => {
                format!("the buffer was donated to @{function}: use that call's result")
            }
            Self::Lost(function) => {
                format!("the buffer is lost: it was donated to a call of @{function}, which failed")
            }
        };
        Err(Error::new(ErrorKind::InvalidArgument, why))
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "Buffer({} on {})",
            self.type_view(),
            self.device().name()
        )
    }
}

impl BufferView {
    /// Its type and its elements.
    pub fn view(&self) -> TensorView<'_> {
        let bytes = &self.contents.memory.bytes()[..self.bytes];
        TensorView::new(self.element, &self.shape, bytes).expect("it has the bytes of its type")
    }
}

impl Device {
    /// Copies a tensor to the device.
    pub fn buffer(&self, tensor: TensorView) -> Result<Buffer> {
        self.buffer_stored_as(tensor, tensor.element(), tensor.bytes())
    }

    /// A buffer on memory that the caller shares. On the CPU nothing is copied, if the elements are
    /// aligned. That memory is never written, even if the buffer is donated, and `owner` is dropped
    /// when nothing reads it any more.
    pub fn shared_buffer(
        &self,
        element: ElementType,
        shape: &[u64],
        owner: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Buffer> {
        // The bytes may be inside the owner, which must not move once they are known.
        let owner = Arc::new(owner);
        let tensor = TensorView::new(element, shape, (*owner).as_ref())?;
        if !self.shares_host_memory() || !tensor.is_aligned() {
            return self.buffer(tensor);
        }
        // SAFETY: the bytes were borrowed from `owner`, which is never borrowed again.
        // `is_writable` keeps calls from writing them.
        let block = unsafe { Block::shared(tensor.bytes(), owner.clone()) };
        let layout = Layout {
            declared: element,
            stored: element,
            shape: shape.into(),
        };
        let contents = Contents {
            memory: Arc::new(block.into()),
            is_writable: false,
        };
        Ok(Buffer::new(self, layout, contents, ReadyEvent::default()))
    }

    /// A buffer of the type of `tensor`, whose elements are `bytes` in the type `stored`.
    pub(crate) fn buffer_stored_as(
        &self,
        tensor: TensorView,
        stored: ElementType,
        bytes: &[u8],
    ) -> Result<Buffer> {
        let layout = Layout {
            declared: tensor.element(),
            stored,
            shape: tensor.shape().into(),
        };
        let contents = Contents {
            memory: Arc::new(self.upload(bytes)?),
            is_writable: true,
        };
        Ok(Buffer::new(self, layout, contents, ReadyEvent::default()))
    }
}
