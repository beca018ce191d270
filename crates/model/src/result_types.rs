//! The one list of the types of result.

/// An array with the value of an expression for each type of result, as in
/// `map_result_types!(T => T::FILE)`.
///
/// A folder holds the first type in this list whose file it has.
#[macro_export]
macro_rules! map_result_types {
    ($alias:ident => $value:expr) => {
        $crate::map_result_types!($alias => $value;
            $crate::bench::Bench,
            $crate::fingerprint::Fingerprint,
            $crate::worst::Search,
            $crate::run::Run,
        )
    };
    ($alias:ident => $value:expr; $($type:ty,)+) => {
        [$({
            type $alias = $type;
            $value
        }),+]
    };
}
