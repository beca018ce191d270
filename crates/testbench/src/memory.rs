//! Memory that kernels and copy engines use.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};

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

/// Bytes whose address is the same for the host and for every device.
pub struct Buffer {
    address: u64,
    len: usize,
    location: Location,
    context: Context,
    _pageable: Vec<u8>,
}

impl Buffer {
    /// Filled with zeroes.
    pub fn new(context: &Context, location: Location, len: usize) -> Result<Self> {
        let buffer = Self::unfilled(context, location, len)?;
        buffer.fill(0)?;
        Ok(buffer)
    }

    /// The allocation alone, with whatever the memory held.
    pub fn unfilled(context: &Context, location: Location, len: usize) -> Result<Self> {
        context.bind()?;
        let too_large =
            || format!("there is no room for {len} bytes of {location:?} memory").to_lowercase();
        let explain = |error: Error| error.explain(CUresult::CUDA_ERROR_OUT_OF_MEMORY, too_large);
        let (mut address, mut pageable) = (0, Vec::new());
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
                pageable.try_reserve_exact(len).map_err(|_| Error::Unavailable(too_large()))?;
                address = pageable.as_mut_ptr() as u64;
            }
        }
        Ok(Self { address, len, location, context: context.clone(), _pageable: pageable })
    }

    /// Device memory that holds `items`.
    pub fn holding<T: Pod>(context: &Context, items: &[T]) -> Result<Self> {
        let buffer = Self::unfilled(context, Location::Device, size_of_val(items))?;
        // SAFETY: both ranges are that long.
        unsafe {
            safe!(sys::cuMemcpy(buffer.address, items.as_ptr() as u64, buffer.len))?;
            safe!(sys::cuStreamSynchronize(ptr::null_mut()))?;
        }
        Ok(buffer)
    }

    /// The `T` at `offset` bytes. Whatever writes it must have finished.
    pub fn read<T: Pod>(&self, offset: usize) -> Result<T> {
        assert!(offset + size_of::<T>() <= self.len);
        let mut item = T::zeroed();
        self.context.bind()?;
        // SAFETY: both ranges are in bounds, and any bytes are a valid `T`.
        unsafe {
            safe!(sys::cuMemcpy(&raw mut item as u64, self.address + offset as u64, size_of::<T>()))
        }?;
        Ok(item)
    }

    /// A byte of host memory, which a copy may be writing.
    #[inline]
    pub fn host_byte(&self, offset: usize) -> &AtomicU8 {
        assert!(offset < self.len && self.location != Location::Device);
        // SAFETY: in bounds, and it lives as long as `self`.
        unsafe { AtomicU8::from_ptr((self.address as *mut u8).add(offset)) }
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
                self.address,
                NODE_OF_ADDRESS,
            )
        };
        (self.location == Location::Pinned)
            .then(ask)
            .filter(|&status| status == 0)
            .and_then(|_| node.try_into().ok())
    }

    pub fn location(&self) -> Location {
        self.location
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn size(&self) -> usize {
        self.len
    }

    /// Sets every byte, and waits until that is done. Nothing else may be using the buffer.
    pub fn fill(&self, byte: u8) -> Result<()> {
        // SAFETY: the range is this buffer's own, and no Rust reference points into it.
        unsafe {
            if self.location != Location::Device {
                ptr::write_bytes(self.address as *mut u8, byte, self.len);
                return Ok(());
            }
            self.context.bind()?;
            safe!(sys::cuMemsetD8_v2(self.address, byte, self.len))?;
            safe!(sys::cuStreamSynchronize(ptr::null_mut()))
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let _ = self.context.bind();
        // SAFETY: the address came from the matching allocator. Freeing waits for the device.
        unsafe {
            match self.location {
                Location::Device => sys::cuMemFree_v2(self.address),
                Location::Pinned => sys::cuMemFreeHost(self.address as *mut _),
                Location::Pageable => return,
            }
        };
    }
}

/// An array in pinned memory, which the host reads and writes while a kernel does.
pub struct Pinned<T> {
    buffer: Buffer,
    len: usize,
    item: PhantomData<T>,
}

impl<T: Pod> Pinned<T> {
    pub fn new(context: &Context, len: usize) -> Result<Self> {
        Ok(Self {
            buffer: Buffer::new(context, Location::Pinned, len * size_of::<T>())?,
            len,
            item: PhantomData,
        })
    }

    pub fn address(&self) -> u64 {
        self.buffer.address
    }

    pub fn clear(&self) -> Result<()> {
        self.buffer.fill(0)
    }

    fn item(&self, index: usize) -> *mut T {
        assert!(index < self.len);
        (self.buffer.address as *mut T).wrapping_add(index)
    }

    /// An item that is wider than a word may be caught half written.
    pub fn read(&self, index: usize) -> T {
        // SAFETY: in bounds and aligned, and any bytes are a valid `T`.
        unsafe { self.item(index).read_volatile() }
    }
}

impl Pinned<u32> {
    pub fn word(&self, index: usize) -> &AtomicU32 {
        // SAFETY: in bounds and aligned, and it lives as long as `self`.
        unsafe { AtomicU32::from_ptr(self.item(index)) }
    }
}

impl Pinned<u64> {
    pub fn store(&self, index: usize, value: u64) {
        // SAFETY: in bounds and aligned.
        unsafe { AtomicU64::from_ptr(self.item(index)) }.store(value, Ordering::Release);
    }
}
