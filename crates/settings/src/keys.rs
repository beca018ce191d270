//! Reading a table key by key, keeping track of the keys that had no effect.

use std::collections::HashMap;

use crate::{Error, KeyOf, Node, Origin, Result, Setting, Table, suggest, table_of};

/// A key that was given, and changes nothing.
#[derive(Clone, Debug)]
pub struct Inactive {
    pub key: String,
    pub at: Origin,
    pub reason: String,
}

impl Inactive {
    pub fn error(&self) -> Error {
        self.at.error(format!("`{}` has no effect: {}", self.key, self.reason))
    }
}

impl Node {
    /// The keys of a table, which `key` names.
    pub fn keys(&self, key: &str) -> Result<Keys> {
        Ok(Keys::new(self.lowercase_table(key)?, self.at.clone()))
    }

    /// A table whose keys are Jostle's words and not the user's, with those in lower case.
    pub fn lowercase_table(&self, key: &str) -> Result<Table> {
        table_of(
            self.read::<Table>(key)?
                .into_iter()
                .map(|(key, node)| (key.to_ascii_lowercase(), node)),
        )
    }
}

/// A table that is being read.
pub struct Keys {
    table: Table,
    at: Origin,
    /// For each key that was asked for, why it has no effect, if it has none.
    asked: HashMap<String, Option<String>>,
}

impl Keys {
    /// `at` is where the table begins.
    pub fn new(table: Table, at: Origin) -> Self {
        Self { table, at, asked: HashMap::new() }
    }

    /// Fails on the first key that is not `known`, naming the nearest of `likely`.
    pub fn reject_unknown<K: AsRef<str>>(&self, known: &[K], likely: &[K]) -> Result<()> {
        match self.table.iter().find(|(key, _)| known.iter().all(|known| known.as_ref() != *key)) {
            Some((key, node)) => {
                Err(node.key_at.error(format!("unknown key `{key}`{}", suggest(key, likely))))
            }
            None => Ok(()),
        }
    }

    pub fn node(&mut self, key: impl AsRef<str>) -> Option<&Node> {
        self.asked.insert(key.as_ref().into(), None);
        self.table.get(key.as_ref())
    }

    pub fn get<T: Setting>(&mut self, key: impl KeyOf<T>) -> Result<Option<T>> {
        self.node(&key).map(|node| node.read(key.as_ref())).transpose()
    }

    pub fn require<T: Setting>(&mut self, key: impl KeyOf<T>) -> Result<T> {
        self.get(&key)?.ok_or_else(|| self.at.error(format!("`{}` is missing", key.as_ref())))
    }

    /// Like [`get`](Self::get), unless there is a reason why the key can have no effect. Then its
    /// value is checked but not returned.
    pub fn get_unless<T: Setting>(
        &mut self,
        key: impl KeyOf<T>,
        reason: Option<&str>,
    ) -> Result<Option<T>> {
        let value = self.get(&key)?;
        self.asked.insert(key.as_ref().into(), reason.map(String::from));
        Ok(value.filter(|_| reason.is_none()))
    }

    /// An error that points at `key`'s value, or at the table if it has none.
    pub fn error(&self, key: impl AsRef<str>, message: impl Into<String>) -> Error {
        self.table.get(key.as_ref()).map_or(&self.at, |node| &node.at).error(message)
    }

    /// Like [`error`](Self::error), for a value that is valid but not with the others.
    pub fn conflict(&self, key: impl AsRef<str>, message: impl Into<String>) -> Error {
        self.error(key, message).conflict()
    }

    /// Fails on the first key that had no effect, for a table that is the same at every point.
    pub fn reject_inactive(&self, unasked: &str) -> Result<()> {
        self.inactive(unasked).first().map_or(Ok(()), |inactive| Err(inactive.error()))
    }

    /// The keys that had no effect. `unasked` is the reason for those that nothing asked for.
    pub fn inactive(&self, unasked: &str) -> Vec<Inactive> {
        let inactive = |(key, node): (&String, &Node)| {
            let reason = self.asked.get(key).cloned().unwrap_or_else(|| Some(unasked.into()))?;
            Some(Inactive { key: key.clone(), at: node.key_at.clone(), reason })
        };
        self.table.iter().filter_map(inactive).collect()
    }
}
