//! The GPU generator: its kernels against the evaluator, under the CUDA emulator and on OpenCL.

use std::process::Command;

use crate::programs::{ALL, Kind};
use crate::target::{Subject, Target};

fn cuda() -> Target {
    Target::new("cuda", true)
}

#[test]
fn random_stencils_in_cuda() {
    cuda().sweep(&[Kind::Stencil], 2, 2, |_| false);
}

#[test]
fn random_pipelines_in_cuda() {
    cuda().sweep(&[Kind::Pipeline], 4, 2, |_| false);
}

#[test]
fn irregular_programs() {
    cuda().sweep(&[Kind::Irregular], 4, 2, |_| false);
}

#[test]
fn random_reductions_in_cuda() {
    cuda().sweep(&[Kind::Dense], 4, 2, |_| false);
}

#[test]
fn random_programs_in_opencl() {
    Target::new("opencl", false).sweep(ALL, 3, 1, |_| false);
}

#[test]
fn random_programs_on_two_opencl_devices() {
    if rerun_with(
        "gpu::random_programs_on_two_opencl_devices",
        ("POCL_DEVICES", "pthread pthread"),
    ) {
        let target = Target {
            settings: "[backend.opencl]\ndevice = [0, 1]",
            ..Target::new("opencl", false)
        };
        target.sweep(ALL, 3, 1, |_| false);
    }
}

#[test]
fn a_processor_adds_terms_to_rows_that_its_tiles_do_not_divide() {
    let opencl = Target::new("opencl", false);
    if !opencl.is_installed() {
        return;
    }
    let mut product = opencl.example("gemm", &[("M", 23), ("N", 70), ("K", 45)]);
    if product.config("").get("rows").is_none() {
        return eprintln!("skipped: the OpenCL device is a GPU");
    }
    let config = product.config("tile_i=9,cells_i=3,tile_j=48,tile_k=16");
    assert!(
        product
            .plan
            .explain(&config)
            .unwrap()
            .contains("9 x 48 swept row by row")
    );
    product.run(&config).unwrap();
}

fn traffic(subject: &mut Subject, settings: &str) -> f64 {
    subject.run(&subject.config(settings)).unwrap().metrics["offchip_bytes"]
}

#[test]
fn four_steps_at_once_move_less_than_half_the_bytes() {
    let mut jacobi = cuda().example("jacobi2d", &[("N", 256), ("T", 8)]);
    let tiles = "stream=true,tile_i=64,tile_j=128,cells_j=2,split_edges=false,share=centre";
    let [single, blocked] =
        [1, 4].map(|depth| traffic(&mut jacobi, &format!("{tiles},time_depth={depth}")));
    assert!(
        single >= 2.0 * 8.0 * 256.0 * 256.0 * 8.0 && blocked <= single / 2.0,
        "{single} and {blocked}"
    );
}

#[test]
fn fusion_keeps_temporaries_out_of_device_memory() {
    let mut harris = cuda().example("harris", &[("H", 96), ("W", 128)]);
    let [stored, shared, inlined] = ["store", "tile", "inline"].map(|fusion| {
        let fusions = ["ix", "iy", "sxx", "syy", "sxy"]
            .map(|name| format!("fuse_{name}={fusion}"))
            .join(",");
        traffic(
            &mut harris,
            &format!(
                "{fusions},stream=false,tile_y=16,tile_x=64,cells_y=1,cells_x=1,split_edges=false"
            ),
        )
    });
    assert!(
        inlined < stored / 3.0 && shared < stored / 3.0,
        "{stored}, {shared} and {inlined}"
    );
}

#[test]
fn a_missing_barrier_is_caught() {
    let checks_races = rerun_with("gpu::a_missing_barrier_is_caught", ("TUNE_RACE_CHECK", "1"));
    let mut stencil = cuda().example("stencil3d", &[("N", 12), ("T", 2)]);
    let config = stencil.config("time_depth=2,stream=true,tile_i=12,tile_j=8,tile_k=8,cells_j=2,cells_k=1,split_edges=false");
    let mut candidate = stencil.plan.generate(&config).unwrap();
    stencil.run_candidate(candidate.clone()).unwrap();
    candidate.files[0].1 = candidate.files[0].1.replacen("__syncthreads();", "", 1);
    let fault = stencil.run_candidate(candidate).unwrap_err();
    assert!(
        fault.contains(if checks_races {
            "data race"
        } else {
            "wrong cells"
        }),
        "{fault}"
    );
}

#[test]
fn a_copy_lands_only_when_it_is_waited_for() {
    let mut wave = cuda().example("wave3d", &[("N", 24), ("T", 2)]);
    let config = wave.config("time_depth=1,fuse_lap=inline,stream=true,async_copy=true,prefetch=1,tile_i=24,tile_j=4,tile_k=8,cells_j=1,cells_k=4");
    let mut candidate = wave.plan.generate(&config).unwrap();
    // No thread computes a halo.
    assert!(
        candidate.files[0].1.contains("__launch_bounds__(8,")
            && candidate.files[0].1.contains("tune_copy_async(float4")
    );
    wave.run_candidate(candidate.clone()).unwrap();
    candidate.files[0].1 = candidate.files[0]
        .1
        .replace("tune_await_older(1)", "tune_await_older(2)");
    assert!(
        wave.run_candidate(candidate)
            .unwrap_err()
            .contains("wrong cells")
    );
}

#[test]
fn names_that_cuda_or_opencl_have_taken_are_the_users_too() {
    let text = "[constants]\nnorm = [1.5, 2.5, 3.5]\n[arrays]\nglobal = 'f32[20, 24]'\nfloat4 = 'f32[20, 24]'\n[program]\nsteps = 3\ncode = '''\n\
                threadIdx[block, kernel] = global[block, kernel] * norm[block % 3]\n\
                float4[t, thread, local] = float4[t-1, thread - 1, local] + threadIdx[thread, local + 1]'''";
    for target in [cuda(), Target::new("opencl", false)]
        .iter()
        .filter(|target| target.is_installed())
    {
        let mut subject = target.try_open(target.parse(text).unwrap()).unwrap();
        subject
            .run(&subject.config("fuse_threadIdx=tile,time_depth=1,stream=false,tile_thread=4"))
            .unwrap();
    }
}

#[test]
fn a_streamed_stencil_reads_well() {
    let jacobi = cuda().example("jacobi2d", &[("N", 1000), ("T", 2)]);
    let config = jacobi.config("time_depth=2,stream=true,tile_i=250,tile_j=128,cells_j=1,split_edges=false,share=centre,prefetch=1,registers=64");
    let source = jacobi.plan.generate(&config).unwrap().files.remove(0).1;
    insta::assert_snapshot!(source.split_inclusive("__syncthreads();").next().unwrap());
}

/// Whether this process has the variable. If not, the test first runs in another that has.
fn rerun_with(test: &str, (variable, value): (&str, &str)) -> bool {
    let has_it = std::env::var(variable).is_ok_and(|own| own == value);
    if !has_it {
        let output = Command::new(std::env::current_exe().unwrap())
            .args([test, "--exact"])
            .env(variable, value)
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(
            text.contains("1 passed"),
            "{text}{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    has_it
}
