//! Studies that run experiments as a part of something larger.

pub mod beside;
pub mod fingerprint;
