//! A run's records in other tools' formats.

pub mod csv;
pub mod examiner;
pub mod perfetto;
