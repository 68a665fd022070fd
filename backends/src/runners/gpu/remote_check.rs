//! A program's whole check on the device, for arrays that would take longer to download than to compute.

use std::path::Path;

use codegen::targets::gpu::Language;
use spaces::Argument;

use super::builder::KernelBuilder;
use super::comparer::{Comparer, SOURCE, Wanted};
use super::context::DeviceContext;
use crate::Failure;
use crate::host::memory::total_bytes;
use crate::measure::ProgramCheck;

/// Smaller arrays are compared on the host.
const LEAST_BYTES: u64 = 16 << 20;
/// The device has to keep room for this many times the arrays, for a candidate's own buffers.
const SPARE: u64 = 3;

pub struct RemoteCheck {
    comparer: Comparer,
    /// For each of the reference's answers, the arrays that it says something of.
    answers: Vec<Vec<(usize, Wanted)>>,
}

pub fn is_worthwhile(arguments: &[Argument]) -> bool {
    total_bytes(arguments) >= LEAST_BYTES
}

impl RemoteCheck {
    /// None if the device has no room for the answers, or they are not whole. The check's arrays hold the given data.
    pub fn new(
        context: &mut DeviceContext,
        builder: &KernelBuilder,
        check: &ProgramCheck,
        arguments: &[Argument],
        scratch: &Path,
    ) -> Option<Self> {
        let (profile, gpu) = (&builder.target.profile, context.first_gpu());
        let cells = |expected: &crate::check::Expected| {
            expected
                .bytes()
                .map(|[cells, allowances]| cells.len() + allowances.len())
        };
        let outputs = check.reference.answers().flat_map(|answer| &answer.outputs);
        let needed = outputs
            .map(|(_, expected)| cells(expected))
            .sum::<Option<usize>>()?;
        let room = gpu
            .allocate(needed + ((1 + SPARE) * total_bytes(arguments)) as usize)
            .ok()?;
        gpu.release(room);

        let source = scratch.join(if profile.language == Language::Cuda {
            "compare.cu"
        } else {
            "compare.cl"
        });
        std::fs::write(&source, SOURCE).ok()?;
        if let Some(Ok(compiler)) = &builder.target.compiler {
            // The user's flags may loosen arithmetic, so it gets only the architecture.
            compiler
                .build(&source, &builder.target.flags[..1], builder.deadline)
                .ok()?;
        }
        let comparer = Comparer::load(gpu, &source, profile.has_doubles)?;
        let mut upload = |place: usize, contents: [&[u8]; 2]| {
            Some((
                place,
                Wanted::upload(gpu, arguments[place].element, contents)?,
            ))
        };
        let inputs = (0..arguments.len()).filter(|place| !arguments[*place].written);
        let inputs: Vec<_> = inputs
            .map(|place| upload(place, [&check.arrays.working[place], &[]]))
            .collect::<Option<_>>()?;
        let mut answers = Vec::new();
        for answer in check.reference.answers() {
            let outputs = answer
                .outputs
                .iter()
                .map(|(place, expected)| upload(*place, expected.bytes()?));
            let kept = inputs
                .iter()
                .filter(|_| answer.data.is_given())
                .copied()
                .map(Some);
            answers.push(outputs.chain(kept).collect::<Option<_>>()?);
        }
        Some(Self { comparer, answers })
    }

    /// Whether the device's arrays surely hold the reference's answer of this number.
    pub fn passes(&self, context: &mut DeviceContext, answer: usize) -> Result<bool, Failure> {
        context.check_margins()?;
        let pairs = Vec::from_iter(
            self.answers[answer]
                .iter()
                .map(|(place, wanted)| (context.array(*place), *wanted)),
        );
        self.comparer.passes(context.first_gpu(), pairs)
    }
}
