//! Comparing large arrays where they are, which spares each trial their download.
//!
//! It can only pass a candidate. Whatever it doubts goes to the host, whose verdict counts.

use std::path::Path;

use spaces::program::Element;

use super::{Argument, Function, Gpu, Launch, MARGIN, Memory};
use crate::Failure;

pub const SOURCE: &str = include_str!("runtime/tune-compare.h");
const ENTRIES: [(&str, usize); 3] = [
    ("tune_same_bytes", 0),
    ("tune_near_f32", 0),
    ("tune_near_f64", 0),
];
const BLOCK: usize = 64;
/// Of `tune_same_bytes`.
const BYTES_PER_THREAD: usize = 8;

pub struct Comparer {
    /// As in [`ENTRIES`].
    functions: Vec<Function>,
    flag: Memory,
}

/// What one array should hold, on the device.
#[derive(Clone, Copy)]
pub struct Wanted {
    cells: Memory,
    bytes: usize,
    /// For floats that need not match to the bit.
    allowances: Option<(Element, Memory)>,
}

impl Wanted {
    /// None if the device has no room.
    pub fn upload(
        gpu: &mut dyn Gpu,
        element: Element,
        [cells, allowances]: [&[u8]; 2],
    ) -> Option<Self> {
        let mut upload = |bytes: &[u8]| {
            gpu.allocate(bytes.len())
                .ok()
                .inspect(|memory| gpu.write(*memory, MARGIN, bytes))
        };
        let allowances = match element.is_float() && !allowances.is_empty() {
            true => Some((element, upload(allowances)?)),
            false => None,
        };
        Some(Self {
            cells: upload(cells)?,
            bytes: cells.len(),
            allowances,
        })
    }
}

impl Comparer {
    /// From [`SOURCE`] in a file, which has been built if the device needs that.
    pub fn load(gpu: &mut dyn Gpu, source: &Path, has_doubles: bool) -> Option<Self> {
        let functions = gpu
            .load_all(source, &ENTRIES[..2 + usize::from(has_doubles)], &[])
            .ok()?;
        Some(Self {
            functions,
            flag: gpu.allocate(size_of::<i32>()).ok()?,
        })
    }

    /// Whether every array surely holds what is wanted of it.
    pub fn passes(
        &self,
        gpu: &mut dyn Gpu,
        pairs: impl IntoIterator<Item = (Memory, Wanted)>,
    ) -> Result<bool, Failure> {
        let mut flag = [0; size_of::<i32>()];
        gpu.write(self.flag, MARGIN, &flag);
        for (got, wanted) in pairs {
            let (entry, cells, threads) = match wanted.allowances {
                None => (0, wanted.bytes, wanted.bytes.div_ceil(BYTES_PER_THREAD)),
                Some((Element::F32, _)) => (1, wanted.bytes / 4, wanted.bytes / 4),
                Some(_) => (2, wanted.bytes / 8, wanted.bytes / 8),
            };
            let Some(function) = self.functions.get(entry) else {
                return Ok(false);
            };
            let launch = Launch {
                axes: 1,
                grid: [threads.div_ceil(BLOCK), 1, 1],
                block: Some([BLOCK, 1, 1]),
                shared_bytes: 0,
            };
            let (count, allowances) = (
                (cells as i64).to_ne_bytes(),
                wanted.allowances.map_or(got, |it| it.1),
            );
            let [flag, got, want, allowances] =
                [self.flag, got, wanted.cells, allowances].map(Argument::Memory);
            gpu.enqueue(
                *function,
                &launch,
                &[flag, Argument::Value(&count), got, want, allowances],
            )?;
        }
        gpu.finish();
        gpu.read(self.flag, MARGIN, &mut flag);
        Ok(flag == [0; 4])
    }
}

#[cfg(test)]
mod tests {
    use spaces::HostArray;

    use super::*;
    use crate::check::Allowance;
    use crate::runners::gpu::opencl::OpenCl;

    #[test]
    fn it_passes_what_the_host_would_and_no_last_cell_that_is_off() {
        let mut gpu = match OpenCl::open(None) {
            Err(error) if std::env::var_os("CI").is_none() => return eprintln!("skipped: {error}"),
            found => found.unwrap(),
        };
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("compare.cl");
        std::fs::write(&source, SOURCE).unwrap();
        let comparer = Comparer::load(&mut gpu, &source, true).unwrap();
        let (nan, inf) = (f64::NAN, f64::INFINITY);
        let cases = [
            (1.0, 1.0, 0.0, true),
            (1.0, 1.25, 0.25, true),
            (1.25, 1.0, 0.24, false),
            (1e-20, 0.0, 0.0, false),
            (nan, nan, 0.0, true),
            (nan, 1.0, 1e30, false),
            (1.0, nan, 1e30, false),
            (inf, 1.0, 1e300, false),
            (inf, inf, 0.0, true),
            (nan, 1.0, inf, true),
        ];
        let floats = [Element::F32, Element::F64]
            .into_iter()
            .flat_map(|element| cases.map(|case| (element, case)));
        for (element, (got, want, error, passes)) in floats.chain([
            (Element::U8, (3.0, 3.0, 0.0, true)),
            (Element::U8, (3.0, 4.0, 0.0, false)),
        ]) {
            let [got_cells, want_cells] = [got, want].map(|last| {
                let mut array = HostArray::zeros(element, [1001]);
                array.set(1000, last);
                array
            });
            let allowances = [Allowance::at_least(error); 1001];
            let held = Wanted::upload(&mut gpu, element, [got_cells.bytes(), &[]])
                .unwrap()
                .cells;
            let wanted = Wanted::upload(
                &mut gpu,
                element,
                [want_cells.bytes(), bytemuck::cast_slice(&allowances)],
            )
            .unwrap();
            assert_eq!(
                comparer.passes(&mut gpu, [(held, wanted)]).unwrap(),
                passes,
                "{element}: {got} for {want} ± {error}"
            );
        }
    }
}
