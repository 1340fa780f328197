//! What `tenon compile --explain` says of a kernel. The passes that decide something about it add a
//! line each.

use crate::Kernel;
use tenon_mlir::Attr;

/// The attribute of a kernel that holds the lines: a topic and a text for each.
const LINES: &str = "tenon.explanation";

impl Kernel {
    /// The attribute of a program's module that asks for explanations.
    pub const EXPLAIN: &str = "tenon.explain";

    /// Whether its explanation is wanted.
    pub fn is_explained(self) -> bool {
        self.0
            .ancestors()
            .any(|op| op.attr(Self::EXPLAIN).is_some())
    }

    /// Adds a line to its explanation, if that is wanted. `topic` is a word or two, such as `tile`.
    pub fn explain(self, topic: &str, text: impl FnOnce() -> String) {
        if self.is_explained() {
            let (ctx, mut lines) = (
                self.0.ctx(),
                self.0
                    .attr(LINES)
                    .and_then(Attr::as_array)
                    .unwrap_or_default(),
            );
            lines.push(ctx.array_attr(&[ctx.string_attr(topic), ctx.string_attr(&text())]));
            self.0.set_attr(LINES, ctx.array_attr(&lines));
        }
    }

    /// Its [`Self::explanation`], which it then no longer has.
    pub fn take_explanation(self) -> Vec<(&'static str, &'static str)> {
        let lines = self.explanation();
        self.0.remove_attr(LINES);
        lines
    }

    /// The topic and the text of each line, in the order in which they were added.
    pub fn explanation(self) -> Vec<(&'static str, &'static str)> {
        let read = |line: Attr| match line.as_array()?[..] {
            [topic, text] => topic.as_str().zip(text.as_str()),
            _ => None,
        };
        self.0
            .attr(LINES)
            .and_then(Attr::as_array)
            .unwrap_or_default()
            .into_iter()
            .filter_map(read)
            .collect()
    }
}
