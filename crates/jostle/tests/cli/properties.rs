//! What must hold of the verdicts on any records. The records are synthetic, and drawn from a fixed seed.

use analysis::compare::{self, TOLERANCE};
use analysis::{Judgement, Summary};
use model::run::Run;
use proptest::collection::vec;
use proptest::prelude::*;
use records::RunFolder;

use crate::made::{Made, expect, queued, record};
use crate::no_gpu;

const PERIOD: i64 = 10_000;
const SECOND: i64 = 1_000_000;

/// A task's service times in turn, in microseconds, and whether the clock releases it.
#[derive(Clone, Debug)]
struct Load {
    times: Vec<i64>,
    scheduled: bool,
}

impl Load {
    fn task(&self, percent: i64, end: i64) -> Made {
        let took = |job| self.times[job as usize % self.times.len()] * percent / 100;
        queued("v", self.scheduled.then_some(PERIOD), took, end)
    }
}

/// Service times from `least` up to a fifth more.
fn steady(least: std::ops::Range<i64>) -> impl Strategy<Value = Load> {
    (least, any::<bool>()).prop_flat_map(|(least, scheduled)| {
        vec(least..least * 6 / 5, 1..8).prop_map(move |times| Load { times, scheduled })
    })
}

fn summarise(folder: &RunFolder) -> (Run, Summary) {
    let run = folder.load::<Run>().unwrap();
    let summary = analysis::summarise(&run, folder).unwrap();
    (run, summary)
}

fn changes(sides: [&RunFolder; 2]) -> Vec<compare::Change> {
    let [a, b] = sides.map(|folder| folder.load::<Run>().unwrap());
    compare::runs([(&a, sides[0]), (&b, sides[1])], TOLERANCE).unwrap().changes
}

/// The words of `text`, with each number and its unit left out.
fn without_numbers(text: &str) -> Vec<&str> {
    let is_number = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit())
            || ["us", "ms"].iter().any(|unit| word.starts_with(unit))
    };
    text.split_whitespace().filter(|word| !is_number(word)).collect()
}

/// Each length of time in `text`, as written.
fn times(text: &str) -> Vec<String> {
    let words: Vec<_> =
        text.split([' ', ',', ';', '(', ')']).filter(|word| !word.is_empty()).collect();
    let time = |pair: &[&str]| {
        let unit = pair[1].trim_end_matches(['.', ':', '*']);
        ["ns", "us", "ms", "s"]
            .contains(&unit)
            .then(|| format!("{} {unit}", pair[0].trim_start_matches(">=")))
    };
    words.windows(2).filter_map(time).collect()
}

