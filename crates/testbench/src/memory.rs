//! Memory that kernels and copy engines use.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use bytemuck::Pod;

use crate::sys::{self, CUresult};
use crate::{Context, Error, Result, safe};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Device,
    /// Page-locked host memory, which kernels can reach too.
    Pinned,
    /// Ordinary host memory, which only copies can reach.
    Pageable,
}

/// Owns memory, and frees it when it is dropped.
pub(crate) struct Allocation {
    address: u64,
    location: Location,
    context: Context,
}

impl Allocation {
    fn new(context: &Context, location: Location, len: usize) -> Result<Self> {
        context.bind()?;
        let too_large =
            || format!("there is no room for {len} bytes of {location:?} memory").to_lowercase();
        let explain = |error: Error| error.explain(CUresult::CUDA_ERROR_OUT_OF_MEMORY, too_large);
        let mut address = 0;
        match location {
            Location::Device => {
                // SAFETY: the pointer is to a live integer.
                unsafe { safe!(sys::cuMemAlloc_v2(&mut address, len)) }.map_err(explain)?
            }
            Location::Pinned => {
                let (mut host, flags) = (
                    ptr::null_mut(),
                    sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP,
                );
                // SAFETY: the pointer is to a live pointer.
                unsafe { safe!(sys::cuMemHostAlloc(&mut host, len, flags)) }.map_err(explain)?;
                address = host as u64;
            }
            Location::Pageable => {
                // Rust may not read what `malloc` gives. The driver's memory is mapped, and has values.
                // SAFETY: takes no pointer.
                address = unsafe { libc::calloc(len.max(1), 1) } as u64;
                if address == 0 {
                    return Err(Error::Unavailable(too_large()));
                }
            }
        }
        Ok(Self { address, location, context: context.clone() })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let _ = self.context.bind();
        // SAFETY: the address came from the matching allocator. The driver's frees wait for the device.
        unsafe {
            match self.location {
                Location::Device => _ = sys::cuMemFree_v2(self.address),
                Location::Pinned => _ = sys::cuMemFreeHost(self.address as *mut _),
                Location::Pageable => libc::free(self.address as *mut _),
            }
        }
    }
}

/// Bytes whose address is the same for the host and for every device.
pub struct Buffer {
    pub(crate) memory: Arc<Allocation>,
    len: usize,
}

impl Buffer {
    /// A buffer filled with zeroes.
    pub fn new(context: &Context, location: Location, len: usize) -> Result<Self> {
        let mut buffer = Self::unfilled(context, location, len)?;
        buffer.fill(0)?;
        Ok(buffer)
    }

    /// A buffer whose bytes have unspecified values. They may be read all the same.
    pub fn unfilled(context: &Context, location: Location, len: usize) -> Result<Self> {
        Ok(Self { memory: Arc::new(Allocation::new(context, location, len)?), len })
    }

    /// Whether `len` bytes from `offset` lie within it.
    pub(crate) fn contains(&self, offset: usize, len: usize) -> bool {
        offset.checked_add(len).is_some_and(|end| end <= self.len)
    }

    /// Device memory that holds `items`.
    pub fn holding<T: Pod>(context: &Context, items: &[T]) -> Result<Self> {
        let buffer = Self::unfilled(context, Location::Device, size_of_val(items))?;
        // SAFETY: both ranges are that long.
        unsafe {
            safe!(sys::cuMemcpy(buffer.memory.address, items.as_ptr() as u64, buffer.len))?;
            safe!(sys::cuStreamSynchronize(ptr::null_mut()))?;
        }
        Ok(buffer)
    }

    /// The `T` at `offset` bytes. Whatever writes it must have finished.
    pub fn read<T: Pod>(&self, offset: usize) -> Result<T> {
        assert!(self.contains(offset, size_of::<T>()), "the read is out of bounds");
        let mut item = T::zeroed();
        self.memory.context.bind()?;
        // SAFETY: both ranges are in bounds, and any bytes are a valid `T`.
        unsafe {
            safe!(sys::cuMemcpy(
                &raw mut item as u64,
                self.memory.address + offset as u64,
                size_of::<T>()
            ))
        }?;
        Ok(item)
    }

    /// A byte of host memory, which a copy may be writing.
    #[inline]
    pub fn host_byte(&self, offset: usize) -> &AtomicU8 {
        assert!(offset < self.len && self.memory.location != Location::Device);
        // SAFETY: in bounds, and it lives as long as `self`.
        unsafe { AtomicU8::from_ptr((self.memory.address as *mut u8).add(offset)) }
    }

    /// The NUMA node of pinned memory's first page, if Linux will say.
    pub fn numa_node(&self) -> Option<u32> {
        const NODE_OF_ADDRESS: libc::c_ulong = 1 | 2;
        let mut node: libc::c_int = -1;
        // SAFETY: the call writes one integer, and only looks the address up.
        let ask = || unsafe {
            libc::syscall(
                libc::SYS_get_mempolicy,
                &raw mut node,
                0usize,
                0usize,
                self.memory.address,
                NODE_OF_ADDRESS,
            )
        };
        (self.memory.location == Location::Pinned)
            .then(ask)
            .filter(|&status| status == 0)
            .and_then(|_| node.try_into().ok())
    }

    pub fn location(&self) -> Location {
        self.memory.location
    }

    pub fn address(&self) -> u64 {
        self.memory.address
    }

    pub fn size(&self) -> usize {
        self.len
    }

    /// Sets every byte, and waits until that is done. No kernel or copy may be using the buffer.
    pub fn fill(&mut self, byte: u8) -> Result<()> {
        // SAFETY: the range is this buffer's own, and `&mut self` rules out any reference into it.
        unsafe {
            if self.memory.location != Location::Device {
                ptr::write_bytes(self.memory.address as *mut u8, byte, self.len);
                return Ok(());
            }
            self.memory.context.bind()?;
            safe!(sys::cuMemsetD8_v2(self.memory.address, byte, self.len))?;
            safe!(sys::cuStreamSynchronize(ptr::null_mut()))
        }
    }
}
