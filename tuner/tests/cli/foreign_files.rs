//! Other programs' files, as they really are.

use serde_json::{Value, json};

use crate::{Project, finish, has_opencl};

fn winner(document: &str, flags: &str) -> Value {
    let project = Project::new();
    project.write("r.json", document);
    project.json(&format!("import r.json {flags}"));
    let best = &project.json("best")[0];
    json!([best["config"]["B"], best["seconds"]])
}

fn refusal(document: &str) -> String {
    let project = Project::new();
    project.write("r.json", document);
    finish(&mut project.command("import r.json"), 2).stderr
}

#[test]
fn a_unit_is_taken_from_wherever_it_is_stated_and_never_assumed() {
    let t4 = |metadata: Value, measurements: Value| {
        let result = json!({"configuration": {"B": 1}, "objectives": ["Elapsed"], "times": {"runtimes": [40.0]},
                            "invalidity": "correct", "correctness": 1, "measurements": measurements});
        json!({"metadata": metadata, "results": [result]}).to_string()
    };
    let elapsed = |unit: &str| json!([{"name": "Elapsed", "value": 40.0, "unit": unit}]);
    assert_eq!(
        winner(&t4(json!({}), elapsed("Microseconds")), ""),
        json!([1, 40e-6])
    );
    assert_eq!(
        winner(&t4(json!({"timeunit": "ms"}), elapsed("s")), ""),
        json!([1, 40.0])
    );
    assert_eq!(
        winner(&t4(json!({"timeunit": "nanoseconds"}), json!([])), ""),
        json!([1, 40e-9])
    );
    assert!(refusal(&t4(json!({}), json!([]))).contains("--time-unit"));
    assert_eq!(
        winner(&t4(json!({}), json!([])), "--time-unit ms"),
        json!([1, 0.04])
    );
}

#[test]
fn a_cache_is_ranked_by_its_objective_whether_or_not_it_was_closed() {
    let cache = |objective: &str| {
        format!(
            r#"{{"kernel_name": "k", "tune_params_keys": ["B"], "objective": "{objective}",
                 "cache": {{"1": {{"B": 1, "{objective}": 3.0}}, "2": {{"B": 2, "{objective}": 2.0}}"#
        )
    };
    for ending in ["", ",", "}", "}}"] {
        assert_eq!(winner(&(cache("time") + ending), ""), json!([2, 0.002]));
    }
    assert_eq!(winner(&cache("energy"), ""), json!([2, null]));
    assert_eq!(winner(&cache("GFLOP/s"), ""), json!([1, null]));
    for unclear in [
        "quality",
        "energy_efficiency",
        "frames_per_energy",
        "J/GFLOP",
    ] {
        assert!(refusal(&cache(unclear)).contains("--minimize or --maximize"));
    }
    assert_eq!(
        winner(&cache("quality"), "--maximize quality"),
        json!([1, null])
    );
}

#[test]
fn ktts_own_results_are_read() {
    let result = |value: i64, status: &str, time: f64| json!({"KernelName": "k", "Status": status, "TotalDuration": time, "Configuration": [{"Name": "B", "Value": value}]});
    let results = [
        result(1, "ValidationFailed", 1.0),
        result(2, "Ok", 40.0),
        result(3, "Ok", 50.0),
    ];
    let document =
        json!({"Metadata": {"ComputeApi": "CUDA", "TimeUnit": "Microseconds"}, "Results": results});
    assert_eq!(winner(&document.to_string(), ""), json!([2, 40e-6]));
}

#[test]
fn tables_are_read_as_data_frames_and_spreadsheets_save_them() {
    let project = Project::new();
    let utf16 = "\u{feff}B\ttime_ms\r\n1\t3000\r\n2\t1250.5\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let texts = [
        ",B,time_ms\n0,1,3000\n1,2,1250.5\n",
        "Unnamed: 0,B,time_ms,\n0,1.0,3000,\n1,2.0,1250.5,\n2,3.0,NA,\n",
        "sep=;\nMy run;\n\nB;Time (ms)\n1;3.000\n2;1.250,5\n;\n",
        "B,time_ms\n1,\"3,000\"\n2,\"1,250.5\"\n",
    ];
    for bytes in texts.map(Vec::from).into_iter().chain([utf16]) {
        std::fs::write(project.path("t.csv"), &bytes).unwrap();
        let best = &project.json("replay t.csv --budget 3")["best"];
        assert_eq!(
            json!([best["config"], best["seconds"]]),
            json!([{"B": 2}, 1.2505]),
            "{}",
            bytes.escape_ascii()
        );
    }
    for ambiguous in ["B\ttime_ms\n1\t1,250\n", "B;time_ms\n1;1.250\n"] {
        project.write("t.csv", ambiguous);
        assert!(
            finish(&mut project.command("replay t.csv"), 2)
                .stderr
                .contains("250` may have decimals, or thousands")
        );
    }
}

#[test]
fn a_t1_kernel_has_kernel_tuners_macros_and_its_todo_is_named_first() {
    let project = Project::new();
    project.write(
        "k.cl",
        "kernel void k(global float *y) { y[get_global_id(0)] = grid_size_x * block_size_y; }",
    );
    let problem = |ty: &str| {
        let argument = json!({"Name": "y", "Type": ty, "Size": 256, "MemoryType": "Vector", "AccessType": "WriteOnly"});
        let kernel = json!({"Language": "OpenCL", "KernelName": "k", "KernelFile": "k.cl", "ProblemSize": [256],
            "LocalSize": {"X": "block_size_x"}, "Arguments": [argument],
            "ReferenceArguments": [{"TargetName": "y", "FillType": "Constant", "FillValue": 32}]});
        let knobs = json!({"TuningParameters": [{"Name": "block_size_x", "Values": "[8]"}]});
        project.write(
            "p.json",
            &json!({"ConfigurationSpace": knobs, "KernelSpecification": kernel}).to_string(),
        );
    };
    problem("custom");
    assert!(
        finish(
            &mut project.command("run --space p.json --output y=y.npy"),
            2
        )
        .stderr
        .contains("custom")
    );
    if has_opencl() {
        problem("float");
        assert_eq!(project.json("--space p.json")["statuses"], json!({"ok": 1}));
    }
}
