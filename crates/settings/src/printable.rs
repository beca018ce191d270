//! Users' text in a terminal.

/// Users' text with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.trim().replace(char::is_control, " ")
}
