//! `--explain`: asking the passes for their decisions, and making a remark of each kernel's.
//!
//! The lines travel as an attribute of the kernel. They and the request are taken out of the IR
//! when they are read, so the flag changes nothing that is written.

use crate::invocation::Invocation;
use crate::{Diagnostic, Severity};
use tenon_bridge::Report;
use tenon_ir::Kernel;
use tenon_mlir::Op;

/// Asks the passes that will run on `module` to explain its kernels.
pub(crate) fn request(module: Op) {
    module.set_attr(Kernel::EXPLAIN, module.ctx().unit_attr());
}

/// A remark for each kernel of `module`, which is compiled by `backend`.
pub(crate) fn take_remarks(module: Op, backend: &str, invocation: &Invocation) -> Vec<Diagnostic> {
    module.remove_attr(Kernel::EXPLAIN);
    let remark = |kernel: Kernel| {
        let report = Report {
            severity: Severity::Remark,
            loc: kernel.0.loc(),
            message: String::new(),
            notes: Vec::new(),
        };
        // The table is added afterwards, since a report's message would be shortened.
        let mut remark = Diagnostic::from_report(report, invocation.source_of(kernel.0.loc()));
        let table = table(&kernel.take_explanation());
        remark.message += &format!("kernel {} for {backend}{table}", kernel.name());
        if let Some(place) = &mut remark.place {
            // An excerpt would be shown below the table, far from its place.
            place.excerpt = None;
        }
        remark
    };
    Kernel::all(module).into_iter().map(remark).collect()
}

/// The lines in two columns, each after a line break. A topic that repeats is shown once.
fn table(lines: &[(&str, &str)]) -> String {
    let mut table = String::new();
    let mut last_topic = "";
    for &(topic, text) in lines {
        for line in text.lines() {
            let label = if topic == last_topic { "" } else { topic };
            table += &format!("\n  {label:9} {line}");
            last_topic = topic;
        }
    }
    table
}
