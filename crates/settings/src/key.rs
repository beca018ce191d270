//! The declaration of a key: its name, its type and its description.

use std::fmt;
use std::marker::PhantomData;

use crate::{Json, Setting};

/// A key as a list holds it, for the schema and for finding unknown keys.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    /// The description that an editor shows.
    about: &'static str,
    schema: fn() -> Json,
}

impl Key {
    /// A key that is read as a `T`.
    pub const fn new<T: Setting>(name: &'static str, about: &'static str) -> Self {
        Self::shaped(name, about, T::schema)
    }

    /// A key with a schema of its own, because its reader checks more than its type does.
    pub const fn shaped(name: &'static str, about: &'static str, schema: fn() -> Json) -> Self {
        Self { name, about, schema }
    }

    /// Whether its value is free text, such as a name or a path.
    pub fn takes_text(&self) -> bool {
        (self.schema)() == String::schema()
    }

    /// The schema of its value, with its description.
    pub(crate) fn property(&self) -> Json {
        let mut schema = (self.schema)();
        schema["description"] = self.about.into();
        schema
    }
}

impl AsRef<str> for Key {
    fn as_ref(&self) -> &str {
        self.name
    }
}

/// A key that can be read only as a `T`. [`keys!`](crate::keys!) declares these.
pub struct TypedKey<T> {
    pub key: Key,
    value: PhantomData<fn() -> T>,
}

impl<T: Setting> TypedKey<T> {
    pub const fn new(name: &'static str, about: &'static str) -> Self {
        Self { key: Key::new::<T>(name, about), value: PhantomData }
    }

    /// Replaces the schema of its type, for a key whose reader checks more than the type does.
    pub const fn with_schema(self, schema: fn() -> Json) -> Self {
        Self { key: Key { schema, ..self.key }, ..self }
    }
}

impl<T> AsRef<str> for TypedKey<T> {
    fn as_ref(&self) -> &str {
        self.key.name
    }
}

impl<T> fmt::Display for TypedKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key.name)
    }
}

/// Names a key that may be read as a `T`: a [`TypedKey`] of that type, or a bare name.
pub trait KeyOf<T>: AsRef<str> {}

impl<T> KeyOf<T> for TypedKey<T> {}
impl<T, S: AsRef<str> + ?Sized> KeyOf<T> for &S {}

/// Declares a [`TypedKey`] constant for each key, and a list of them all in the order given.
/// A function after the description replaces the type's schema.
///
/// ```
/// use jostle_settings::{Node, json};
///
/// jostle_settings::keys! {
///     KEYS:
///     LABEL: String = "label", "Its name in plots";
///     WIDTH: u64 = "width", "Bytes in one access", || json!({ "enum": [4, 8] });
/// }
///
/// let mut keys = Node::parse("width = 8")?.keys("file")?;
/// keys.reject_unknown(KEYS, KEYS)?;
/// assert_eq!((keys.get(LABEL)?, keys.require(WIDTH)?), (None, 8));
/// # Ok::<(), jostle_settings::Error>(())
/// ```
#[macro_export]
macro_rules! keys {
    (
        $list_vis:vis $list:ident:
        $($vis:vis $key:ident: $type:ty = $name:literal, $about:literal $(, $schema:expr)?;)+
    ) => {
        $($vis const $key: $crate::TypedKey<$type> =
            $crate::TypedKey::new($name, $about)$(.with_schema($schema))?;)+
        $list_vis const $list: &[$crate::Key] = &[$($key.key),+];
    };
}
