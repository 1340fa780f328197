//! A plugin for Tenon. `cargo doc --open -p tenon-plugin` shows all that one can do.

use tenon_plugin::mlir::{Op, Pass, PassOptions, Result};
use tenon_plugin::{Flag, Hook, Options, Plugin, Settings};

tenon_plugin::export!(Session);

/// What one compiler session needs of this plugin's flags.
struct Session {
    count: bool,
}

impl Plugin for Session {
    const ID: &str = "PLUGIN_ID";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn passes() -> Vec<Pass> {
        vec![Pass::new(
            "PLUGIN-NAME-count-ops",
            "Says how many ops each function has",
            count_ops,
        )]
    }

    fn flags() -> Vec<Flag> {
        vec![Flag::bool(
            "PLUGIN-NAME-count",
            true,
            "Count the ops of the core IR",
        )]
    }

    fn activate(options: &Options) -> Result<Self, String> {
        Ok(Self {
            count: options.flag("PLUGIN-NAME-count"),
        })
    }

    fn extend(&self, hook: Hook, _: &Settings) -> Option<String> {
        (self.count && hook == Hook::Preprocessing).then(|| "PLUGIN-NAME-count-ops".into())
    }
}

fn count_ops(module: Op, _: &PassOptions) -> Result<()> {
    for function in module.find_all("func.func") {
        tenon_plugin::warn(
            function,
            &format!("this function has {} ops", function.nested().len()),
        );
    }
    Ok(())
}
