//! A function to measure, with its axes.

use anyhow::{Result, ensure};
use itertools::Itertools;
use settings::{Table, suggest};
use testbench::Context;

use crate::axis::MOST_CONFIGURATIONS;
use crate::{Axis, BadInput, Override, Settings, State};

type Body = Box<dyn Fn(&mut State) -> Result<()>>;
/// Checks a benchmark: first with no device, and then in each context.
type Check = Box<dyn Fn(&Benchmark, Option<&Context>) -> Result<()>>;

pub struct Benchmark {
    pub(crate) name: String,
    pub(crate) axes: Vec<Axis>,
    /// Further names that the command line may make axes of.
    pub(crate) optional_axes: Vec<String>,
    /// The axes `blocks` and `threads` of a search, which are not crossed with the others.
    pub(crate) searched: Vec<Axis>,
    pub(crate) settings: Settings,
    pub(crate) on_cpu: bool,
    pub(crate) body: Body,
    pub(crate) check: Check,
}

impl Benchmark {
    /// `body` is called for each configuration. It sets its work up, and has the state measure it.
    pub fn new(name: &str, body: impl Fn(&mut State) -> Result<()> + 'static) -> Self {
        Self {
            name: name.into(),
            axes: Vec::new(),
            optional_axes: Vec::new(),
            searched: Vec::new(),
            settings: Settings::default(),
            on_cpu: false,
            body: Box::new(body),
            check: Box::new(|_, _| Ok(())),
        }
    }

    /// Adds an axis, crossed with those so far. The last varies fastest.
    pub fn axis(mut self, axis: Axis) -> Self {
        self.axes.push(axis);
        self
    }

    /// Sets its own settings. The command line's options take precedence.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Marks it as needing no GPU. It then runs once however many there are.
    pub fn cpu_only(self) -> Self {
        Self { on_cpu: true, ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn needs_gpu(&self) -> bool {
        !self.on_cpu
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul)
    }

    /// A line for each axis.
    pub fn describe_axes(&self) -> impl Iterator<Item = String> {
        self.axes.iter().chain(&self.searched).map(Axis::describe)
    }

    pub(crate) fn configurations(&self) -> impl Iterator<Item = Table> {
        let names = || self.axes.iter().map(|axis| axis.name.clone());
        let values = self.axes.iter().map(|axis| axis.values.iter().cloned());
        values.multi_cartesian_product().map(move |values| names().zip(values).collect())
    }

    fn axis_names(&self) -> impl Iterator<Item = &String> {
        self.axes.iter().map(|axis| &axis.name).chain(&self.optional_axes)
    }

    fn set(&mut self, given: &Override) -> Result<(), String> {
        match self.axes.iter_mut().chain(&mut self.searched).find(|axis| axis.name == given.name) {
            Some(known) => known.set(given),
            None => self.axes.push_mut(Axis::any(&given.name, Vec::new())).set(given),
        }
    }

    /// Those of `all` that are `wanted`, or every one if none is, with the axes overridden in each
    /// that has them. Every configuration is checked as far as it can be without a device.
    pub fn select(mut all: Vec<Self>, wanted: &[String], axes: &[Override]) -> Result<Vec<Self>> {
        if let Some(name) = all.iter().map(Self::name).duplicates().next() {
            return Err(BadInput(format!("two benchmarks are named `{name}`")).into());
        }
        for name in wanted {
            let names = || all.iter().map(Self::name);
            ensure!(
                names().contains(name.as_str()),
                BadInput(format!("there is no benchmark `{name}`{}", suggest(name, names())))
            );
        }
        all.retain(|benchmark| wanted.is_empty() || wanted.contains(&benchmark.name));

        for given @ Override { name, text, .. } in axes {
            let names = || all.iter().flat_map(Self::axis_names);
            ensure!(
                names().contains(name),
                BadInput(format!("-a {text}: there is no axis `{name}`{}", suggest(name, names())))
            );
            for benchmark in
                all.iter_mut().filter(|benchmark| benchmark.axis_names().contains(name))
            {
                benchmark.set(given).map_err(BadInput)?;
            }
        }
        for benchmark in &all {
            let fault = |cause: String| BadInput(format!("`{}` {cause}", benchmark.name));
            let twice = |name| fault(format!("is given the axis `{name}` twice"));
            let given = axes.iter().map(|given| &given.name).duplicates();
            let own = benchmark.axes.iter().map(|axis| &axis.name).duplicates();
            given.chain(own).next().map_or(Ok(()), |name| Err(twice(name)))?;
            let count = benchmark
                .searched
                .iter()
                .map(|axis| axis.values.len())
                .fold(benchmark.count(), usize::saturating_mul);
            ensure!(count > 0, fault("has an axis with no values".into()));
            ensure!(
                count <= MOST_CONFIGURATIONS,
                fault(format!("has more than {MOST_CONFIGURATIONS} configurations"))
            );
            benchmark.check_all(None)?;
        }
        Ok(all)
    }

    pub(crate) fn check_all(&self, context: Option<&Context>) -> Result<()> {
        (self.check)(self, context)
    }
}

/// A [`Benchmark`] of a generic function, with an axis for each type parameter.
///
/// ```
/// use jostle_harness::{Result, State, generic};
///
/// fn convert<From, To>(state: &mut State) -> Result<()> {
///     state.skip(format!("{} to {} bytes", size_of::<From>(), size_of::<To>()))
/// }
///
/// let benchmark = generic!("convert", convert, From in [u8, u32], To in [f32, f64, i64]);
/// assert_eq!(benchmark.count(), 6);
/// ```
#[macro_export]
macro_rules! generic {
    ($name:expr, $function:ident, $($axis:ident in [$($type:ty),+ $(,)?]),+ $(,)?) => {
        $crate::Benchmark::new($name, |state| $crate::generic!(@ state $function [] [$($axis [$($type),+])+]))
            $(.axis($crate::Axis::types(stringify!($axis), &[$(stringify!($type)),+])))+
    };
    (@ $state:ident $function:ident [$($chosen:ident)*] []) => { $function::<$($chosen),*>($state) };
    (@ $state:ident $function:ident [$($chosen:ident)*] [$axis:ident $types:tt $($rest:tt)*]) => {
        $crate::generic!(@ $state $function [$($chosen)* $axis] [$($rest)*] $axis $types)
    };
    (@ $state:ident $function:ident $chosen:tt $rest:tt $axis:ident [$($type:ty),+]) => {
        $(if $state.text(stringify!($axis))? == stringify!($type) {
            type $axis = $type;
            $crate::generic!(@ $state $function $chosen $rest)
        } else)+ {
            unreachable!("a type axis takes only the types that it was made with")
        }
    };
}
