//! Tunes a bundled space file at a small size.

use tuner::Tuner;

fn main() -> Result<(), tuner::Error> {
    tuner::init();
    let best = Tuner::new()
        .size("N", 64)
        .budget(3)
        .tune_file("stencil3d.toml")?;
    println!("best on {}: {}", best.device, best.config);
    Ok(())
}
