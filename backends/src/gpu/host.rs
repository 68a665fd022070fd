//! A script as C: the exported functions, which launch the kernels.

use spaces::SpaceFile;
use spaces::program::Role;

use super::generator::{Generator, Language};
use super::script::{Action, Script};
use crate::Files;
use crate::export::{Interface, failure, step_limit};
use crate::ir::{Block, Names};

/// The identifiers that the host's text uses, or that the headers of CUDA or OpenCL have taken.
const RESERVED: &str = "plan options self steps t places KERNELS RINGS SOURCE FLAGS free calloc dim3 cl_mem cl_command_queue \
    threadIdx blockIdx blockDim gridDim warpSize";
const RINGS: (&str, &str) = ("tune-rings.h", include_str!("runtime/tune-rings.h"));
const CUDA: &[(&str, &str)] = &[("tune-cuda.h", include_str!("runtime/tune-cuda.h")), RINGS];
const OPENCL: &[(&str, &str)] = &[
    ("tune-opencl.h", include_str!("runtime/tune-opencl.h")),
    ("tune-queue.h", include_str!("runtime/tune-queue.h")),
    RINGS,
];
const OPENCL_INCLUDES: &str = "\n#ifndef CL_TARGET_OPENCL_VERSION\n#define CL_TARGET_OPENCL_VERSION 120\n#endif\n\
    #ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS\n#define CL_USE_DEPRECATED_OPENCL_1_2_APIS\n#endif\n#include <CL/cl.h>\n";

struct Host<'a> {
    generator: &'a Generator,
    script: &'a Script,
    name: &'a str,
    is_cuda: bool,
}

/// The name of the file that holds a program's kernels.
pub fn kernel_file(generator: &Generator) -> String {
    let extension = if generator.profile.language == Language::Cuda {
        "cu"
    } else {
        "cl"
    };
    format!(
        "{}_kernels.{extension}",
        generator.outline.pipeline.program.name
    )
}

/// The size of each array, as a list in C.
pub fn array_bytes(file: &SpaceFile) -> String {
    let sizes: Vec<String> = file
        .arguments
        .iter()
        .map(|argument| argument.bytes().to_string())
        .collect();
    sizes.join(", ")
}

/// The host's source, then `NAME.h` and the runtime's headers. `flags` are the user's, for an OpenCL driver.
pub fn files(generator: &Generator, script: &Script, flags: &[String]) -> Files {
    let program = &generator.outline.pipeline.program;
    let host = Host {
        generator,
        script,
        name: &program.name,
        is_cuda: generator.profile.language == Language::Cuda,
    };
    let exported = [
        "plan", "options", "create", "run", "seek", "destroy", "queue", "error",
    ]
    .map(|suffix| format!("{}_{suffix}", host.name));
    let taken = script
        .kernels
        .iter()
        .map(|kernel| &kernel.name)
        .chain(&exported)
        .map(String::as_str);
    let mut names = Names::new(RESERVED.split_whitespace().chain(taken));
    let array_names: Vec<String> = program
        .arrays
        .iter()
        .map(|array| names.claim(&array.name))
        .collect();
    let options = host.options();
    let interface = Interface {
        program,
        array_names: &array_names,
        includes: if host.is_cuda {
            "\nstruct CUstream_st;\n"
        } else {
            OPENCL_INCLUDES
        },
        options: &options,
        arrays: "The arrays are on the device. They",
        handle: (!host.is_cuda).then_some("cl_mem"),
    };
    let mut header = interface.header();
    if !host.is_cuda {
        let destroy = format!("void {}_destroy(", host.name);
        let queue = format!(
            "/* The arrays must belong to this queue's context. */\n{};\n\n{destroy}",
            host.queue_signature()
        );
        header = header.replacen(&destroy, &queue, 1);
    }
    let source = format!("{}.{}", host.name, if host.is_cuda { "cu" } else { "c" });
    let runtime = if host.is_cuda { CUDA } else { OPENCL }
        .iter()
        .map(|(name, text)| (name.to_string(), text.to_string()));
    [
        (source, host.source(&interface, flags)),
        (format!("{}.h", host.name), header),
    ]
    .into_iter()
    .chain(runtime)
    .collect()
}

