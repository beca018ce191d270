//! How each type of result is reported, exported and compared.

mod bench;
mod fingerprint;
mod run;
mod search;
