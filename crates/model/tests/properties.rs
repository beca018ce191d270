//! The clock mapping, over many clocks.

use jostle_model::clock::{Anchor, ClockMap, Exchange};
use jostle_model::{GpuTime, HostTime, Nanos};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

#[derive(Clone, Debug)]
struct Clock {
    epoch: u64,
    drift: f64,
    step: u64,
}

impl Clock {
    fn at(&self, host: i64) -> GpuTime {
        let exact = self.epoch.wrapping_add_signed(host + (host as f64 * self.drift) as i64);
        GpuTime(exact / self.step * self.step)
    }

    /// `trips` are the times there and back.
    fn anchor(&self, mut before: i64, trips: &[(i64, i64)]) -> Anchor {
        let exchange = |&(there, back): &(i64, i64)| {
            let after = before + there + back;
            let before = std::mem::replace(&mut before, after + 100);
            Exchange {
                before: HostTime(before),
                stamp: self.at(before + there),
                after: HostTime(after),
            }
        };
        Anchor::bracket(&Vec::from_iter(trips.iter().map(exchange)), Nanos(self.step as i64))
            .unwrap()
    }
}

prop_compose! {
    fn mapped()(
        epoch in 0..1u64 << 62,
        drift in -90e-6..90e-6,
        step in select(&[1u64, 32, 1024][..]),
        span in (20..42u32, 1.0..2.0).prop_map(|(bits, part): (_, f64)| (part * (1u64 << bits) as f64) as i64),
        trips in [(); 2].map(|()| vec((200..5000i64, 200..5000i64), 1..64)),
    ) -> (Clock, ClockMap) {
        let clock = Clock { epoch, drift, step };
        let map = ClockMap { first: clock.anchor(0, &trips[0]), last: clock.anchor(span, &trips[1]) };
        (clock, map)
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn the_bound_holds_between_the_anchors_and_past_them((clock, map) in mapped(), share in 0.0..5.0) {
        let share: f64 = share;
        let host = map.first.host + Nanos(((map.last.host - map.first.host).0 as f64 * share) as i64);
        let off = map.to_host(clock.at(host.0)) - host;
        prop_assert!(off.0.abs() <= map.error_until(host).0, "{} against {}", off, map.error_until(host));
    }

    #[test]
    fn mapping_keeps_order_and_comes_back_to_a_nanosecond((clock, map) in mapped(), host in 0..1i64 << 45, apart in 0..100i64) {
        let stamp = clock.at(host);
        prop_assert!(map.to_host(stamp) <= map.to_host(stamp + Nanos(apart)));
        prop_assert!((map.to_gpu(map.to_host(stamp)) - stamp).0.abs() <= 1);
    }
}
