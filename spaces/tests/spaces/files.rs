use super::parse;
use tune_spaces::examples;

#[test]
fn every_example_loads_and_has_a_twin_that_runs() {
    assert!(examples().count() >= 13);
    for (name, text) in examples() {
        let twin = parse(text)
            .unwrap_or_else(|error| panic!("{name}: {error}"))
            .shrunk()
            .expect(name);
        let program = twin.program().unwrap();
        let before: Vec<_> = twin
            .arguments
            .iter()
            .map(|argument| argument.data().unwrap())
            .collect();
        let mut after = before.clone();
        tune_spaces::evaluate(program, &mut after, 0, program.steps.unwrap_or(1).min(7));
        for ((argument, before), after) in twin.arguments.iter().zip(&before).zip(&after) {
            assert_eq!(
                before != after,
                argument.written,
                "{name}: {}",
                argument.name
            );
        }
    }
}
