//! A launch plan as C: the exported functions, which launch the kernels.

use spaces::program::Role;

use crate::abi::host::{self, Status, fail_if, no_plan};
use crate::abi::{Abi, Extra, Member, MemberType, Residence};
use crate::print::Block;
use crate::targets::gpu::launch_plan::{Action, LaunchPlan};
use crate::targets::gpu::{GpuGenerator, Language};
use crate::{Library, add_missing};

/// The identifiers that the host's text uses, or that the headers of CUDA or OpenCL have taken.
const RESERVED: &str = "self places KERNELS RINGS SOURCE FLAGS dim3 cl_mem cl_command_queue \
    threadIdx blockIdx blockDim gridDim warpSize";
const RINGS: (&str, &str) = ("tune-rings.h", include_str!("../runtime/tune-rings.h"));
const CUDA: &[(&str, &str)] = &[
    ("tune-cuda.h", include_str!("../runtime/tune-cuda.h")),
    RINGS,
];
const OPENCL: &[(&str, &str)] = &[
    ("tune-opencl.h", include_str!("../runtime/tune-opencl.h")),
    ("tune-queue.h", include_str!("../runtime/tune-queue.h")),
    RINGS,
];
const QUEUE: Extra = Extra {
    suffix: "queue",
    returns: "cl_command_queue",
    about: "The arrays must belong to this queue's context.",
    value: "plan->state.devices[0].queue",
};

struct Launcher<'a> {
    generator: &'a GpuGenerator,
    launch_plan: &'a LaunchPlan,
    name: &'a str,
    is_cuda: bool,
}

/// `flags` are the user's, for an OpenCL driver.
pub fn library(generator: &GpuGenerator, launch_plan: &LaunchPlan, flags: &[String]) -> Library {
    let is_cuda = generator.profile.language == Language::Cuda;
    let name = &generator.program().name;
    let host = Launcher {
        generator,
        launch_plan,
        name,
        is_cuda,
    };
    let abi = host.abi();
    let (ending, runtime) = if is_cuda { ("cu", CUDA) } else { ("c", OPENCL) };
    let mut files = vec![
        (format!("{name}.{ending}"), host.source(&abi, flags)),
        abi.header(),
    ];
    add_missing(&mut files, runtime.iter().copied());
    Library {
        files,
        abi,
        extra_bytes: launch_plan.extra_bytes(),
    }
}

