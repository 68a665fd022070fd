//! Dataflow designs, simulated on the host with FIFOs of their declared depth.

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand::rngs::StdRng;
use regex::Regex;
use spaces::Config;
use tune_backends::Measurement;

use crate::programs::Kind;
use crate::property::setting;
use crate::target::{Subject, Target};

fn hls() -> Target {
    Target::new("hls", true)
}

/// A part whose dies hold little, so that small designs have to spread over them.
fn small_dies() -> Target {
    Target {
        settings: "[backend.hls]\nlimits = { dsp = 600 }\n",
        ..hls()
    }
}

fn program(target: &Target, text: &str) -> Subject {
    target.try_open(target.parse(text).unwrap()).unwrap()
}

fn file(subject: &Subject, config: &Config, ending: &str) -> String {
    let files = subject.plan.export(config).unwrap().files;
    files
        .into_iter()
        .find(|file| file.0.ends_with(ending))
        .unwrap()
        .1
}

fn run(subject: &mut Subject, settings: &str) -> Measurement {
    let config = subject.config(settings);
    subject
        .run(&config)
        .unwrap_or_else(|fault| panic!("{config}: {fault}"))
}

/// The model's figures, which take no simulation.
fn estimate(subject: &Subject, config: &Config) -> serde_json::Value {
    let candidate = subject.plan.generate(config).unwrap();
    let manifest = candidate
        .files
        .iter()
        .find(|file| file.0.ends_with(".json"))
        .unwrap();
    serde_json::from_str::<serde_json::Value>(&manifest.1).unwrap()["estimate"].take()
}

#[test]
fn random_stencils() {
    hls().sweep(&[Kind::Stencil], 2, 1, |_| false);
}

#[test]
fn random_pipelines() {
    hls().sweep(&[Kind::Pipeline], 3, 1, |_| false);
}

#[test]
fn irregular_programs() {
    hls().sweep(&[Kind::Irregular], 3, 2, |_| false);
}

#[test]
fn random_reductions() {
    hls().sweep(&[Kind::Dense], 3, 1, |_| false);
}

#[test]
fn random_programs_on_small_dies() {
    small_dies().sweep(&[Kind::Stencil, Kind::Pipeline, Kind::Dense], 3, 1, |_| {
        false
    });
}

#[test]
fn every_example_has_a_design_at_full_size() {
    for (name, _) in spaces::examples().filter(|(_, text)| text.contains("\n[program]")) {
        let subject = hls().example(name, &[]);
        let explanation = subject.plan.explain(&subject.config("")).unwrap();
        let lines = explanation
            .lines()
            .filter(|line| line.contains("plain loops"));
        let plain = Vec::from_iter(lines.filter_map(|line| line.trim().split(':').next()));
        // A gather from a whole field has no line buffer or tile.
        let gathers: &[&str] = match name {
            "lattice.toml" => &["s"],
            "receivers.toml" => &["trace"],
            _ => &[],
        };
        assert_eq!(plain, gathers, "{name}: {explanation}");
    }
}

#[test]
fn a_chain_of_four_steps_at_least_halves_the_traffic() {
    let mut subject = hls().example("jacobi2d", &[("N", 100), ("T", 8)]);
    let [one, four] = ["time_depth=1", "time_depth=4"]
        .map(|depth| run(&mut subject, depth).metrics["offchip_bytes"]);
    assert!(one >= (2 * 8 * 100 * 100 * 8) as f64, "{one}");
    assert!(four <= one / 2.0, "{four} of {one}");
    assert_eq!(
        estimate(&subject, &subject.config("time_depth=4"))["offchip_bytes"],
        four
    );
}

#[test]
fn inlining_cuts_the_traffic_of_a_pipeline() {
    let mut subject = hls().example("harris", &[("H", 40), ("W", 70)]);
    let [stored, inlined] = ["store", "inline"].map(|fusion| {
        let knobs = ["ix", "iy", "sxx", "syy", "sxy"].map(|name| format!("fuse_{name}={fusion}"));
        run(&mut subject, &format!("lanes=2,{}", knobs.join(","))).metrics["offchip_bytes"]
    });
    assert!(inlined < stored / 3.0, "{inlined} of {stored}");
}

