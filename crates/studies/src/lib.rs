//! Studies that need both an experiment and something else.

pub mod beside;
