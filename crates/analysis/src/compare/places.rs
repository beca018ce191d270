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
    fn words(&self, values: String) -> String {
        let values = (!values.is_empty()).then_some(&values);
        self.prefix.iter().chain(values).chain(&self.suffixes).join(", ")
    }

    fn identity(&self) -> String {
        let values = self.params.0.iter().sorted_by_key(|(key, _)| *key);
        self.words(
            values.map(|(key, value)| format!("{key}={}", settings::meaning(key, value))).join(" "),
        )
    }
}

/// Each place of either side, by its name in A if A has it, with what each side measured there.
pub(super) fn pair<T>(sides: [Vec<Place<T>>; 2]) -> Vec<(String, [Option<T>; 2])> {
    let mut pairs: IndexMap<_, (String, [Option<T>; 2])> = IndexMap::new();
    for (side, places) in sides.into_iter().enumerate() {
        let mut seen = IndexMap::new();
        for place in places {
            // One side may have measured the same values twice. Those go by their order.
            let again = *seen.entry(place.identity()).and_modify(|count| *count += 1).or_insert(1);
            let name = place.words(place.params.to_string());
            let name = if again > 1 { format!("{name} ({again})") } else { name };
            let (_, both) = pairs.entry((place.identity(), again)).or_insert((name, [None, None]));
            both[side] = Some(place.measured);
        }
    }
    pairs.into_values().collect()
}