/// `u` reaches `out` directly, and also through `ahead`, which needs two more rows first.
const FORK: &str = "[arrays]\nu = 'f32[20, 200]'\nout = 'f32[20, 200]'\n[program]\ncode = '''
    ahead[i, j] = u[i+2, j] * 2
    further[i, j] = ahead[i, j] + ahead[i+2, j]
    out[i, j] = further[i, j] + u[i, j]'''\n";

#[test]
fn a_fifo_that_is_too_shallow_deadlocks_and_is_named() {
    let mut subject = program(&hls(), FORK);
    let mut candidate = subject
        .plan
        .generate(&subject.config("lanes=1,fuse_ahead=tile,fuse_further=tile"))
        .unwrap();
    subject.run_candidate(candidate.clone()).unwrap();
    let declaration = Regex::new(r"\d+> u_to_out\(").unwrap();
    let (_, kernel) = candidate
        .files
        .iter_mut()
        .find(|file| file.0.ends_with("_kernel.cpp"))
        .unwrap();
    assert!(declaration.is_match(kernel));
    *kernel = declaration.replace(kernel, "16> u_to_out(").into_owned();
    let report = subject.run_candidate(candidate).unwrap_err();
    assert!(
        report.contains("deadlock: every task is waiting\n  `u_to_out` is full (depth 16)"),
        "{report}"
    );
}

#[test]
fn a_design_too_large_for_one_die_becomes_kernels_joined_by_streams() {
    let mut subject = small_dies().example("jacobi2d", &[("N", 30), ("T", 7)]);
    let settings = "time_depth=4,lanes=4";
    let connections = file(&subject, &subject.config(settings), "connectivity.cfg");
    assert!(
        connections.contains("slr=jacobi2d_die1_1:SLR1"),
        "{connections}"
    );
    assert!(
        connections
            .contains("stream_connect=jacobi2d_die0_1.u_to_u_step2:jacobi2d_die1_1.u_to_u_step2:"),
        "{connections}"
    );
    assert_eq!(run(&mut subject, settings).metrics["dies"], 2.0);
    let refusal = subject
        .plan
        .check(&subject.config("time_depth=7,lanes=4"))
        .unwrap_err();
    assert!(
        refusal
            .0
            .contains("no die of the U55C has room left for `u`")
            && refusal.0.contains("DSP"),
        "{refusal}"
    );
}

#[test]
fn chained_products_stream_panels_that_do_not_divide_their_sizes() {
    let sizes = [("NI", 19), ("NJ", 23), ("NK", 18), ("NL", 21), ("NM", 17)];
    let mut subject = hls().example("3mm", &sizes);
    let mut config = subject.config(
        "fuse_E=tile,fuse_F=tile,tile_E_i=4,tile_G_i=4,load_G_E=i,order_E=[i,j],order_G=[i,j]",
    );
    for (knob, value) in &mut config.0 {
        if knob.starts_with("copies") || knob.starts_with("unroll") {
            *value = if knob.starts_with("copies") { 1 } else { 2 }.into();
        }
    }
    let explanation = subject.plan.explain(&config).unwrap();
    assert!(
        explanation.contains("E comes for each tile of i") && !explanation.contains("pass 1"),
        "{explanation}"
    );
    subject.run(&config).unwrap();
}

#[test]
fn the_model_never_beats_the_arithmetic_or_the_ports() {
    let rng = &mut StdRng::seed_from_u64(setting("TUNE_TEST_SEED", 0));
    let product = hls().example("gemm", &[("M", 200), ("N", 220), ("K", 240)]);
    let stencil = hls().example("jacobi2d", &[("N", 1000), ("T", 32)]);
    for _ in 0..40 {
        // A multiply-add in f32 takes 5 DSPs, and a port moves at most 64 bytes a cycle.
        let figures = estimate(&product, &product.random_config(rng));
        let [cycles, dsps] = ["cycles", "dsp"].map(|name| figures[name].as_f64().unwrap());
        assert!(cycles * dsps >= 5.0 * 200.0 * 220.0 * 240.0, "{figures}");
        assert!(
            cycles * 64.0 * figures["dies"].as_f64().unwrap().max(3.0) >= 4.0 * 220.0 * 240.0,
            "{figures}"
        );

        // Four additions and a product in f64 take 20.
        let config = stencil.random_config(rng);
        let [depth, lanes] = ["time_depth", "lanes"].map(|knob| config.int(knob).unwrap() as f64);
        let figures = estimate(&stencil, &config);
        let [cycles, dsps] = ["cycles", "dsp"].map(|name| figures[name].as_f64().unwrap());
        assert!(
            dsps >= 20.0 * depth * lanes && cycles >= 32e6 / (depth * lanes),
            "{config}: {figures}"
        );
    }
}

#[test]
fn copies_that_fill_from_one_bank_wait_for_one_another() {
    let product = hls().example("gemm", &[("M", 192), ("N", 224), ("K", 240)]);
    let config = product.config(
        "tile_i=8,tile_j=32,tile_k=240,unroll_i=8,unroll_j=16,unroll_k=2,order=[i,j],load_A=i,load_B=once,load_C=j,copies=3,buffers=3,burst_bits=512,layout=rows,width_A=512,width_B=512,width_C=512",
    );
    // Each copy takes all of B from one channel of 48 bytes a cycle, and only then computes.
    let (filling, computing) = (
        3.0 * 240.0 * 224.0 * 4.0 / 48.0,
        64.0 * 224.0 * 240.0 / 256.0,
    );
    let cycles = estimate(&product, &config)["cycles"].as_f64().unwrap();
    assert!(cycles >= filling + computing, "{cycles}");
}

#[test]
fn a_field_is_read_from_one_bank_of_ddr_and_written_to_another() {
    let u250 = Target {
        settings: "[backend.hls]\npart = 'U250'\n",
        ..hls()
    };
    let stencil = u250.example("jacobi2d", &[("N", 1000), ("T", 1)]);
    let config = stencil.config("time_depth=1,lanes=8,burst_bits=512");
    assert!(file(&stencil, &config, "connectivity.cfg").contains(":DDR[0:1]"));
    // One bank moves 64 bytes a cycle, so it would take 250,000.
    assert!(estimate(&stencil, &config)["cycles"].as_f64().unwrap() < 130e3);
}

/// Each port's name, with the banks that it reaches.
fn connections(subject: &Subject, config: &Config) -> Vec<(String, String)> {
    let (text, port) = (
        file(subject, config, "connectivity.cfg"),
        Regex::new(r"sp=\w+\.(\w+):(.*)").unwrap(),
    );
    Vec::from_iter(
        port.captures_iter(&text)
            .map(|it| (it[1].to_owned(), it[2].to_owned())),
    )
}

fn cycles(subject: &Subject, settings: &str) -> f64 {
    estimate(subject, &subject.config(settings))["cycles"]
        .as_f64()
        .unwrap()
}

const COLUMNS: &str = "[arrays]\nA = 'f32[203, 150]'\nr = 'f32[203]'\ns = 'f32[150]'\n[program]\n\
    code = 's[j] = sum(r[i] * A[i, j] for i in range(203))'";
const BY_COLUMNS: &str = "tile_j=16,tile_i=203,unroll_j=16,unroll_i=4,load_A=j,load_r=once,buffers=2,burst_bits=512,width_A=512";

#[test]
fn short_bursts_cost_time_and_tile_order_makes_them_long() {
    let mut subject = program(&hls(), COLUMNS);
    let [rows, tiles] =
        ["rows", "tiles"].map(|layout| format!("{BY_COLUMNS},copies=1,layout={layout}"));
    let burst = |settings| estimate(&subject, &subject.config(settings))["burst_words"].as_f64();
    assert_eq!((burst(&rows), burst(&tiles)), (Some(1.0), Some(64.0)));
    assert!(cycles(&subject, &rows) > 2.0 * cycles(&subject, &tiles));
    run(&mut subject, &tiles);
}

#[test]
fn each_reader_gets_a_copy_in_a_bank_of_its_own() {
    let mut subject = program(&hls(), COLUMNS);
    let settings = format!("{BY_COLUMNS},copies=3,layout=tiles");
    let ports = connections(&subject, &subject.config(&settings));
    let banks = ports
        .iter()
        .filter(|port| port.0.starts_with("A_"))
        .map(|port| &port.1);
    assert_eq!(BTreeSet::from_iter(banks).len(), 3, "{ports:?}");
    run(&mut subject, &settings);
}

#[test]
fn wide_words_are_striped_over_channels() {
    let mut stencil = hls().example("hotspot", &[("N", 250), ("T", 3)]);
    let [narrow, wide] = ["lanes=16,burst_bits=512", "lanes=32,burst_bits=256"]
        .map(|it| format!("time_depth=1,{it}"));
    let ports = connections(&stencil, &stencil.config(&wide));
    assert_eq!(
        BTreeSet::from_iter(ports.iter().map(|port| &port.1)).len(),
        8,
        "{ports:?}"
    );
    assert!(cycles(&stencil, &narrow) > 2.0 * cycles(&stencil, &wide));
    run(&mut stencil, &wide);
    for layout in ["rows", "tiles"] {
        let settings = format!(
            "tile_j=64,unroll_j=16,unroll_i=1,width_A=2048,width_s=1024,copies=1,layout={layout}"
        );
        run(&mut program(&hls(), COLUMNS), &settings);
    }
}

#[test]
fn deep_fifos_between_dies_lie_inside_a_kernel() {
    let text = "[arrays]\nu = 'f64[5, 4000]'\nc = 'f64[5, 4000]'\n[program]\nsteps = 4\n\
        code = 'u[t, i, j] = c[i, j] * (u[t-1, i-1, j] + u[t-1, i+1, j]) / 2.1'";
    let (mut subject, settings) = (program(&small_dies(), text), "time_depth=4,lanes=4");
    let config = subject.config(settings);
    let (links, depth) = (
        file(&subject, &config, "connectivity.cfg"),
        Regex::new(r"stream_connect=.*:(\d+)").unwrap(),
    );
    let depths = BTreeSet::from_iter(depth.captures_iter(&links).map(|it| it[1].to_owned()));
    assert_eq!(Vec::from_iter(depths), ["32"], "{links}");
    assert!(file(&subject, &config, "_kernel.cpp").contains("relay_c("));
    run(&mut subject, settings);
}

#[test]
fn designs_keep_to_what_a_cards_memory_system_takes() {
    let ddr = Target {
        settings: "[backend.hls]\npart = 'U250'\n",
        ..hls()
    };
    let one_bank = Target {
        settings: "[backend.hls]\npart = 'xcvu9p-flga2104-2-i'\nlimits = { lut = 1182240, ff = 2364480, dsp = 6840, bram = 4320, dies = 3 }\n",
        ..hls()
    };
    let refusal =
        |subject: &Subject, settings| subject.plan.check(&subject.config(settings)).unwrap_err().0;
    let why = refusal(
        &program(&one_bank, COLUMNS),
        "tile_j=8,unroll_j=1,unroll_i=1,copies=7,layout=rows,width_A=256,width_r=256,width_s=256",
    );
    assert!(why.contains("ports to one bank of DDR"), "{why}");
    let large = ddr.parse("[arrays]\nx = 'f32[32768, 32768]'\ny = 'f32[32768, 32768]'\n[program]\ncode = 'y[i, j] = 2 * x[i, j]'");
    let large = ddr.try_open(large.unwrap()).unwrap();
    assert!(refusal(&large, "lanes=16,burst_bits=512").contains("under 4 GiB"));
    assert_eq!(
        large.plan.check(&large.config("lanes=32,burst_bits=512")),
        Ok(())
    );
}

#[test]
fn the_ports_of_a_master_have_one_width() {
    let text = "[arrays]\nA = 'f32[64, 64]'\nx = 'f32[64]'\ny = 'f32[64]'\n[program]\ncode = '''\n\
        p[i] = sum(A[i, k] * x[k] for k in range(64))\ny[j] = sum(A[k, j] * p[k] for k in range(64))\n'''";
    let subject = program(&hls(), text);
    let config = subject.config("fuse_p=store,layout=rows,copies_p=1,copies_y=1,unroll_p_i=1,unroll_y_j=1,unroll_p_k=1,unroll_y_k=1,tile_y_j=64,tile_p_k=64,width_p_A=512,width_y_A=128");
    let source = file(&subject, &config, "_kernel.cpp");
    let bundle = Regex::new(r"port=A_read\w* bundle=(gmem\d+)").unwrap();
    let bundles = BTreeSet::from_iter(bundle.captures_iter(&source).map(|it| it[1].to_owned()));
    assert_eq!(bundles.len(), 2, "{source}");
}

#[test]
fn totals_do_not_hold_up_the_fills_of_their_loop() {
    let subject = program(&hls(), COLUMNS);
    let source = file(
        &subject,
        &subject.config("tile_i=32,unroll_i=1,load_A=i,buffers=2"),
        "_kernel.cpp",
    );
    assert!(
        source.contains("#pragma HLS stable variable=total0"),
        "{source}"
    );
}

#[test]
fn the_source_is_in_the_canonical_dataflow_form() {
    let stencil = hls().example("hotspot", &[("N", 64), ("T", 4)]);
    insta::assert_snapshot!(
        "window",
        file(
            &stencil,
            &stencil.config("time_depth=1,lanes=4,fuse_here=inline,burst_bits=512"),
            "hotspot_kernel.cpp"
        )
    );
    let product = hls().example("gemm", &[("M", 40), ("N", 60), ("K", 50)]);
    let settings = "tile_i=8,tile_j=16,tile_k=25,unroll_i=4,unroll_j=8,unroll_k=2,order=[i,j],load_A=i,load_B=k,load_C=j,copies=1,buffers=3,burst_bits=512,layout=tiles,width_A=512,width_B=512,width_C=512";
    insta::assert_snapshot!(
        "tiles",
        file(&product, &product.config(settings), "gemm_kernel.cpp")
    );
}

#[test]
fn an_array_that_is_overwritten_wraps_around_through_its_copy() {
    for read in ["u[i-4, j+1]", "u[i-4, 2 * j]"] {
        let text = format!(
            "[arrays]\nu = 'i32[11, 90]'\n[program]\nboundary = 'periodic'\ncode = 'u[i, j] = {read} + u[i+1, j]'\n"
        );
        run(&mut program(&hls(), &text), "");
    }
}

#[test]
fn reports_correct_the_model() {
    let backend = tune_backends::named("hls").unwrap();
    let file = hls().example("jacobi2d", &[("N", 1000), ("T", 8)]).file;
    let problem = tune_backends::Problem {
        file,
        options: Default::default(),
    };
    let plan = backend
        .plan(&problem, &backend.probe(&problem).unwrap())
        .unwrap();
    let [small, large]: [Config; 2] = [
        "lanes=2,time_depth=2,burst_bits=512",
        "lanes=8,time_depth=8,burst_bits=512",
    ]
    .map(|settings| settings.parse().unwrap());
    let tune_backends::Estimate {
        seconds, features, ..
    } = plan.estimate(&small).unwrap();
    let before = plan.estimate(&large).unwrap().seconds;

    plan.learn(&small, &[("cycles".into(), 2.0 * seconds * 300e6)].into());
    let slowdown = plan.estimate(&large).unwrap().seconds / before;
    assert!((1.5..=2.0).contains(&slowdown), "{slowdown}");

    // A design that is no longer expected to fit loses its estimate, and stays in the space.
    plan.learn(&small, &[("lut".into(), 12.0 * features[0])].into());
    assert!(plan.estimate(&small).is_some() && plan.estimate(&large).is_none());
    assert_eq!(plan.check(&large), Ok(()));
}
