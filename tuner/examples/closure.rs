//! Tunes the blocks of a matrix transposition written in Rust, and then looks the winner up.

use std::hint::black_box;
use std::time::Instant;

use tuner::Tuner;

const N: usize = 512;

fn transpose(from: &[f32], to: &mut [f32], rows: usize, columns: usize) {
    for top in (0..N).step_by(rows) {
        for left in (0..N).step_by(columns) {
            for i in top..top + rows {
                for j in left..left + columns {
                    to[j * N + i] = from[i * N + j];
                }
            }
        }
    }
}

fn main() -> Result<(), tuner::Error> {
    let from: Vec<f32> = (0..N * N).map(|cell| cell as f32).collect();
    let mut to = vec![0.0; N * N];
    let tuner = Tuner::new()
        .size("N", N as i64)
        .knob("rows", [4, 8, 16, 32, 64, 128])
        .knob("columns", [4, 8, 16, 32, 64, 128])
        .constraint("rows * columns <= 4096")
        .budget(20);
    let best = tuner.tune("transpose", |config| {
        let size = |knob| {
            config
                .int(knob)
                .map(|size| size as usize)
                .ok_or("no such knob")
        };
        let (rows, columns) = (size("rows")?, size("columns")?);
        to.fill(0.0);
        let start = Instant::now();
        transpose(black_box(&from), black_box(&mut to), rows, columns);
        let time = start.elapsed();
        match (0..N * N).all(|cell| to[cell] == from[cell % N * N + cell / N]) {
            true => Ok(time),
            false => Err("the answer is wrong".into()),
        }
    })?;
    println!("best: {}", best.config);
    for stored in tuner.best("transpose")? {
        println!("stored for {}: {}", stored.device, stored.config);
    }
    Ok(())
}
