//! The public library.

use std::time::Duration;

use tuner::{Config, Tuner};

use crate::Project;

#[test]
fn a_closure_is_tuned_resumed_and_queried() {
    let project = Project::new();
    let stored = Tuner::new().database(project.path("tune.db"));
    assert_eq!(stored.best("invented").unwrap(), []);
    let tuner = stored
        .clone()
        .version("1")
        .knob("x", 1..=4)
        .knob("way", ["slow", "fast"]);
    let invented = |config: &Config| match (config.int("x").unwrap(), config.text("way").unwrap()) {
        (1, _) => Err("wrong answer".into()),
        (x, way) => Ok(Duration::from_millis(
            x as u64 * if way == "fast" { 1 } else { 5 },
        )),
    };
    let best = tuner.tune("invented", invented).unwrap();
    assert_eq!(
        (best.config.to_string(), best.seconds),
        ("way=fast,x=2".into(), Some(0.002))
    );
    assert_eq!(
        tuner.tune("invented", |_| panic!("all is stored")).unwrap(),
        best
    );
    assert_eq!(stored.best("invented").unwrap(), [best]);
    assert_eq!(
        project.json("trials --status run_failed")[0]["log"],
        "wrong answer"
    );

    let complaint = |tuner: Tuner| {
        tuner
            .tune("invented", |_| Err("broken".into()))
            .unwrap_err()
            .to_string()
    };
    assert!(complaint(tuner.clone().version("2")).contains("broken"));
    assert!(complaint(tuner.clone().knob("x", [1])).contains("`x`"));
    assert!(complaint(tuner.constraint("y > 1")).contains("`y`"));
    assert!(
        stored
            .tune_file("stencil3d.toml")
            .unwrap_err()
            .to_string()
            .contains("tuner::init()")
    );
}
