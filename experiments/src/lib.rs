//! The experiments that ship with Jostle.

macro_rules! shipped {
    ($($name:literal),+ $(,)?) => {
        /// Each experiment's name, and the text of its file.
        pub const ALL: &[(&str, &str)] = &[$(($name, include_str!(concat!("../", $name, ".toml")))),+];
    };
}

shipped!["timeslice", "cpu-timeslice", "deadline", "sharing", "instruments"];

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
