//! The geometries that a search tries.

use itertools::{Itertools, iproduct};
use settings::Setting;
use testbench::Geometry;
use workloads::gpu::{Blocks, Sides};

use crate::Axis;

/// Every grid, crossed with every block.
#[derive(Clone, Debug)]
pub struct Space {
    pub blocks: Vec<Blocks>,
    pub threads: Vec<[u32; 3]>,
    /// Bytes of dynamic shared memory for each block.
    pub shared: u32,
    /// A grid and a block that are known to give the right output, as far as they are known.
    pub reference: (Option<Blocks>, Option<[u32; 3]>),
    /// Measure every geometry in full, and drop none early.
    pub exhaustive: bool,
    /// Rank only the geometries whose output is the reference's, bit for bit.
    pub check_output: bool,
}

impl Default for Space {
    /// Grids of 1 to 2,048 times the SM count, and 1-D blocks.
    fn default() -> Self {
        Self {
            blocks: (0..=11).map(|power| Blocks::PerSm(f64::from(1 << power))).collect(),
            threads: [32, 64, 96, 128, 192, 256, 384, 512, 768, 1024].map(|x| [x, 1, 1]).into(),
            shared: 0,
            reference: (None, None),
            exhaustive: false,
            check_output: true,
        }
    }
}

impl Space {
    /// The same grids, and each 3-D block of 32 to 1,024 threads whose sides are powers of two.
    pub fn of_shapes() -> Self {
        let shapes =
            iproduct!(0..=6, 0..=10, 0..=10).filter(|(z, y, x)| (5..=10).contains(&(x + y + z)));
        Self {
            threads: shapes.map(|(z, y, x)| [1 << x, 1 << y, 1 << z]).collect(),
            ..Self::default()
        }
    }

    /// Its grids and blocks, as axes.
    pub(crate) fn axes(&self) -> [Axis; 2] {
        let sides = |[x, y, z]: [u32; 3]| {
            if [y, z] == [1, 1] { x.to_string() } else { format!("[{x},{y},{z}]") }
        };
        let grids = self.blocks.iter().map(|blocks| match *blocks {
            Blocks::PerSm(factor) => format!("{factor}x"),
            Blocks::Waves(waves) => format!("{waves} waves"),
            Blocks::Exactly(exactly) => sides(exactly),
        });
        let blocks = self.threads.iter().copied().map(sides).join(",");
        [format!("blocks=[{}]", { grids }.join(",")), format!("threads=[{blocks}]")]
            .map(|text| Axis::parse(&text))
    }

    /// Takes the values of the axes `blocks` and `threads` for its own.
    pub(crate) fn narrowed(mut self, axes: &[Axis]) -> settings::Result<Self> {
        fn read<T: Setting>(axis: &Axis) -> settings::Result<Vec<T>> {
            axis.values.iter().map(|node| node.read(&axis.name)).collect()
        }
        for axis in axes {
            match axis.name.as_str() {
                "blocks" => self.blocks = read(axis)?,
                _ => self.threads = read(axis)?.into_iter().map(|Sides(sides)| sides).collect(),
            }
        }
        Ok(self)
    }

    pub(super) fn agrees_with_reference(&self, geometry: &Geometry, sms: u32) -> bool {
        let (blocks, threads) = self.reference;
        blocks.is_none_or(|blocks| blocks.on(sms, 1) == geometry.blocks)
            && threads.is_none_or(|threads| threads == geometry.threads)
    }

    /// Every geometry, once. The one given comes first, and then the commonest block, from the largest grid down.
    pub(super) fn geometries(&self, sms: u32) -> Vec<Geometry> {
        const COMMONEST: u64 = 256;
        let (grid, block) = (self.reference.0.map(|blocks| blocks.on(sms, 1)), self.reference.1);
        let grids = grid
            .into_iter()
            .chain(self.blocks.iter().map(|blocks| blocks.on(sms, 1)))
            .collect_vec();
        let all = iproduct!(&grids, block.iter().chain(&self.threads)).unique();
        all.map(|(&blocks, &threads)| Geometry { blocks, threads, shared: self.shared })
            .sorted_by_key(|geometry| {
                let given = (Some(geometry.blocks) != grid, Some(geometry.threads) != block);
                let unusual = geometry.threads_per_block().abs_diff(COMMONEST);
                (given, unusual, std::cmp::Reverse((geometry.block_count(), geometry.threads)))
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_spaces_span_what_they_say_and_lead_with_the_reference() {
        let lines = Space::default().geometries(132);
        assert_eq!((lines.len(), lines[0]), (120, Geometry::new(132 * 2048, 256)));
        assert!(lines.contains(&Geometry::new(132, 1024)));
        let shapes = Space::of_shapes().threads;
        assert!(
            shapes.contains(&[4, 4, 64])
                && shapes.contains(&[1024, 1, 1])
                && !shapes.contains(&[1, 1, 128])
        );

        let reference = (Some(Blocks::Exactly([77, 1, 1])), Some([100, 1, 1]));
        assert_eq!(
            Space { reference, ..Space::default() }.geometries(132)[0],
            Geometry::new(77, 100)
        );
    }
}
