//! `mandelbrot`: an image whose pixels differ widely in cost.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use settings::{Key, Keys, Within};
use testbench::{Buffer, Context, Location};

use super::params::{Params, ReadInputs};
use crate::gpu::{GpuWork, SHAPE_KEYS, Shape, StampedKernel, spot_checks};
use crate::setup::Setup;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mandelbrot {
    pub width: u32,
    /// The most iterations for one pixel.
    pub iterations: u32,
    pub shape: Shape,
}

/// The reference for the kernel, which rounds each operation as this does.
fn escape_count(cx: f32, cy: f32, limit: u32) -> u32 {
    let orbit = std::iter::successors(Some((0f32, 0f32)), |&(x, y)| {
        Some((x * x - y * y + cx, 2.0 * x * y + cy))
    });
    orbit.take(limit as usize).take_while(|(x, y)| x * x + y * y <= 4.0).count() as u32
}

settings::keys! {
    KEYS:
    WIDTH: Within<1, 32_768> = "width", "Of the image, in pixels";
    ITERATIONS: Within<1, 1_000_000> = "iterations", "The most for one pixel";
}

impl Params for Mandelbrot {
    fn keys() -> Vec<Key> {
        [KEYS, SHAPE_KEYS].concat()
    }

    fn read(keys: &mut Keys, _inputs: &ReadInputs) -> settings::Result<Self> {
        let width = keys.get(WIDTH)?.map_or(1024, |Within(width)| width as u32);
        let iterations = keys.get(ITERATIONS)?.map_or(1000, |Within(limit)| limit as u32);
        Ok(Self { width, iterations, shape: Shape::read(keys, true)? })
    }

    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>> {
        let (width, limit, pixels) =
            (self.width as usize, self.iterations, self.width.pow(2) as usize);
        let (counts, pixel) =
            (Buffer::new(context, Location::Device, 4 * pixels)?, 4.0 / width as f32);
        let kernel = context.kernel(kernels::MANDELBROT, "mandelbrot")?;
        let geometry = self.shape.covering(context, &kernel, pixels as u64)?;
        let kernel = StampedKernel::new(setup, context, kernel, geometry, &self.shape)?;
        let kernel = kernel.with(counts.address()).with(self.width).with(limit).with(pixel);
        Ok(Box::new(kernel.with_checked_buffers(vec![counts], move |report, buffers| {
            ensure!(
                report.work == pixels as u64,
                "the GPU computed {} of {pixels} pixels",
                report.work
            );
            spot_checks(pixels).try_for_each(|at| {
                let [cx, cy] = [at % width, at / width].map(|place| place as f32 * pixel - 2.0);
                let (found, expected) =
                    (buffers[0].read::<u32>(4 * at)?, escape_count(cx, cy, limit));
                ensure!(
                    found == expected,
                    "pixel {at} escaped after {found} iterations, and should after {expected}"
                );
                Ok(())
            })
        })))
    }

    fn tunable_shape(&self) -> Option<Shape> {
        Some(self.shape)
    }

    fn describe(&self) -> String {
        format!("draw a {0} x {0} Mandelbrot set, {1} iterations deep", self.width, self.iterations)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn known_points_escape_when_they_should() {
        let counts = [(0.0, 0.0), (-1.0, 0.0), (1.0, 0.0), (-2.0, -2.0)]
            .map(|(x, y)| super::escape_count(x, y, 50));
        assert_eq!(counts, [50, 50, 3, 1]);
    }
}
