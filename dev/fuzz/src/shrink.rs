//! Making a failing program small. Every step keeps it valid, and the reference judges each smaller
//! program afresh.

use crate::program::{Program, Statement, nested};
use crate::reference::{self, Latitude};

pub fn shrink(mut program: Program, fails: impl Fn(&Program) -> bool) -> Program {
    loop {
        let before = size(&program);
        let fewer = fewer_results(&program).into_iter().find(&fails);
        program = fewer.unwrap_or(program);
        // The last statements come first, since cutting one drops all that only it needs.
        let ids: Vec<_> = nested(&program.statements)
            .iter()
            .rev()
            .map(|statement| statement.results[0].id)
            .collect();
        for id in ids {
            program = cut(&program, id).filter(&fails).unwrap_or(program);
        }
        if size(&program) == before {
            return program;
        }
    }
}

fn size(program: &Program) -> (usize, usize) {
    (nested(&program.statements).len(), program.results.len())
}

/// The smaller programs that return one value alone, or all results but one. The smallest comes
/// first.
fn fewer_results(program: &Program) -> Vec<Program> {
    let computed = program
        .statements
        .iter()
        .filter(|statement| statement.uses().next().is_some());
    let alone = computed
        .flat_map(|statement| &statement.results)
        .map(|value| vec![value.clone()]);
    let but_one = (0..program.results.len())
        .map(|at| [&program.results[..at], &program.results[at + 1..]].concat());
    let choices = alone.chain(but_one).filter(|results| !results.is_empty());
    let mut programs: Vec<_> = choices
        .map(|results| {
            Program {
                results,
                ..program.clone()
            }
            .pruned()
        })
        .collect();
    programs.retain(|smaller| size(smaller) < size(program) && !smaller.statements.is_empty());
    programs.sort_by_key(size);
    programs
}

/// The program with arguments in place of the statement that defines `id`. They get the values that
/// it computed, so that a fault which needs those values stays.
fn cut(program: &Program, id: usize) -> Option<Program> {
    let mut smaller = program.clone();
    let results = remove(&mut smaller.statements, id)?.results;
    let values = reference::evaluate(program, &results, Latitude::default())?;
    smaller.arguments.extend(
        results
            .into_iter()
            .zip(values.iter().map(|array| array.sample())),
    );
    Some(smaller.pruned()).filter(|smaller| !smaller.statements.is_empty())
}

/// Takes out the statement that defines `id`, from whichever region holds it.
fn remove(statements: &mut Vec<Statement>, id: usize) -> Option<Statement> {
    if let Some(at) = statements
        .iter()
        .position(|statement| statement.results[0].id == id)
    {
        return Some(statements.remove(at));
    }
    let mut regions = statements
        .iter_mut()
        .flat_map(|statement| &mut statement.regions);
    regions.find_map(|region| remove(&mut region.statements, id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate;

    /// The programs that have an op, each shrunk as if that op were at fault.
    fn shrunk(op: &str) -> Vec<Program> {
        let fails = |program: &Program| {
            program
                .statements
                .iter()
                .any(|statement| statement.text.contains(op))
        };
        let programs: Vec<_> = (0..150)
            .map(|seed| generate::program(seed, 5))
            .filter(fails)
            .collect();
        assert!(
            programs
                .iter()
                .any(|program| nested(&program.statements).len() > 10)
        );
        programs
            .into_iter()
            .map(|program| shrink(program, fails))
            .collect()
    }

    #[test]
    fn only_the_failing_op_remains() {
        for small in ["stablehlo.pad", "tosa.cast"].into_iter().flat_map(shrunk) {
            assert_eq!(size(&small), (1, 1), "{small}");
        }
    }

    #[test]
    fn a_region_is_emptied_too() {
        for small in shrunk("scf.if") {
            assert_eq!(size(&small), (1, 1), "{small}");
        }
    }
}
