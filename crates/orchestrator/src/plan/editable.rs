//! One point of an experiment as plain data, for a caller that changes it and plans it again.

use model::worst::TaskTable;
use serde_json::Value as Json;
use settings::Table;
use workloads::Files;

use super::document::{Document, split_name};
use super::{Plan, PlanError, PointPlan, Source};

#[derive(Clone, Debug)]
pub struct Editable {
    pub top: TaskTable,
    pub tasks: Vec<TaskTable>,
}

fn keys(table: &Table) -> TaskTable {
    table.iter().map(|(key, node)| (key.clone(), node.value.to_json())).collect()
}

impl Editable {
    /// Of an experiment that `overrides` leave with one point. Its paths hold from any folder.
    pub fn new(source: &Source, overrides: &[String]) -> Result<Self, PlanError> {
        let located = |error: settings::Error| PlanError(error.locate(&source.label, &source.text));
        let (document, sweep, _) = Plan::open(source, overrides).map_err(located)?;
        let mut points = sweep.expand(&document).map_err(located)?;
        let (params, point) = points.next().expect("a sweep has a point").map_err(located)?;
        if points.next().is_some() {
            let swept = Vec::from_iter(params.0.into_keys()).join("`, `");
            return Err(PlanError(format!(
                "{} sweeps `{swept}`: pick one point with --set KEY=VALUE",
                source.label
            )));
        }
        let folder = std::path::absolute(source.folder.join(&point.folder).join("."));
        let folder = folder.ok().and_then(|folder| Some(folder.to_str()?.to_owned()));
        let mut top = keys(&point.top);
        top.extend(folder.map(|folder| ("folder".into(), folder.into())));
        Ok(Self { top, tasks: point.tasks.values().map(|(table, _)| keys(table)).collect() })
    }

    fn source(&self, name: &str) -> Source {
        let mut file = self.top.clone();
        file.insert("task".into(), self.tasks.iter().cloned().map(Json::Object).collect());
        Source::from_text(name, &toml::to_string(&file).expect("it holds only what TOML can"))
    }

    /// Plans it, without the keys that changes have left with no effect.
    pub fn plan(mut self, name: &str) -> Result<Plan, PlanError> {
        let read = |document: Document| {
            let (_, inactive) =
                PointPlan::read(&document, &mut Files::new(document.folder.clone().into()))?;
            Ok((document, inactive))
        };
        let (document, inactive) = Document::parse(&self.source(name).text)
            .and_then(read)
            .map_err(|error| PlanError(error.message))?;
        for key in inactive.keys() {
            match split_name(key, document.tasks.keys()) {
                Some((task, key)) => self.tasks
                    [document.tasks.get_index_of(task).expect("it is one of them")]
                .shift_remove(key),
                None => self.top.shift_remove(key),
            };
        }
        Plan::new(&self.source(name), &[])
    }
}
