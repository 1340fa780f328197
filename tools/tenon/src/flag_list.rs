//! Every flag of `tenon`, with the built-in plugins' options, and without the wording of its help.
//! Those of `run`, `bench` and `inspect` are also all that `tenon-run` has.
//!
//! A line may join the snapshot, and a line may gain an alias or a value. Any other change breaks
//! someone's script.

use clap::Arg;

/// Its names or its position, what it does with a value, `=` before its default, and `|` before
/// each choice.
fn describe(flag: &Arg) -> String {
    let long = flag
        .get_long()
        .into_iter()
        .chain(flag.get_all_aliases().unwrap_or_default());
    let mut words: Vec<_> = long.map(|name| format!("--{name}")).collect();
    words.extend(flag.get_short().map(|letter| format!("-{letter}")));
    words.extend(flag.get_index().map(|index| format!("#{index}")));
    words.push(format!("{:?}", flag.get_action()).to_lowercase());
    if flag.get_action().takes_values() {
        words.extend(
            flag.get_num_args()
                .filter(|count| count.min_values() == 0)
                .map(|_| "optional".into()),
        );
        words.extend(
            flag.get_default_values()
                .iter()
                .map(|value| format!("={}", value.display())),
        );
        words.extend(
            flag.get_possible_values()
                .iter()
                .map(|value| format!("|{}", value.get_name())),
        );
    }
    words.join(" ")
}

#[test]
fn every_flag_is_kept() {
    let compiler = crate::startup::start(crate::BUILT_IN, &[]).unwrap();
    let mut tool = crate::command::command(compiler.flag_infos(), []);
    tool.build();
    let mut lines = Vec::new();
    for command in tool.get_subcommands() {
        // The subcommands that run a module take the flags of `compile` too, and hide them.
        let is_borrowed = |flag: &Arg| {
            flag.is_hide_set()
                && compiler
                    .flag_infos()
                    .iter()
                    .any(|it| *flag.get_id() == it.name)
        };
        let declared = command.get_arguments().filter(|flag| !is_borrowed(flag));
        lines.extend(declared.map(|flag| format!("{} {}", command.get_name(), describe(flag))));
    }
    lines.extend(
        compiler
            .flag_infos()
            .iter()
            .map(|flag| format!("default --{}={}", flag.name, flag.default)),
    );
    lines.sort();
    insta::assert_snapshot!(lines.join("\n"));
}
