//! A terminal's output as lines of plain text.

use anstyle_parse::{DefaultCharAccumulator, Parser, Perform};

/// Only this much of a line's start is kept.
const MOST_LINE_BYTES: usize = 16 << 10;
const ESCAPE: u8 = 0x1b;

/// Splits at newlines, and at the carriage returns with which a progress bar redraws itself.
#[derive(Default)]
pub(super) struct LineSplitter {
    line: Vec<u8>,
}

impl LineSplitter {
    /// Calls `each` with every line that `bytes` ends, unless it is blank.
    pub(super) fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&str)) {
        for (index, part) in bytes.split(|byte| b"\n\r".contains(byte)).enumerate() {
            if index > 0 {
                let text = match self.line.contains(&ESCAPE) {
                    true => without_escapes(&self.line).into(),
                    false => String::from_utf8_lossy(&self.line),
                };
                if !text.trim().is_empty() {
                    each(&text);
                }
                self.line.clear();
            }
            self.line.extend(&part[..part.len().min(MOST_LINE_BYTES - self.line.len())]);
        }
    }
}

/// The line without its colours, cursor movements and other escape sequences.
fn without_escapes(line: &[u8]) -> String {
    struct Text(String);

    impl Perform for Text {
        fn print(&mut self, character: char) {
            self.0.push(character);
        }

        fn execute(&mut self, byte: u8) {
            self.0.extend((byte == b'\t').then_some('\t'));
        }
    }

    let (mut parser, mut text) = (Parser::<DefaultCharAccumulator>::new(), Text(String::new()));
    line.iter().for_each(|&byte| parser.advance(&mut text, byte));
    text.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let (mut splitter, mut lines) = (LineSplitter::default(), Vec::new());
        chunks.into_iter().for_each(|chunk| splitter.feed(chunk, |line| lines.push(line.into())));
        lines
    }

    #[test]
    fn lines_are_the_same_wherever_the_output_is_cut() {
        let output = "one\r\n\n\x1b[1;32mtwo\x1b[0m\té\n\r 3%\r 4%\x1b[K\runended".as_bytes();
        for size in 1..=output.len() {
            assert_eq!(lines(output.chunks(size)), ["one", "two\té", " 3%", " 4%"]);
        }
    }

    #[test]
    fn a_long_line_keeps_its_start_and_an_open_escape_ends_with_its_line() {
        let long = vec![b'x'; 10 * MOST_LINE_BYTES];
        let lines = lines([&b"step 1 "[..], &long, &long, b"\n\x1b]0;title\nstep 2\xff\n"]);
        assert!(lines[0].starts_with("step 1 x") && lines[0].len() == MOST_LINE_BYTES);
        assert_eq!(lines[1..], ["step 2\u{fffd}"]);
    }
}
