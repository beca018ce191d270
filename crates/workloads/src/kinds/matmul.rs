//! `matmul`: a square single-precision matrix product.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use settings::{Key, Keys, Within};
use testbench::{Buffer, Context, Location};

use super::params::{Params, ReadInputs};
use crate::gpu::{GpuWork, SHAPE_KEYS, Shape, StampedKernel, spot_checks};
use crate::setup::Setup;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matmul {
    pub width: u32,
    pub shape: Shape,
}

/// The elements are small whole numbers, so that every sum is exact in a float.
fn element(matrix: usize, index: usize) -> f32 {
    ((index as u32 ^ (matrix as u32) << 30).wrapping_mul(0x9E37_79B9) >> 28) as f32 - 7.0
}

settings::keys! {
    KEYS:
    WIDTH: Within<1, 16_384> = "width", "Of each matrix";
}

impl Params for Matmul {
    fn keys() -> Vec<Key> {
        [KEYS, SHAPE_KEYS].concat()
    }

    fn read(keys: &mut Keys, _inputs: &ReadInputs) -> settings::Result<Self> {
        let width = keys.get(WIDTH)?.map_or(1024, |Within(width)| width as u32);
        Ok(Self { width, shape: Shape::read(keys, true)? })
    }

    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>> {
        let (width, elements) = (self.width as usize, self.width.pow(2) as usize);
        let input = |matrix| {
            Buffer::holding(
                context,
                &(0..elements).map(|index| element(matrix, index)).collect::<Vec<_>>(),
            )
        };
        let buffers =
            vec![input(0)?, input(1)?, Buffer::new(context, Location::Device, 4 * elements)?];
        let kernel = context.kernel(kernels::MATMUL, "matmul")?;
        let geometry = self.shape.covering(context, &kernel, elements as u64)?;
        let kernel = StampedKernel::new(setup, context, kernel, geometry, &self.shape)?;
        let kernel = buffers
            .iter()
            .fold(kernel, |kernel, buffer| kernel.with(buffer.address()))
            .with(self.width);
        Ok(Box::new(kernel.with_checked_buffers(buffers, move |report, buffers| {
            ensure!(
                report.work == elements as u64,
                "the GPU computed {} of {elements} elements",
                report.work
            );
            spot_checks(elements).try_for_each(|at| {
                let (row, column) = (at / width, at % width);
                let expected: f32 = (0..width)
                    .map(|k| element(0, row * width + k) * element(1, k * width + column))
                    .sum();
                let found: f32 = buffers[2].read(4 * at)?;
                ensure!(
                    found == expected,
                    "the product's element ({row}, {column}) is {found}, and should be {expected}"
                );
                Ok(())
            })
        })))
    }

    fn tunable_shape(&self) -> Option<Shape> {
        Some(self.shape)
    }

    fn describe(&self) -> String {
        format!("multiply {0} x {0} matrices", self.width)
    }
}
