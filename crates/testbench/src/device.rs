//! Picking a GPU, and asking about it. None of this creates a context.

use std::ffi::CStr;

use model::facts::{Chip, DeviceId};
use uuid::Uuid;

use crate::sys::{self, CUdevice_attribute as Attribute};
use crate::{Error, Result, driver, safe};

/// A GPU or MIG instance that CUDA can see.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    pub(crate) raw: sys::CUdevice,
    pub ordinal: u16,
    /// Its UUID, however it was asked for.
    pub id: DeviceId,
}

impl Device {
    /// Every device, in CUDA's order.
    pub fn all() -> Result<Vec<Self>> {
        driver::start()?;
        let mut count = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { safe!(sys::cuDeviceGetCount(&mut count)) }?;
        (0..count as u16).map(Self::at).collect()
    }

    pub fn find(wanted: DeviceId) -> Result<Self> {
        let all = Self::all()?;
        let found = all.iter().find(|device| device.is(wanted));
        found.copied().ok_or_else(|| {
            let visible: Vec<_> =
                all.iter().map(|device| format!("{} ({})", device.ordinal, device.id)).collect();
            Error::Unavailable(format!(
                "there is no GPU {wanted}; CUDA sees {}",
                visible.join(", ")
            ))
        })
    }

    /// Whether `name` names it.
    pub fn is(&self, name: DeviceId) -> bool {
        name == self.id || name == DeviceId::Ordinal(self.ordinal)
    }

    fn at(ordinal: u16) -> Result<Self> {
        let mut raw = 0;
        let [mut chip, mut instance] = [sys::CUuuid { bytes: [0; 16] }; 2];
        // SAFETY: each pointer is to a live value of the type that the call writes.
        unsafe {
            safe!(sys::cuDeviceGet(&mut raw, ordinal.into()))?;
            safe!(sys::cuDeviceGetUuid(&mut chip, raw))?;
            safe!(sys::cuDeviceGetUuid_v2(&mut instance, raw))?;
        }
        // The two calls differ only on a MIG instance.
        let uuid = Uuid::from_bytes(bytemuck::cast(instance.bytes));
        let id =
            if chip.bytes == instance.bytes { DeviceId::Gpu(uuid) } else { DeviceId::Mig(uuid) };
        Ok(Self { raw, ordinal, id })
    }

    pub(crate) fn attribute(&self, attribute: Attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { safe!(sys::cuDeviceGetAttribute(&mut value, attribute, self.raw)) }?;
        Ok(value as u32)
    }

    pub fn name(&self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the driver writes no more than the length given, which spares the last NUL.
        unsafe { safe!(sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.raw)) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn chip(&self) -> Result<Chip> {
        let (major, minor) = self.compute_capability()?;
        Ok(Chip {
            id: self.id,
            pci_id: self.pci_id()?,
            compute_capability: format!("{major}.{minor}"),
        })
    }

    fn pci_id(&self) -> Result<String> {
        Ok(format!(
            "{:08X}:{:02X}:{:02X}.0",
            self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
            self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
            self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?,
        ))
    }

    pub(crate) fn memory_bytes(&self) -> Result<u64> {
        let mut bytes = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { safe!(sys::cuDeviceTotalMem_v2(&mut bytes, self.raw)) }?;
        Ok(bytes as u64)
    }

    /// The number of SMs. Under an MPS cap, it is the capped count.
    pub fn sms(&self) -> Result<u32> {
        self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    }

    pub fn compute_capability(&self) -> Result<(u32, u32)> {
        let major = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        Ok((major, self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?))
    }

    /// Whether this process is an MPS client. `None` if the driver is too old to say.
    pub fn mps_enabled(&self) -> Option<bool> {
        self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED).ok().map(|enabled| enabled != 0)
    }

    /// Whether the driver can queue many copies in one call; if not, why.
    pub fn batched_copies(&self) -> Result<()> {
        driver::require("cuMemcpyBatchAsync", "`batch`", driver::Version(12, 8))
    }

    /// The other end of a peer copy: the next GPU in CUDA's order.
    pub fn peer(&self) -> Result<Self> {
        match Self::all()?.as_slice() {
            [_] => {
                Err(Error::Unavailable("a peer copy needs a second GPU, and CUDA sees one".into()))
            }
            all => Ok(all[(usize::from(self.ordinal) + 1) % all.len()]),
        }
    }
}
