//! A CUDA or OpenCL kernel, with copies of the arrays on its device.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::plan::{Call, Passed};
use super::{Runner, Unit, kernel_of, signature};
use crate::host::memory::{Buffer, GUARD_FILL};
use crate::runners::gpu::nvcc::Nvcc;
use crate::runners::gpu::{
    Architecture, Argument, Function, Gpu, MARGIN, Parameter, check_margins,
};
use crate::{BuildDir, Error, Failure, Fault, Problem};

const CUDA_SOURCE: &str = "tune-unit.cu";

/// How a CUDA kernel is built for a card.
#[derive(Serialize, Deserialize)]
pub struct CudaBuild {
    pub nvcc: Nvcc,
    pub card: Architecture,
    /// The value of `-arch`.
    pub target: String,
}

impl CudaBuild {
    pub(super) fn build(&self, unit: &Unit, build_dir: &BuildDir) -> Result<(), Failure> {
        let (source, flags) = (
            build_dir.folder.join(CUDA_SOURCE),
            unit.flags(&Call::of(build_dir)),
        );
        unit.write(build_dir, &source, "")?;
        self.nvcc.build(
            &source,
            &unit.entry,
            (self.card, &self.target),
            &flags,
            unit.deadline,
        )
    }
}

pub struct OnDevice {
    unit: Unit,
    /// An OpenCL driver compiles as it loads, where a hang or a crash is put down to the candidate.
    nvcc: Option<CudaBuild>,
    /// Only so that builds can share the rest. Memory is numbered like the arrays.
    gpu: Mutex<Box<dyn Gpu>>,
    arrays: Vec<spaces::Argument>,
    symbols: Vec<usize>,
    /// Those of `[backend.opencl]`.
    flags: Vec<String>,
    /// By folder, since a final loads its leaders in every round.
    functions: HashMap<PathBuf, (Function, Vec<Parameter>)>,
    loaded: Option<(Function, Call, Vec<Parameter>)>,
}

fn reach(gpu: &mut Mutex<Box<dyn Gpu>>) -> &mut dyn Gpu {
    gpu.get_mut().expect("it is never locked").as_mut()
}

impl OnDevice {
    pub fn new(problem: &Problem, unit: Unit, gpu: Box<dyn Gpu>, nvcc: Option<CudaBuild>) -> Self {
        Self {
            unit,
            nvcc,
            gpu: Mutex::new(gpu),
            arrays: Vec::new(),
            symbols: kernel_of(problem).symbols.clone(),
            flags: problem.file.backend("opencl").flags,
            functions: HashMap::new(),
            loaded: None,
        }
    }

    fn source(&self, build_dir: &BuildDir) -> PathBuf {
        build_dir.folder.join(if self.nvcc.is_some() {
            CUDA_SOURCE
        } else {
            "tune-unit.cl"
        })
    }

    /// Drivers split their options at spaces, each in its own way, so folders go by links.
    fn driver_flags(&self, build_dir: &BuildDir, call: &Call) -> Vec<String> {
        let link = |(number, folder)| {
            let link = build_dir.folder.join(format!("include-{number}"));
            // Without it the build fails, and says which file it misses.
            let _ = std::os::unix::fs::symlink(folder, &link);
            ["-I".to_owned(), link.display().to_string()]
        };
        let folders = self.unit.include.iter().enumerate().flat_map(link);
        folders
            .chain(self.flags.iter().chain(&call.flags).cloned())
            .collect()
    }
}

impl Runner for OnDevice {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        match &self.nvcc {
            Some(cuda) => cuda.build(&self.unit, build_dir),
            None => self.unit.write(build_dir, &self.source(build_dir), ""),
        }
    }

    fn turn_to(&mut self, unit: Unit) -> Option<Unit> {
        Some(std::mem::replace(&mut self.unit, unit))
    }

    fn is_on_gpu(&self) -> bool {
        true
    }

    fn reserve(&mut self, arrays: &[spaces::Argument]) -> Result<(), Error> {
        for array in &arrays[self.arrays.len()..] {
            reach(&mut self.gpu).allocate(array.bytes())?;
            self.arrays.push(array.clone());
        }
        Ok(())
    }

    fn load(&mut self, build_dir: &BuildDir) -> Result<(), Failure> {
        let call = Call::of(build_dir);
        if !self.functions.contains_key(&build_dir.folder) {
            let (source, flags) = (self.source(build_dir), self.driver_flags(build_dir, &call));
            let function = reach(&mut self.gpu).load(&source, &self.unit.entry, &flags)?;
            self.functions.insert(build_dir.folder.clone(), function);
        }
        let (function, parameters) = self.functions[&build_dir.folder].clone();
        self.loaded = Some((function, call, parameters));
        Ok(())
    }

    fn send(&mut self, place: usize, array: &Buffer) -> Result<(), Failure> {
        let (gpu, guard) = (reach(&mut self.gpu), vec![GUARD_FILL; MARGIN]);
        gpu.write(place, 0, &guard);
        gpu.write(place, MARGIN + array.len(), &guard);
        gpu.write(place, MARGIN, array);
        match self
            .loaded
            .as_ref()
            .filter(|_| self.symbols.contains(&place))
        {
            Some((function, ..)) => gpu.set_symbol(*function, &self.arrays[place].name, array),
            None => Ok(()),
        }
    }

    fn empty_caches(&mut self) -> Result<(), Failure> {
        crate::runners::gpu::empty_caches(reach(&mut self.gpu))
    }

    fn run(&mut self, arrays: &mut [Buffer]) -> Result<f64, Failure> {
        let (function, call, parameters) = self.loaded.as_ref().expect("`load` comes first");
        let converted = signature::convert(&call.arguments, parameters, &self.arrays, |place| {
            &arrays[place]
        })
        .map_err(|why| Fault::Run.because(why))?;
        let arguments: Vec<_> = converted
            .iter()
            .map(|passed| match passed {
                Passed::Pointer(place) => Argument::Memory(*place),
                Passed::Cell(_, place) => Argument::Value(&arrays[*place]),
                Passed::Number(_, bytes) | Passed::Members(bytes, _) => Argument::Value(bytes),
                Passed::Local(bytes) => Argument::Local(*bytes),
            })
            .collect();
        let launch = call.launch.as_ref().expect("a GPU kernel has one");
        let gpu = reach(&mut self.gpu);
        gpu.enqueue(*function, launch, &arguments)
            .map(|()| gpu.finish())
    }

    fn fetch(&mut self, arrays: &mut [Buffer]) -> Result<(), Failure> {
        let gpu = reach(&mut self.gpu);
        for (place, array) in arrays.iter_mut().enumerate() {
            gpu.read(place, MARGIN, array);
            check_margins(gpu, place, array.len(), &self.arrays[place].name)?;
        }
        Ok(())
    }
}
