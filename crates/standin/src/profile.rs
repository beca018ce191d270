//! The kinds of GPU that the stand-in can pose as. `STANDIN_GPU` picks one by name.

pub(crate) struct Profile {
    name: &'static str,
    pub(crate) compute_capability: (i32, i32),
    pub(crate) sms: u32,
    /// SMs that a split always leaves in its remainder, because no group spans two clusters of SMs.
    pub(crate) ungrouped_sms: u32,
}

/// The first is the default.
const PROFILES: [Profile; 3] = [
    Profile { name: "small", compute_capability: (7, 5), sms: 4, ungrouped_sms: 0 },
    Profile { name: "pascal", compute_capability: (6, 0), sms: 4, ungrouped_sms: 0 },
    Profile { name: "h100", compute_capability: (9, 0), sms: 132, ungrouped_sms: 12 },
];

pub(crate) fn profile() -> &'static Profile {
    let Ok(name) = std::env::var("STANDIN_GPU") else { return &PROFILES[0] };
    PROFILES.iter().find(|profile| profile.name == name).expect("STANDIN_GPU names a profile")
}

impl Profile {
    /// The size of a group of at least `count` SMs, by the minimum and alignment that NVIDIA documents.
    pub(crate) fn group_size(&self, count: u32) -> u32 {
        let (minimum, alignment) = match self.compute_capability.0 {
            ..=6 => (1, 1),
            7 => (2, 2),
            8 => (4, 2),
            9.. => (8, 8),
        };
        count.max(minimum).next_multiple_of(alignment)
    }
}
