//! Why an op did not join the kernel that uses it.

use std::fmt;

/// The rule that refused. It prints as a sentence in which "it" is the op's result, and "its user"
/// the kernel that reads that.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    // The result is needed in memory in any case.
    Returned,
    /// By the op of this name.
    UsedByHost(&'static str),
    Destination,
    ReadsDestination,
    ReadsDonated,
    SeveralUsers,
    Unread,
    Stored,

    // The kernel can take nothing in.
    Disabled,
    OtherBlock,
    KernelFull,
    Ordered,

    // Computing it where it is needed would cost too much.
    LongViewChain,
    ManyIndices,
    ManyGuards,
    Skewed,
    LongIndex,
    DivisionInContraction,
    ConditionInContraction,
    RepeatedInContraction {
        times: f64,
    },
    Repeated {
        times: f64,
    },
    Irregular,
    LongRow,

    // It is a reduction whose loop has no place in the kernel.
    ReducedAtSeveralIndices,
    SecondReduction,
    OperandOfContraction,
    ReducedIrregularly,
    ReducedRepeatedly,
    NotShareable,
    NotScoreProduct,
    DeepScoreProduct,

    // It is needed elsewhere too, and cannot be a side output.
    SeveralResults,
    NotVisitedInOrder,
    NeededEarlier,
    FinishesReduction,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sentence = match *self {
            Self::Returned => "it is a result of the function",
            Self::UsedByHost(name) => &format!("the host program needs it in memory, for {name}"),
            Self::Destination => "a later kernel updates it in place",
            Self::ReadsDestination => {
                "it is computed from the tensor that its user overwrites, which would need a copy"
            }
            Self::ReadsDonated => {
                "it reads a donated tensor that is overwritten before its user runs"
            }
            Self::SeveralUsers => "several kernels use it",
            Self::Unread => "no kernel reads its elements",

            Self::Disabled => "fusion is off",
            Self::OtherBlock => "its user is inside a loop or a branch, and it is outside",
            Self::KernelFull => "its user has as many ops or inputs as a kernel may",
            Self::Ordered => {
                "a sort, a scan, a scatter, an update or a loop always ends its kernel"
            }

            Self::Stored => "it has a value for each channel, so that its user loads whole vectors",
            Self::LongViewChain => "it ends a long chain of views, which each user would repeat",
            Self::ManyIndices => "its user needs it at too many different indices",
            Self::ManyGuards => "its user needs it under too many different conditions",
            Self::Skewed => {
                "its user reads it in rows of another length, and would do so lane by lane"
            }
            Self::LongIndex => "the index at which its user needs it has grown too long",
            Self::DivisionInContraction => {
                "its index has a division, which would be in the inner loop of a product"
            }
            Self::ConditionInContraction => {
                "it would put a test of bounds in the inner loop of a product"
            }
            Self::RepeatedInContraction { times } => &format!(
                "the inner loop of a product would compute each element {} times",
                rounded(times)
            ),
            Self::Repeated { times } => &format!(
                "its user would compute each element {} times, and it costs too much for that",
                rounded(times)
            ),
            Self::Irregular => {
                "its user needs it under a condition or in an order that is not known, and it costs too much for that"
            }
            Self::LongRow => {
                "several loops of its user need a row of it, which is too long to keep or of dynamic length"
            }

            Self::ReducedAtSeveralIndices => {
                "it is a reduction that its user needs at several indices"
            }
            Self::SecondReduction => {
                "its user already has a reduction, and only reductions of rows share a kernel"
            }
            Self::OperandOfContraction => "it is a reduction, and an operand of a product",
            Self::ReducedIrregularly => {
                "it is a reduction that its user needs under a condition, or in an order that is not known"
            }
            Self::ReducedRepeatedly => {
                "it is a reduction that its user's loops would not compute once and in order"
            }
            Self::NotShareable => {
                "it is a reduction to one number, which each tile of its user would repeat"
            }
            Self::NotScoreProduct => {
                "attention takes in only one reduction, the product that gives its scores"
            }
            Self::DeepScoreProduct => {
                "it is a product of a depth that is dynamic or too great for attention"
            }

            Self::SeveralResults => {
                "it is needed elsewhere too, and is not the only result of a plain map"
            }
            Self::NotVisitedInOrder => {
                "it is needed elsewhere too, and its first user does not visit each element once and in order"
            }
            Self::NeededEarlier => "it is needed elsewhere too, before its first user has run",
            Self::FinishesReduction => {
                "it is needed elsewhere too, and is better computed with the reduction before it"
            }
        };
        f.write_str(sentence)
    }
}

/// To two decimal places, and with none if it is whole.
fn rounded(times: f64) -> f64 {
    (times * 100.0).round() / 100.0
}
