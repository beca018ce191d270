//! One point of an experiment as a value that a study edits and plans.

use std::sync::{Arc, Mutex};

use model::run::{Experiment, Params, Point};
use model::worst::TaskTable;
use serde_json::Value as Json;
use settings::{Node, Origin, Table, Value};
use workloads::Files;

use super::document::{Document, split_name};
use super::{Plan, PlanError, Source, read_point};
use crate::PointPlan;

/// An experiment with no sweep and no expectations. Its paths hold from any folder.
#[derive(Clone, Debug)]
pub struct ExperimentSpec {
    name: String,
    document: Document,
    /// Its clones share these, so that a search reads a trace once.
    files: Arc<Mutex<Files>>,
}

fn origin() -> Origin {
    Origin::Option("a study".into())
}

fn node(value: &Json) -> Node {
    let value = match value {
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => number
            .as_i128()
            .map_or(Value::Float(number.as_f64().unwrap_or_default()), Value::Integer),
        Json::Array(items) => Value::List(items.iter().map(node).collect()),
        Json::Object(fields) => Value::Table(table(fields)),
        Json::String(text) => Value::Text(text.clone()),
        Json::Null => Value::List(Vec::new()),
    };
    Node::new(value, origin())
}

fn table(fields: &TaskTable) -> Table {
    fields.iter().map(|(key, value)| (key.clone(), node(value))).collect()
}

fn fields(table: &Table) -> TaskTable {
    table.iter().map(|(key, node)| (key.clone(), node.value.to_json())).collect()
}

impl ExperimentSpec {
    /// The one point that `overrides` leave of an experiment.
    pub fn new(source: &Source, overrides: &[String]) -> Result<Self, PlanError> {
        let located = |error| source.locate(error);
        let (whole, sweep, _) = Plan::open(source, overrides).map_err(located)?;
        let mut points = sweep.expand(&whole).map_err(located)?;
        let (params, mut document) =
            points.next().expect("a sweep has a point").map_err(located)?;
        if points.next().is_some() {
            let (label, swept) = (&source.label, Vec::from_iter(params.0.into_keys()).join("`, `"));
            return Err(PlanError(format!(
                "{label} sweeps `{swept}`: pick one point with --set KEY=VALUE"
            )));
        }
        let folder = std::path::absolute(source.folder.join(&document.folder).join("."));
        document.folder =
            folder.ok().and_then(|folder| Some(folder.to_str()?.into())).unwrap_or_default();
        let files = Arc::new(Files::new(document.folder.clone().into()).into());
        Ok(Self { name: whole.name.unwrap_or_else(|| source.name.clone()), document, files })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn set_description(&mut self, description: String) {
        self.document.description = Some(description);
    }

    /// Sets a top-level key or `TASK.KEY`, which must be one that a file may have.
    pub fn set(&mut self, key: &str, value: Value) {
        self.document
            .set(key, Node::new(value, origin()))
            .expect("a study sets only keys that exist");
    }

    /// Removes a top-level key or `TASK.KEY`, if it is there.
    pub fn remove(&mut self, key: &str) {
        let Document { top, tasks, .. } = &mut self.document;
        match split_name(key, tasks.keys()).map(|(task, key)| (task.clone(), key.to_owned())) {
            Some((task, key)) => tasks[&task].0.shift_remove(&key),
            None => top.shift_remove(key),
        };
    }

    pub fn task_names(&self) -> Vec<String> {
        self.document.tasks.keys().cloned().collect()
    }

    /// A task's keys, as results store them.
    pub fn task(&self, name: &str) -> Option<TaskTable> {
        self.document.tasks.get(name).map(|(table, _)| fields(table))
    }

    /// Adds a task, or replaces the one that has its `name`.
    pub fn add_task(&mut self, task: &TaskTable) {
        let name = task["name"].as_str().expect("a study names its tasks");
        self.document.tasks.insert(name.into(), (table(task), origin()));
    }

    pub fn remove_task(&mut self, name: &str) {
        self.document.tasks.shift_remove(name);
    }

    /// Plans it, and drops the keys that edits have left with no effect.
    fn read(&mut self, params: Params, files: &mut Files) -> settings::Result<(Point, PointPlan)> {
        let (plan, inactive) = read_point::read(&self.document, files)?;
        inactive.keys().for_each(|key| self.remove(key));
        let point = Point { params, settings: self.document.settings(), ..Point::default() };
        Ok((point, plan))
    }

    /// For one trial on an executor, where `params` are to name the point.
    pub fn plan_point(mut self, params: Params) -> settings::Result<(Point, PointPlan)> {
        let files = self.files.clone();
        let mut files = files.lock().expect("planning does not panic");
        self.read(params, &mut files)
            .map(|(point, plan)| (Point { trials: Some(1), ..point }, plan))
    }

    /// For a run of its own, whose `source` is a file that repeats it.
    pub fn plan(mut self, name: &str) -> Result<Plan, PlanError> {
        let mut files = Files::new(self.document.folder.clone().into());
        let (point, plan) =
            self.read(Params::default(), &mut files).map_err(|error| PlanError(error.message))?;
        let experiment = Experiment {
            name: name.into(),
            description: self.document.description.clone(),
            source: self.to_toml(),
            inputs: files.into_inputs(),
            points: vec![point],
            ..Experiment::default()
        };
        Ok(Plan::of(experiment, vec![plan]))
    }

    fn to_toml(&self) -> String {
        let Document { description, folder, top, tasks, .. } = &self.document;
        let mut file = TaskTable::from_iter(
            description.iter().map(|text| ("description".into(), text.as_str().into())),
        );
        file.extend(fields(top));
        file.insert("folder".into(), folder.as_str().into());
        file.insert(
            "task".into(),
            tasks.values().map(|(table, _)| Json::Object(fields(table))).collect(),
        );
        toml::to_string(&file).expect("it holds only what TOML can")
    }
}