impl Host<'_> {
    fn options(&self) -> String {
        let waiting = "With one, a run returns once it is queued. Without, it waits for its end.";
        match (self.is_cuda, self.script.devices - 1) {
            (true, _) => {
                format!("    /* A cudaStream_t. {waiting} */\n    struct CUstream_st *stream;")
            }
            (false, 0) => format!("    /* In order. {waiting} */\n    cl_command_queue queue;"),
            (false, others) => format!(
                "    /* In order. {waiting} */\n    cl_command_queue queue;\n    /* On the devices that share the work. */\n    cl_command_queue others[{others}];"
            ),
        }
    }

    fn queue_signature(&self) -> String {
        format!(
            "cl_command_queue {0}_queue(const {0}_plan *plan)",
            self.name
        )
    }

    fn source(&self, interface: &Interface, flags: &[String]) -> String {
        let (Self { name, script, .. }, pipeline) = (self, &self.generator.outline.pipeline);
        let mut code = Block::of(format!("#include \"{name}.h\"\n"));
        let slots = script
            .rings
            .iter()
            .map(|ring| ring.slots)
            .max()
            .unwrap_or(1);
        let counts = [
            ("DEVICES", script.devices),
            ("KERNELS", script.kernels.len()),
            ("RINGS", script.rings.len()),
            ("SLOTS", slots),
        ];
        counts
            .iter()
            .for_each(|(what, count)| code.line(format!("#define TUNE_{what} {count}")));
        if self.is_cuda {
            code.line(format!(
                "#include \"tune-cuda.h\"\n#include \"{}\"\n",
                kernel_file(self.generator)
            ));
        } else {
            code.line("#include \"tune-opencl.h\"\n");
            code.line(format!("static const unsigned char SOURCE[] = {{\n#include \"{name}_kernels.inc\"\n    0,\n}};"));
            code.line(format!(
                "static const char FLAGS[] = \"{}\";\n",
                in_quotes(&[&script.flags, flags].concat().join(" "))
            ));
        }
        code.line("static const tune_kernel KERNELS[] = {");
        for kernel in &script.kernels {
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
        for ring in &script.rings {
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
        code.line(format!(
            "}};\n\nstruct {name}_plan {{\n    tune_state state;\n}};\n"
        ));
        code.append(failure::definitions(&pipeline.program));
        code.braced(
            format!("void {name}_destroy({name}_plan *plan)"),
            Block::of("if (plan) tune_release(&plan->state);\n    free(plan);"),
        );
        code.blank();
        code.braced(
            format!("{name}_plan *{name}_create(const {name}_options *options)"),
            self.create(),
        );
        code.blank();
        if !self.is_cuda {
            code.braced(
                self.queue_signature(),
                Block::of("return plan ? plan->state.devices[0].queue : NULL;"),
            );
            code.blank();
        }
        if pipeline.program.steps.is_some() {
            let mut seek = failure::refuse_null(&[]);
            seek.append(failure::refuse_seek(
                &pipeline.program,
                &step_limit(pipeline),
            ));
            seek.line("plan->state.t = t;");
            seek.line("return 0;");
            code.braced(format!("int {name}_seek({name}_plan *plan, long t)"), seek);
            code.blank();
        }
        code.braced(interface.run_signature(), self.run(interface.array_names));
        code.to_string()
    }

    fn create(&self) -> Block {
        let name = self.name;
        let mut code = Block::of(format!(
            "{name}_plan *plan = ({name}_plan *)calloc(1, sizeof *plan);"
        ));
        let no_memory = failure::no_plan("there is not enough memory");
        code.line(format!("if (!plan) return {no_memory};"));
        code.line("tune_state *self = &plan->state;");
        if self.is_cuda {
            code.line("self->devices[0].stream = options ? options->stream : NULL;");
            for (number, kernel) in self.script.kernels.iter().enumerate() {
                code.line(format!(
                    "tune_allow_shared(self, {}, KERNELS[{number}]);",
                    kernel.name
                ));
            }
        }
        for device in (0..self.script.devices).filter(|_| !self.is_cuda) {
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
        code.line("if (!self->failed) return plan;");
        code.line(format!("{name}_destroy(plan);"));
        let none = failure::no_plan(
            "there is no device, or it cannot load the kernels or hold their buffers",
        );
        code.line(format!("return {none};"));
        code
    }

    fn run(&self, array_names: &[String]) -> Block {
        let pipeline = &self.generator.outline.pipeline;
        let mut code = failure::refuse_null(array_names);
        code.line("tune_state *self = &plan->state;");
        if pipeline.program.steps.is_some() {
            code.append(failure::refuse_steps(
                &pipeline.program,
                "self->t",
                &step_limit(pipeline),
            ));
            code.line("if (steps == 0) return 0;");
        }
        array_names.iter().enumerate().for_each(|(ring, name)| {
            code.line(format!("tune_attach(self, {ring}, (tune_memory){name});"))
        });
        code.append(self.actions(&self.script.before));
        for pass in &self.script.passes {
            let mut body = self.actions(&pass.actions);
            pass.turns
                .iter()
                .for_each(|(ring, by)| body.line(format!("tune_turn(self, {ring}, {by});")));
            match pipeline.program.steps {
                Some(_) => code.braced(
                    format!(
                        "for (; steps >= {0} && !self->failed; steps -= {0}, self->t += {0})",
                        pass.depth
                    ),
                    body,
                ),
                None => code.append(body),
            }
        }
        code.append(self.actions(&self.script.after));
        let assigned = pipeline
            .program
            .arrays
            .iter()
            .enumerate()
            .filter(|(_, array)| array.role != Role::Input);
        assigned.for_each(|(ring, _)| code.line(format!("tune_detach(self, {ring});")));
        let why = "the device failed in a launch or a copy; the arrays have to be in its memory, and whole";
        code.line(failure::fail_if("tune_finish(self)", 3, why));
        code.line("return 0;");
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
                        true => format!("tune_launch(self, {}, KERNELS[{kernel}], {blocks}, {{{list}}});", self.script.kernels[*kernel].name),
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
