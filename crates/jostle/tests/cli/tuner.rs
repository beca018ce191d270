//! `jostle tune`. The stand-in's copy is fastest with 4,096 threads in all, in blocks of 128 or 256.

use model::bench::{Candidate, Row, Standing};

use crate::standin;
use crate::support::{Ended, Lab};

fn tune(lab: &mut Lab, entry: &str, options: &str) -> Ended {
    let args = "--arg buffer=4B,count=n,fill=random --arg buffer=4B,count=n --arg u64=n -a n=8192";
    lab.harness(&format!(
        "tune plain.ptx entry={entry} {args} --blocking-timeout 60s --timeout 600s {options}"
    ))
}

fn those(rows: &[Row], pick: impl Fn(&Row, Candidate) -> bool) -> Vec<(u32, u32)> {
    let picked =
        rows.iter().filter(|row| pick(row, row.candidate.unwrap())).filter_map(|row| row.candidate);
    let mut geometries: Vec<_> =
        picked.map(|own| (own.blocks[0], own.threads.iter().product())).collect();
    geometries.sort();
    geometries
}

fn winners(rows: &[Row]) -> Vec<(u32, u32)> {
    those(rows, |_, own| own.rank == Some(1))
}

#[test]
fn the_race_finds_the_ties_that_the_exhaustive_search_does_in_fewer_samples() {
    let mut lab = standin("");
    let [raced, all] =
        ["", "--exhaustive --samples 8"].map(|options| tune(&mut lab, "move_4", options).expect(0));
    assert!(
        raced.stdout.contains("Of 120 geometries") && raced.stdout.contains("tied with 1 other"),
        "{}",
        raced.stdout
    );
    assert_eq!(raced.stdout.matches("1 (tie)").count(), 2);
    let [raced, all] = [raced, all].map(|run| run.bench().rows);
    assert_eq!([winners(&raced), winners(&all)], [[(16, 256), (32, 128)]; 2]);
    assert_eq!(
        (all[2].candidate.unwrap().rank, those(&all, |_, own| own.rank.is_some()).len()),
        (Some(3), 120)
    );
    assert_eq!(
        those(&raced, |row, own| own.standing == Some(Standing::Dropped)
            && row.headline().unwrap().samples == 2)
        .len(),
        118
    );
}

#[test]
fn a_files_axes_narrow_the_search_and_the_race_obeys_the_options() {
    let mut lab = standin("");
    let args = "[{ buffer = '4KiB', fill = 'random' }, { buffer = '4KiB' }, { u64 = 1024 }]";
    lab.write("k.toml", &format!("[[bench]]\nkind = 'kernel'\nfile = 'plain.ptx'\nentry = 'move_4'\nargs = {args}\naxes = {{ threads = [32, 64] }}"));
    assert!(
        lab.harness("tune k.toml --list")
            .expect(0)
            .stdout
            .contains("\"2048x\"]\n  threads = [32, 64]")
    );
    let rows = lab
        .harness("tune k.toml -a blocks=128 --samples 50 --blocking-timeout 60s --timeout 600s")
        .expect(0)
        .bench()
        .rows;
    assert_eq!(
        (winners(&rows), rows.len(), rows[0].headline().unwrap().samples),
        (vec![(128, 32)], 2, 64)
    );
}

#[test]
fn illegal_blocks_are_skipped_with_the_reason_and_1024_threads_are_legal() {
    let mut lab = standin("");
    let threads = "-a threads=[8192,[1,1,128],1024,[4,4,64]]";
    let tuned = tune(&mut lab, "move_4", &format!("-a blocks=4 {threads}")).expect(0);
    let swept = lab
        .harness(&format!("bench plain.ptx entry=wait_for --arg u64=0 {threads} --run-once"))
        .expect(0);
    assert_eq!(winners(&tuned.bench().rows), [(4, 1024); 2]);
    for run in [tuned, swept] {
        assert_eq!(
            run.bench()
                .rows
                .iter()
                .filter(|row| row.skipped.is_some() && row.alone.is_none())
                .count(),
            2
        );
        assert!(
            run.stdout.contains("128 threads along z is more than the 64 allowed"),
            "{}",
            run.stdout
        );
    }
    tune(&mut lab, "move_4", "-a threads=8192")
        .expect_error(1, &["no geometry can run", "8192 threads"]);
}

#[test]
fn a_geometry_that_changes_the_output_is_reported_and_not_ranked() {
    let mut lab = standin("");
    let space = "-a blocks=[16,32,64] -a threads=[128,256]";
    let checked = tune(&mut lab, "move_once", space).expect(0);
    assert!(checked.stdout.contains("the output is not the reference's"));
    let rows = checked.bench().rows;
    assert_eq!(winners(&rows), [(32, 256), (64, 128)]);
    assert_eq!(
        those(&rows, |_, own| own.standing == Some(Standing::ChangesOutput)),
        [(16, 128), (16, 256), (32, 128)]
    );

    let given = tune(&mut lab, "move_once", &format!("blocks=99 threads=100 {space}"))
        .expect(0)
        .bench()
        .rows;
    assert_eq!(those(&given, |_, own| own.reference), [(99, 100)]);
    tune(&mut lab, "move_once", "-a blocks=[4,8] -a threads=[256,1024]")
        .expect_error(1, &["none stands out"]);
    let zeroes = "tune plain.ptx entry=move_once --arg buffer=4KiB --arg buffer=4KiB --arg u64=1024 --blocking-timeout 60s";
    lab.harness(zeroes).expect_error(1, &["leaves its buffers as they were", "fill=random"]);
    tune(&mut lab, "move_tiled", "blocks=4 threads=1024 -a blocks=4 -a threads=32")
        .expect_error(1, &["the geometry given cannot run"]);
    tune(&mut lab, "move_noisy", space)
        .expect_error(1, &["differs from one launch to the next", "--skip-check"]);
    let unchecked = tune(&mut lab, "move_noisy", &format!("{space} --skip-check")).expect(0);
    assert!(
        unchecked.stdout.contains("Outputs were not checked")
            && winners(&unchecked.bench().rows).contains(&(16, 256))
    );
}

#[test]
fn a_geometry_that_faults_is_reported_and_the_search_goes_on() {
    let run =
        tune(&mut standin(""), "move_tiled", "-a blocks=[4,16] -a threads=[256,1024]").expect(0);
    let rows = run.bench().rows;
    assert_eq!(those(&rows, |row, _| row.failed.is_some()), [(4, 1024), (16, 1024)]);
    assert_eq!((winners(&rows), rows.len()), (vec![(16, 256)], 4));
}

#[test]
fn beside_an_experiment_the_ranking_is_of_the_contended_times() {
    let mut lab = standin("");
    lab.write(
        "other.toml",
        "duration = '1s'\nsharing = 'streams'\ntask = [{ name = 'b', kind = 'monitor' }]",
    );
    let rows = tune(
        &mut lab,
        "move_4",
        "-a blocks=[4,16] -a threads=256 --beside other.toml --samples 10",
    )
    .expect(0)
    .bench()
    .rows;
    assert!(rows.iter().all(|row| row.beside.is_some()));
    assert_eq!(
        (winners(&rows), rows[0].slowdown.map(|slowdown| slowdown.p50)),
        (vec![(16, 256)], Some(1.0))
    );
}
