//! The experiments that ship with Jostle.

macro_rules! shipped {
    ([$($starter:literal),+], [$($rule:literal),+ $(,)?]) => {
        /// Each experiment's name, and the text of its file.
        pub const ALL: &[(&str, &str)] = shipped!($($starter),+, $($rule),+);
        /// Those that test claims about how a GPU schedules.
        pub const RULES: &[(&str, &str)] = shipped!($($rule),+);
    };
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../", $name, ".toml")))),+] };
}

shipped!(
    ["timeslice", "cpu-timeslice", "deadline", "sharing", "instruments"],
    [
        "channels",
        "compute-turns",
        "copy-turns",
        "copy-compute",
        "context-creation",
        "fifo",
        "queue",
        "placement",
        "null-stream",
        "priority",
        "priority-processes",
        "startup-cost",
        "launch-cost",
        "partition-size",
        "partition-enforcement",
        "block-scheduler",
        "l2-cache",
        "bandwidth",
        "l1-cache",
        "issue-slots",
        "pipeline",
        "utilization",
        "switch-cost",
        "hot-line"
    ]
);

pub fn find(name: &str) -> Option<&'static str> {
    ALL.iter().find(|(shipped, _)| *shipped == name).map(|(_, text)| *text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_file_in_the_folder_is_shipped() {
        for entry in std::fs::read_dir(env!("CARGO_MANIFEST_DIR")).unwrap() {
            let file = entry.unwrap().file_name().into_string().unwrap();
            if let Some(name) = file.strip_suffix(".toml").filter(|&name| name != "Cargo") {
                assert!(super::find(name).is_some(), "{file} is not listed");
            }
        }
    }
}