fn seconds(time: &str) -> f64 {
    settings::units::duration(time).unwrap().as_secs()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn moving_a_healthy_trials_end_changes_no_verdict(load in steady(500..2_500), ends in [0..PERIOD, 0..PERIOD, 0..PERIOD]) {
        let lab = no_gpu();
        let slowest = *load.times.iter().max().unwrap() as f64 * 3e3;
        let reference = record(&lab, "reference", vec![load.task(100, SECOND)]);
        let verdicts = |name, end: i64, solo_end: i64| {
            let victim = load.task(300, 4 * SECOND + end).victim(load.task(100, 4 * SECOND + solo_end));
            let folder = record(&lab, name, vec![victim]);
            for statistic in ["min", "p50", "p99", "max", "mean"] {
                expect(&folder, &format!("v.response_ns.{statistic}"), Some(slowest * 0.8), Some(slowest), None);
                expect(&folder, &format!("v.alone.response_ns.{statistic}"), Some(slowest / 2.0), None, None);
            }
            expect(&folder, "v.slowdown.p50", Some(2.4), Some(3.6), None);
            expect(&folder, "v.jobs_per_s", Some(100.0), None, None);
            let (run, summary) = summarise(&folder);
            let passed: Vec<_> = summary.expectations.iter().map(|own| own.passed).collect();
            assert_eq!(passed, [[true, false]; 5].concat().into_iter().chain([true, true]).collect::<Vec<_>>());
            let gate = changes([&reference, &folder]).iter().any(|change| change.exceeds(0.05));
            let text = report::terminal::render(&run, &summary);
            let sentences = text.lines().filter(|line| line.ends_with('.') && !line.contains(" missed "));
            (gate, sentences.map(|line| without_numbers(line).join(" ")).collect::<Vec<_>>())
        };
        let (first, moved) = (verdicts("first", 0, 0), verdicts("moved", ends[0], ends[1]));
        prop_assert!(first.0);
        prop_assert_eq!(first, moved);
        let same = record(&lab, "same", vec![load.task(100, SECOND + ends[2])]);
        prop_assert!(changes([&reference, &same]).iter().all(|own| !own.verdict.is_change() && !own.lacking));
    }

    #[test]
    fn a_run_made_uniformly_worse_is_never_called_better_or_the_same(
        times in vec(100..30_000i64, 1..50),
        scheduled: bool,
        percent in prop_oneof![105..300i64, 300..100_000i64],
        end in SECOND / 20..SECOND,
    ) {
        let (lab, load) = (no_gpu(), Load { times, scheduled });
        let [a, b] = [("a", 100), ("b", percent)].map(|(name, own)| record(&lab, name, vec![load.task(own, end)]));
        for change in changes([&a, &b]) {
            prop_assert_ne!(change.verdict, Judgement::Better, "{:?}", change);
            // A share of missed deadlines can truly stay as it is.
            prop_assert!(change.verdict != Judgement::Same || change.metric == "v.missed", "{:?}", change);
        }
    }

    #[test]
    fn each_sentences_numbers_are_the_tables(
        times in vec(100..12_000i64, 1..50),
        scheduled: bool,
        percent in 100..2_000i64,
        end in SECOND / 2..5 * SECOND,
    ) {
        let (lab, load) = (no_gpu(), Load { times, scheduled });
        let (run, summary) = summarise(&record(&lab, "run", vec![load.task(percent, end).victim(load.task(100, end))]));
        let text = report::terminal::render(&run, &summary);
        let row = |label| {
            let cells = |line: &str| Vec::from_iter(line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).map(String::from));
            text.lines().map(cells).find(|cells| cells.len() == 7 && cells[0] == label).unwrap()
        };
        let [beside, alone] = ["v", "v, alone"].map(row);
        let time = |row: &[String], column: usize| self::times(&row[column]).remove(0);
        let count = |cell: &str| if cell == "0" { "none".into() } else { cell.to_owned() };
        let sentences: Vec<_> = text.lines().map(str::trim).filter(|line| line.starts_with("v ") && line.ends_with('.')).collect();
        prop_assert!(!sentences.is_empty(), "{}", text);
        for sentence in sentences {
            let (said, words) = (self::times(sentence), Vec::from_iter(sentence.split(' ')));
            if let Some(place) = words.iter().position(|&word| word == "times") {
                let columns: &[usize] = if sentence.contains("at p99") { &[4, 3] } else { &[3] };
                let expected: Vec<_> = columns.iter().flat_map(|&own| [time(&beside, own), time(&alone, own)]).collect();
                prop_assert_eq!(&said, &expected, "{}", text);
                let ratio: f64 = words[place - 1].parse().unwrap();
                prop_assert!((ratio * seconds(&said[1]) / seconds(&said[0]) - 1.0).abs() < 0.015, "{}", text);
                prop_assert_eq!(sentence.contains("at least"), beside[columns[0]].starts_with(">="), "{}", text);
            } else if words[1] == "got" {
                let [beside, alone] = [&beside, &alone].map(|row| row[6].trim_end_matches(" jobs/s").parse::<f64>().unwrap());
                let share: f64 = words.iter().find_map(|word| word.strip_suffix('%')).unwrap().parse().unwrap();
                prop_assert!(!scheduled && (share - 100.0 * beside / alone).abs() < 0.015 * share + 0.05, "{}", text);
            } else if words[1] == "missed" {
                prop_assert_eq!(words[2], count(&beside[2]), "{}", text);
                prop_assert!(sentence.ends_with(&format!("alone it missed {}.", count(&alone[2]))), "{}", text);
            } else if words[1] == "left" {
                prop_assert_eq!((words[5], &said[0]), (beside[1].as_str(), &time(&beside, 5)), "{}", text);
            } else {
                prop_assert!(sentence.contains("could not keep up") && alone[3].starts_with(">="), "{}", text);
            }
        }
    }
}
