//! Choosing how many of a GPU's groups of SMs each partition gets. No device is touched.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Error, Result};

/// The SMs that a partition asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    AtLeast(u32),
    /// A share of the GPU. It gets a little less if the partitions would not fit otherwise.
    About(f64),
}

impl From<u32> for Size {
    fn from(count: u32) -> Self {
        Self::AtLeast(count)
    }
}

impl Size {
    /// The size in SMs, rounded up.
    pub fn count(self) -> u32 {
        self.sms().ceil() as u32
    }

    fn sms(self) -> f64 {
        match self {
            Self::AtLeast(count) => count.into(),
            Self::About(sms) => sms,
        }
    }
}

pub(crate) fn running_totals(groups: &[u32]) -> Vec<u32> {
    (1..=groups.len()).map(|count| groups[..count].iter().sum()).collect()
}

/// How many of `groups`, from the first, hold at least `size`.
fn rounded_up(groups: &[u32], size: Size) -> Option<usize> {
    let enough = |&total: &u32| f64::from(total) >= size.sms();
    running_totals(groups).iter().position(enough).map(|last| last + 1)
}

/// Where each partition ends, if each is rounded up.
fn all_rounded_up(groups: &[u32], sizes: &[Size]) -> Option<Vec<usize>> {
    let mut end = 0;
    let next = |&size| {
        end += rounded_up(&groups[end..], size)?;
        Some(end)
    };
    sizes.iter().map(next).collect()
}

/// Where each partition ends, if a share may be rounded either way. Of the splits that leave the fewest
/// SMs idle, it is the one with the least squared error.
fn nearest(groups: &[u32], sizes: &[Size]) -> Option<Vec<usize>> {
    // The best split so far for each number of groups used.
    let mut best = BTreeMap::from([(0, (0.0, Vec::new()))]);
    for &size in sizes {
        for (start, (error, ends)) in std::mem::take(&mut best) {
            let left = &groups[start..];
            let up = rounded_up(left, size);
            let down = up.map_or(left.len(), |count| count - 1);
            let miss = |count| f64::from(left[..count].iter().sum::<u32>()) - size.sms();
            let is_near = groups.iter().any(|&group| -miss(down) < f64::from(group));
            let may_round_down = matches!(size, Size::About(_)) && down > 0 && is_near;
            for count in up.into_iter().chain(may_round_down.then_some(down)) {
                let (end, error) = (start + count, error + miss(count).powi(2));
                if best.get(&end).is_none_or(|&(least, _)| error < least) {
                    best.insert(end, (error, [&ends[..], &[end]].concat()));
                }
            }
        }
    }
    best.into_values().next_back().map(|(_, ends)| ends)
}

/// The groups for each request: its own, or for `None` all that the others leave. `groups` has the SMs in each.
pub(crate) fn allot(groups: &[u32], requests: &[Option<Size>]) -> Result<Vec<Range<usize>>> {
    /// Shares that make up 100% may add up to a little more in binary.
    const ROUNDING: f64 = 1e-9;
    let sizes: Vec<_> = requests.iter().flatten().copied().collect();
    let spare =
        f64::from(groups.iter().sum::<u32>()) - sizes.iter().map(|size| size.sms()).sum::<f64>();
    let split = |groups, least_spare| {
        all_rounded_up(groups, &sizes)
            .or_else(|| nearest(groups, &sizes).filter(|_| spare > least_spare))
    };
    let unfit = |why: &str| {
        let asked: Vec<_> = sizes.iter().map(|size| size.count()).collect();
        Error::Unfit(format!(
            "partitions of {asked:?} SMs {why}; they are rounded up to one of {:?}",
            running_totals(groups)
        ))
    };
    let mut ends = split(groups, -ROUNDING).ok_or_else(|| unfit("do not fit"))?;
    if requests.contains(&None) {
        ends = groups
            .split_last()
            .and_then(|(_, but_last)| split(but_last, ROUNDING))
            .ok_or_else(|| unfit("leave none for the tasks without `sms`"))?;
    }
    let rest = ends.last().copied().unwrap_or(0)..groups.len();
    let mut own = [0].iter().chain(&ends).zip(&ends).map(|(&start, &end)| start..end);
    Ok(requests
        .iter()
        .map(|request| request.and_then(|_| own.next()).unwrap_or(rest.clone()))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GROUPS: [u32; 5] = [8, 8, 8, 8, 12];

    fn count(sms: u32) -> Option<Size> {
        Some(sms.into())
    }

    fn percent(share: f64) -> Option<Size> {
        Some(Size::About(share * 132.0 / 100.0))
    }

    /// The SMs granted of an H100's 132. How many are in no group of 8 depends on the chip.
    fn on_h100(left_over: u32, requests: &[Option<Size>]) -> Option<Vec<u32>> {
        let groups = [vec![8; (132 - left_over as usize) / 8], vec![left_over]].concat();
        let ranges = allot(&groups, requests).ok()?;
        Some(ranges.into_iter().map(|range| groups[range].iter().sum()).collect())
    }

    #[test]
    fn counts_are_rounded_up_never_overlap_and_leave_the_rest_to_share() {
        assert_eq!(
            allot(&GROUPS, &[None, count(9), count(8), None]).unwrap(),
            [3..5, 0..2, 2..3, 3..5]
        );
        assert_eq!(allot(&GROUPS, &[count(1), count(25)]).unwrap(), [0..1, 1..5]);
    }

    #[test]
    fn shares_that_do_not_fit_when_rounded_up_get_the_nearest_split() {
        for left_over in [4, 12] {
            let granted = |requests: &[_]| on_h100(left_over, requests).unwrap();
            assert_eq!(granted(&[percent(30.0), percent(70.0)]), [40, 92]);
            assert_eq!(granted(&[percent(70.0), percent(30.0)]), [96, 36]);
            assert_eq!(granted(&[percent(50.0); 2]), [64, 68]);
            assert_eq!(granted(&[percent(25.0); 4]), [32, 32, 32, 36]);
            assert_eq!(granted(&[count(33), percent(74.0)]), [40, 92]);
            assert_eq!(granted(&[percent(25.0), None]), [40, 92]);
            assert_eq!(granted(&[percent(10.0); 10]).iter().sum::<u32>(), 132);
        }
        assert_eq!(on_h100(12, &[percent(95.0), None]).unwrap(), [120, 12]);
    }

    #[test]
    fn no_partition_is_cut_down_to_make_room_for_more_than_the_gpu_has() {
        let cases: [&[_]; 4] = [
            &[percent(60.0), percent(45.0)],
            &[percent(30.0), percent(70.0), None],
            &[count(33), count(93)],
            &[percent(5.0); 20],
        ];
        cases.iter().for_each(|requests| assert_eq!(on_h100(4, requests), None, "{requests:?}"));
    }

    #[test]
    fn an_impossible_split_lists_the_legal_sizes() {
        let error = |requests: &[_]| allot(&GROUPS, requests).unwrap_err().to_string();
        assert!(
            error(&[count(20), count(21)])
                .ends_with("do not fit; they are rounded up to one of [8, 16, 24, 32, 44]")
        );
        assert!(error(&[count(33), None]).contains("leave none for the tasks without `sms`"));
    }
}
