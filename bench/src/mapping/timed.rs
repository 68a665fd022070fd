//! Loops whose knobs are read at run time, so that thousands of settings are timed in seconds.

use std::hint::black_box;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use spaces::{Config, Knob, Offer, SearchSpace, Value};

/// The side of a product's matrices, and of an image.
const MATRIX: usize = 128;
const IMAGE: usize = 512;
const RUNS: usize = 2;

type Kernel = fn(&Config, &[f32], &mut [f32]);

pub fn write_all(folder: &Path) -> Result<()> {
    let sizes = |name: &str, values: &[i64]| Knob::new(name, values.iter().copied());
    let switch = |name: &str| Knob::new(name, [false, true]);
    let matrix = |name| sizes(name, &[4, 8, 12, 24, 32, 48, 72, 128]);
    let image = |name| sizes(name, &[2, 4, 6, 10, 16, 24, 40, 64, 100, 160, 256, 512]);
    let order = Knob::new("order", ["ijk", "ikj", "jik", "kij"]);
    let tiles = ["tile_i", "tile_j", "tile_k"].map(matrix).to_vec();
    let (rows, columns) = (image("tile_i"), image("tile_j"));
    let kernels: [(&str, Vec<Knob>, Kernel); 2] = [
        (
            "product",
            [tiles, vec![order, switch("pack"), switch("slices")]].concat(),
            product,
        ),
        (
            "blur",
            vec![
                rows,
                columns,
                sizes("pad", &[0, 1, 8, 16]),
                switch("fuse"),
                switch("across"),
                switch("slices"),
            ],
            blur,
        ),
    ];
    let (input, mut output) = (vec![0.5; 2 * IMAGE * IMAGE], vec![0.0; IMAGE * IMAGE]);
    for (name, knobs, kernel) in kernels {
        let space = SearchSpace::new(
            Offer {
                knobs,
                ..Offer::default()
            },
            &[],
        )?;
        super::write(folder, name, &space, |config| {
            let run = |_| {
                let started = Instant::now();
                kernel(config, black_box(&input), black_box(&mut output));
                started.elapsed().as_secs_f64()
            };
            (0..RUNS).map(run).reduce(f64::min)
        })?;
    }
    Ok(())
}

fn is_on(config: &Config, knob: &str) -> bool {
    config.get(knob) == Some(&Value::Bool(true))
}

fn tiles(config: &Config, knob: &str, extent: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let size = config.int(knob).map_or(extent, |size| size as usize);
    (0..extent)
        .step_by(size)
        .map(move |start| start..extent.min(start + size))
}

/// A Bᵀ. It gets vectors only where B is packed, `j` is innermost and rows are taken as slices.
fn product(config: &Config, input: &[f32], c: &mut [f32]) {
    let (a, b) = input.split_at(MATRIX * MATRIX);
    let (packs, slices) = (is_on(config, "pack"), is_on(config, "slices"));
    let order = config.text("order").unwrap_or_default().as_bytes();
    let axes = [0, 1, 2].map(|depth| usize::from(order[depth] - b'i'));
    let mut panel = vec![0.0; MATRIX * MATRIX];
    for js in tiles(config, "tile_j", MATRIX) {
        for ks in tiles(config, "tile_k", MATRIX) {
            for (j, k) in js
                .clone()
                .filter(|_| packs)
                .flat_map(|j| ks.clone().map(move |k| (j, k)))
            {
                panel[k * MATRIX + j] = b[j * MATRIX + k];
            }
            let (b, strides) = if packs {
                (&panel[..], [0, 1, MATRIX])
            } else {
                (b, [0, MATRIX, 1])
            };
            let strides = [[MATRIX, 0, 1], strides, [MATRIX, 1, 0]];
            for is in tiles(config, "tile_i", MATRIX) {
                let ranges = [is, js.clone(), ks.clone()];
                let [outer, middle, inner] = axes.map(|axis| &ranges[axis]);
                let steps = strides.map(|stride| stride[axes[2]]);
                for (x, y) in outer
                    .clone()
                    .flat_map(|x| middle.clone().map(move |y| (x, y)))
                {
                    let [p, q, r] = strides.map(|stride| {
                        x * stride[axes[0]] + y * stride[axes[1]] + inner.start * stride[axes[2]]
                    });
                    if slices && steps == [0, 1, 1] {
                        let (row, factor) = (c[r..][..inner.len()].iter_mut(), a[p]);
                        row.zip(&b[q..]).for_each(|(c, b)| *c += factor * b);
                    } else {
                        (0..inner.len()).for_each(|z| {
                            c[r + z * steps[2]] += a[p + z * steps[0]] * b[q + z * steps[1]]
                        });
                    }
                }
            }
        }
    }
}

/// Three cells along rows, and then three along columns: tile by tile, or the whole image at a time.
fn blur(config: &Config, input: &[f32], output: &mut [f32]) {
    let (fuses, across, slices) = (
        is_on(config, "fuse"),
        is_on(config, "across"),
        is_on(config, "slices"),
    );
    let pitch = IMAGE + config.int("pad").unwrap_or(0) as usize;
    let mut middle = vec![0.0; (IMAGE + 2) * pitch];
    let pass = |to: &mut [f32],
                from: &[f32],
                [to_pitch, from_pitch, step]: [usize; 3],
                rows: usize,
                columns: usize| {
        let mut cell = |i: usize, j: usize| {
            let at = i * from_pitch + j;
            to[i * to_pitch + j] = from[at] + from[at + step] + from[at + 2 * step];
        };
        match (across, slices) {
            (false, _) => (0..columns).for_each(|j| (0..rows).for_each(|i| cell(i, j))),
            (true, false) => {
                (0..rows).for_each(|i| (0..columns).for_each(|j| cell(i, black_box(j))))
            }
            (true, true) => (0..rows).for_each(|i| {
                let [a, b, c] = [0, 1, 2].map(|n| &from[i * from_pitch + n * step..][..columns]);
                let row = &mut to[i * to_pitch..][..columns];
                (0..columns).for_each(|j| row[j] = a[j] + b[j] + c[j]);
            }),
        }
    };
    if !fuses {
        pass(&mut middle, input, [pitch, IMAGE, 1], IMAGE + 2, IMAGE);
    }
    for is in tiles(config, "tile_i", IMAGE) {
        for js in tiles(config, "tile_j", IMAGE) {
            let corner = is.start * IMAGE + js.start;
            if fuses {
                pass(
                    &mut middle,
                    &input[corner..],
                    [pitch, IMAGE, 1],
                    is.len() + 2,
                    js.len(),
                );
            }
            let from = &middle[if fuses {
                0
            } else {
                is.start * pitch + js.start
            }..];
            pass(
                &mut output[corner..],
                from,
                [IMAGE, pitch, pitch],
                is.len(),
                js.len(),
            );
        }
    }
}
