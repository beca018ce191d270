//! A trace's text, with one kind of line ending and a limit on the length of a row.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

/// Parsers hold a whole row, so an unclosed quote could otherwise take as much memory as the file.
const LONGEST_ROW_MIB: usize = 16;
const BUFFER_BYTES: usize = 64 << 10;

/// What is wrong with a trace, and where.
pub(super) struct Fault {
    pub(super) line: u64,
    pub(super) cause: String,
}

impl Fault {
    pub(super) fn on(line: u64) -> impl Fn(String) -> Self {
        move |cause| Self { line, cause }
    }

    pub(super) fn unreadable(line: u64, error: &io::Error) -> Self {
        let cause = match error.kind() {
            io::ErrorKind::InvalidData => "the file must be saved as UTF-8 text".into(),
            _ => error.to_string(),
        };
        Self { line, cause }
    }
}

/// Takes the text of each row's time, and says why if it is refused.
pub(super) type OnCell<'a> = &'a mut dyn FnMut(&str) -> Result<(), String>;

struct Text<'a> {
    file: File,
    after_return: bool,
    row_bytes: &'a Cell<usize>,
}

impl Read for Text<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes.get() > LONGEST_ROW_MIB << 20 {
            return Err(io::Error::other(format!("a row is larger than {LONGEST_ROW_MIB} MiB")));
        }
        let length = self.file.read(buffer)?;
        self.row_bytes.update(|bytes| bytes + length);
        if !self.after_return && !buffer[..length].contains(&b'\r') {
            return Ok(length);
        }
        let mut kept = 0;
        for index in 0..length {
            let byte = buffer[index];
            if !(self.after_return && byte == b'\n') {
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += 1;
            }
            self.after_return = byte == b'\r';
        }
        // Returning 0 would mean the end of the file.
        if kept == 0 && length > 0 { self.read(buffer) } else { Ok(kept) }
    }
}

/// The text of `file`, in which every line ends in `\n`. The caller zeroes `row_bytes` after each row.
pub(super) fn open(file: File, row_bytes: &Cell<usize>) -> io::Result<impl BufRead> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    let text = Text { file, after_return: false, row_bytes }.chain(&b"\n"[..]);
    let mut text = BufReader::with_capacity(BUFFER_BYTES, text);
    if text.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        text.consume(BYTE_ORDER_MARK.len());
    }
    Ok(text)
}

/// Calls `on_line` with each line that is not blank, less the spaces around it.
pub(super) fn each_line(mut text: impl BufRead, on_line: OnCell) -> Result<(), Fault> {
    let mut line = String::new();
    for number in 1.. {
        line.clear();
        if text.read_line(&mut line).map_err(|error| Fault::unreadable(number, &error))? == 0 {
            break;
        }
        if !line.trim().is_empty() {
            on_line(line.trim()).map_err(Fault::on(number))?;
        }
    }
    Ok(())
}
