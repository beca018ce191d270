//! The arguments of a launch.

use std::ffi::c_void;

use bytemuck::Pod;

use crate::sys::Handle;

/// A kernel's arguments, laid out once so that a launch allocates nothing.
#[derive(Default)]
pub struct Args {
    /// The values, placed as the fields of a C structure are.
    packed: Vec<u8>,
    offsets: Vec<usize>,
    sizes: Vec<usize>,
    /// The address of each value in `packed`.
    pointers: Vec<Handle<*const u8>>,
}

impl Args {
    /// Appends an argument. A pointer is its `u64` address.
    pub fn with(self, value: impl Pod) -> Self {
        self.with_aligned(bytemuck::bytes_of(&value), align_of_val(&value))
    }

    /// Appends an argument that is aligned as a scalar of its size.
    pub fn with_bytes(self, value: &[u8]) -> Self {
        self.with_aligned(value, 1 << value.len().trailing_zeros().min(3))
    }

    fn with_aligned(mut self, value: &[u8], alignment: usize) -> Self {
        let offset = self.packed.len().next_multiple_of(alignment);
        self.packed.resize(offset, 0);
        self.packed.extend_from_slice(value);
        self.offsets.push(offset);
        self.sizes.push(value.len());
        self.refresh_pointers();
        self
    }

    /// Replaces an argument with another of the same size.
    pub fn set(&mut self, index: usize, value: impl Pod) {
        self.packed[self.offsets[index]..][..self.sizes[index]]
            .copy_from_slice(bytemuck::bytes_of(&value));
        self.refresh_pointers();
    }

    fn refresh_pointers(&mut self) {
        self.pointers.clear();
        self.pointers.extend(self.offsets.iter().map(|&at| Handle(self.packed[at..].as_ptr())));
    }

    pub(crate) fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    pub(crate) fn packed(&self) -> &[u8] {
        &self.packed
    }

    /// The array of pointers that `cuLaunchKernel` takes, and only reads.
    pub(crate) fn pointers(&self) -> *mut *mut c_void {
        self.pointers.as_ptr().cast_mut().cast()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_packed_at_their_alignments_and_replaced_in_place() {
        let mut args = Args::default().with(1u8).with([2u32; 2]).with_bytes(&[3; 8]).with(4u16);
        args.set(1, [u32::MAX; 2]);
        assert_eq!((&args.offsets[..], args.sizes()), (&[0, 4, 16, 24][..], &[1, 8, 8, 2][..]));
        assert_eq!(args.packed()[..17], [&[1, 0, 0, 0][..], &[255; 8], &[0; 4], &[3]].concat());
    }
}