impl Launcher<'_> {
    fn abi(&self) -> Abi {
        let pipeline = &self.generator.analysis.pipeline;
        let kernels = self
            .launch_plan
            .kernels
            .iter()
            .map(|kernel| kernel.name.as_str());
        let names = Abi::array_names(
            &pipeline.program,
            RESERVED.split_whitespace().chain(kernels),
        );
        let waiting = "With one, a run returns once it is queued. Without, it waits for its end.";
        if self.is_cuda {
            let ty = MemberType::Pointer("struct CUstream_st *");
            let stream = Member::new("stream", ty, format!("A cudaStream_t. {waiting}"));
            return Abi::new(pipeline, names, Residence::Cuda, vec![stream]);
        }
        let ty = MemberType::Pointer("cl_command_queue");
        let mut options = vec![Member::new("queue", ty, format!("In order. {waiting}"))];
        options.extend((self.launch_plan.devices > 1).then(|| Member {
            length: Some(self.launch_plan.devices - 1),
            ..Member::new("others", ty, "On the devices that share the work.")
        }));
        Abi {
            extras: vec![QUEUE],
            ..Abi::new(pipeline, names, Residence::OpenCl, options)
        }
    }

    fn source(&self, abi: &Abi, flags: &[String]) -> String {
        let Self {
            name, launch_plan, ..
        } = self;
        let mut code = Block::of(format!("#include \"{name}.h\"\n"));
        let slots = launch_plan
            .rings
            .iter()
            .map(|ring| ring.slots)
            .max()
            .unwrap_or(1);
        let counts = [
            ("DEVICES", launch_plan.devices),
            ("KERNELS", launch_plan.kernels.len()),
            ("RINGS", launch_plan.rings.len()),
            ("SLOTS", slots),
        ];
        counts
            .iter()
            .for_each(|(what, count)| code.line(format!("#define TUNE_{what} {count}")));
        if self.is_cuda {
            code.line(format!(
                "#include \"tune-cuda.h\"\n#include \"{}\"\n",
                self.generator.kernel_file()
            ));
        } else {
            code.line("#include \"tune-opencl.h\"\n");
            code.line(format!("static const unsigned char SOURCE[] = {{\n#include \"{name}_kernels.inc\"\n    0,\n}};"));
            code.line(format!(
                "static const char FLAGS[] = \"{}\";\n",
                in_quotes(&[&launch_plan.flags, flags].concat().join(" "))
            ));
        }
        code.line("static const tune_kernel KERNELS[] = {");
        for kernel in &launch_plan.kernels {
            let ([x, y, z], name) = (kernel.block, &kernel.name);
            code.line(match self.is_cuda {
                true => format!(
                    "    {{{{{x}, {y}, {z}}}, {}}}, /* {name} */",
                    kernel.shared_bytes
                ),
                false => format!("    {{\"{name}\", {{{x}, {y}, {z}}}}},"),
            });
        }
        code.line("};\n\nstatic const tune_ring RINGS[] = {");
        for ring in &launch_plan.rings {
            code.line(format!(
                "    {{{}, {}, {}}}, /* {} */",
                ring.bytes,
                ring.slots,
                ring.given,
                if ring.slots > 0 {
                    &ring.name
                } else {
                    "not used"
                }
            ));
        }
        code.line("};\n");
        let host = host::Host {
            members: Block::of("tune_state state;"),
            create: self.create(),
            destroy: Block::of("tune_release(&plan->state);"),
            run: self.run(abi),
            ..Default::default()
        };
        code.append(host.functions(abi));
        code.to_string()
    }

    fn create(&self) -> Block {
        let mut code = Block::of("tune_state *self = &plan->state;");
        if self.is_cuda {
            code.line("self->devices[0].stream = options ? options->stream : NULL;");
            for (number, kernel) in self.launch_plan.kernels.iter().enumerate() {
                code.line(format!(
                    "tune_allow_shared(self, {}, KERNELS[{number}]);",
                    kernel.name
                ));
            }
        }
        for device in (0..self.launch_plan.devices).filter(|_| !self.is_cuda) {
            let queue = if device == 0 {
                "queue".to_owned()
            } else {
                format!("others[{}]", device - 1)
            };
            code.line(format!(
                "self->failed |= tune_open(&self->devices[{device}], options ? options->{queue} : NULL, {device}, (const char *)SOURCE, FLAGS, KERNELS);"
            ));
        }
        code.line("tune_allocate_rings(self, RINGS);");
        let why = "there is no device, or it cannot load the kernels or hold their buffers";
        code.line(no_plan("self->failed", why));
        code
    }

    fn run(&self, abi: &Abi) -> Block {
        let pipeline = &self.generator.analysis.pipeline;
        let mut code = Block::of("tune_state *self = &plan->state;");
        code.line("self->t = plan->t;");
        abi.array_names.iter().enumerate().for_each(|(ring, name)| {
            code.line(format!("tune_attach(self, {ring}, (tune_memory){name});"))
        });
        code.append(self.actions(&self.launch_plan.before));
        for pass in &self.launch_plan.passes {
            let mut body = self.actions(&pass.actions);
            pass.turns
                .iter()
                .for_each(|(ring, by)| body.line(format!("tune_turn(self, {ring}, {by});")));
            match pipeline.program.steps {
                Some(_) => code.braced(
                    format!(
                        "for (; self->t + {0} <= plan->t + steps && !self->failed; self->t += {0})",
                        pass.depth
                    ),
                    body,
                ),
                None => code.append(body),
            }
        }
        code.append(self.actions(&self.launch_plan.after));
        let assigned = pipeline
            .program
            .arrays
            .iter()
            .enumerate()
            .filter(|(_, array)| array.role != Role::Input);
        assigned.for_each(|(ring, _)| code.line(format!("tune_detach(self, {ring});")));
        let why = "the device failed in a launch or a copy; the arrays have to be in its memory, and whole";
        code.line(fail_if("tune_finish(self)", Status::Device, why));
        code
    }

    fn actions(&self, actions: &[Action]) -> Block {
        let mut code = Block::default();
        for action in actions {
            code.line(match action {
                Action::Launch { device, kernel, blocks, places } => {
                    let list: Vec<String> = places.iter().map(|place| format!("{{{}, {}}}", place.ring, place.level)).collect();
                    let (list, blocks) = (list.join(", "), format!("{}, {}", blocks.start, blocks.len()));
                    match self.is_cuda {
                        true => format!("tune_launch(self, {}, KERNELS[{kernel}], {blocks}, {{{list}}});", self.launch_plan.kernels[*kernel].name),
                        false => format!(
                            "tune_launch(self, {device}, {kernel}, KERNELS[{kernel}].block, {blocks}, {}, (tune_place[]){{{list}}});",
                            places.len()
                        ),
                    }
                }
                Action::Send { place, from, to, bytes } => {
                    format!("tune_send(self, (tune_place){{{}, {}}}, {from}, {to}, {}, {});", place.ring, place.level, bytes.start, bytes.len())
                }
            });
        }
        code
    }
}

/// Text as it must stand between the quotes of a C string.
fn in_quotes(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" -_=+.,/:".contains(&byte);
    text.bytes()
        .map(|byte| {
            if is_plain(byte) {
                char::from(byte).to_string()
            } else {
                format!("\\{byte:03o}")
            }
        })
        .collect()
}
