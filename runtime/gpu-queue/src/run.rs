//! A run: the commands between two waits of the host, as plain data that can be compared with an
//! earlier run.

use crate::order;
use std::ops::Range;
use tenon_hal::DeviceAddress;

/// Commands that run as if in order. Two equal runs do the same, so one recording serves both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Run {
    steps: Vec<Step>,
    parameters: Vec<u64>,
    accesses: Vec<Access>,
}

/// One step of a [`Run`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command<'a> {
    Launch {
        /// A position among the kernels that were loaded, and so among their entry points.
        entry_point: usize,
        /// From 1 to 2^31 - 1.
        workgroups: u64,
        /// The address of each binding, and then the scalars.
        parameters: &'a [u64],
    },
    /// Either end may be [mapped](crate::Mapped). `bytes` is not zero.
    Copy {
        from: DeviceAddress,
        to: DeviceAddress,
        bytes: u64,
    },
}

/// A command with its lists held by the run, so that adding one allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Step {
    /// `None` for a copy.
    entry_point: Option<usize>,
    /// Workgroups or bytes.
    count: u64,
    parameters: Range<usize>,
    accesses: Range<usize>,
}

/// Memory that a command reads, or may write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub start: DeviceAddress,
    pub bytes: u64,
    pub written: bool,
}

impl Run {
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn command(&self, position: usize) -> Command<'_> {
        let step = &self.steps[position];
        let parameters = &self.parameters[step.parameters.clone()];
        match step.entry_point {
            Some(entry_point) => Command::Launch {
                entry_point,
                workgroups: step.count,
                parameters,
            },
            None => Command::Copy {
                from: parameters[0],
                to: parameters[1],
                bytes: step.count,
            },
        }
    }

    pub fn commands(&self) -> impl Iterator<Item = Command<'_>> {
        (0..self.len()).map(|position| self.command(position))
    }

    /// For each command, the earlier ones that must end before it starts: ascending, and each once.
    pub fn dependencies(&self) -> Vec<Vec<usize>> {
        order::dependencies(
            self.steps
                .iter()
                .map(|step| &self.accesses[step.accesses.clone()]),
        )
    }

    /// The commands in as few groups as can be, such that each needs only those of earlier groups.
    pub fn waves(&self) -> Vec<Vec<usize>> {
        order::waves(&self.dependencies())
    }

    pub(crate) fn launch(
        &mut self,
        entry_point: usize,
        workgroups: u64,
        parameters: impl Iterator<Item = u64>,
        accesses: impl Iterator<Item = Access>,
    ) {
        self.push(Some(entry_point), workgroups, parameters, accesses);
    }

    pub(crate) fn copy(&mut self, from: DeviceAddress, to: DeviceAddress, bytes: u64) {
        let accesses = [
            Access {
                start: from,
                bytes,
                written: false,
            },
            Access {
                start: to,
                bytes,
                written: true,
            },
        ];
        self.push(None, bytes, [from, to].into_iter(), accesses.into_iter());
    }

    pub(crate) fn clear(&mut self) {
        self.steps.clear();
        self.parameters.clear();
        self.accesses.clear();
    }

    fn push(
        &mut self,
        entry_point: Option<usize>,
        count: u64,
        parameters: impl Iterator<Item = u64>,
        accesses: impl Iterator<Item = Access>,
    ) {
        let (first_parameter, first_access) = (self.parameters.len(), self.accesses.len());
        self.parameters.extend(parameters);
        self.accesses
            .extend(accesses.filter(|access| access.bytes > 0));
        let (parameters, accesses) = (
            first_parameter..self.parameters.len(),
            first_access..self.accesses.len(),
        );
        self.steps.push(Step {
            entry_point,
            count,
            parameters,
            accesses,
        });
    }
}
