//! Matching the points or configurations of two results by their values, however those were spelt.

use indexmap::IndexMap;
use itertools::Itertools;
use model::run::Params;

/// What one result measured at one point or configuration.
pub(super) struct Place<'a, T> {
    /// What stands before and after the values in its name, such as a benchmark and a GPU.
    pub(super) prefix: Option<String>,
    pub(super) params: &'a Params,
    pub(super) suffixes: Vec<String>,
    pub(super) measured: T,
}

impl<T> Place<'_, T> {
    fn name_with(&self, values: String) -> String {
        let values = (!values.is_empty()).then_some(&values);
        self.prefix.iter().chain(values).chain(&self.suffixes).join(", ")
    }

    fn identity(&self) -> String {
        let values = self.params.0.iter().sorted_by_key(|(key, _)| *key);
        self.name_with(
            values
                .map(|(key, value)| format!("{key}={}", settings::canonical_value(key, value)))
                .join(" "),
        )
    }
}

/// Each place of either side, by its name in A if A has it, with what each side measured there.
pub(super) fn pair<T>(sides: [Vec<Place<T>>; 2]) -> Vec<(String, [Option<T>; 2])> {
    let mut pairs: IndexMap<_, (String, [Option<T>; 2])> = IndexMap::new();
    for (side, places) in sides.into_iter().enumerate() {
        let mut seen = IndexMap::new();
        for place in places {
            // One side may have measured the same values twice. Those are matched by their order.
            let occurrence =
                *seen.entry(place.identity()).and_modify(|count| *count += 1).or_insert(1);
            let name = place.name_with(place.params.to_string());
            let name = if occurrence > 1 { format!("{name} ({occurrence})") } else { name };
            let (_, both) =
                pairs.entry((place.identity(), occurrence)).or_insert((name, [None, None]));
            both[side] = Some(place.measured);
        }
    }
    pairs.into_values().collect()
}
