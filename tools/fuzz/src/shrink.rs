//! Making a failing program small. Every step keeps it valid, and keeps its error bounds true.

use crate::program::Program;

pub fn shrink(mut program: Program, fails: impl Fn(&Program) -> bool) -> Program {
    loop {
        let before = size(&program);
        let fewer = fewer_results(&program).into_iter().find(&fails);
        program = fewer.unwrap_or(program);
        // The last statements come first, since cutting one drops all that only it needs.
        let ids: Vec<_> = program.statements.iter().rev().map(|statement| statement.results[0].id).collect();
        for id in ids {
            program = cut(&program, id).filter(&fails).unwrap_or(program);
        }
        if size(&program) == before {
            return program;
        }
    }
}

fn size(program: &Program) -> (usize, usize) {
    (program.statements.len(), program.results.len())
}

/// The smaller programs that return one value alone, or all results but one. The smallest comes first.
fn fewer_results(program: &Program) -> Vec<Program> {
    let alone = program.statements.iter().flat_map(|statement| &statement.results).map(|value| vec![value.clone()]);
    let but_one = (0..program.results.len()).map(|at| [&program.results[..at], &program.results[at + 1..]].concat());
    let choices = alone.chain(but_one).filter(|results| !results.is_empty());
    let mut programs: Vec<_> = choices.map(|results| Program { results, ..program.clone() }.pruned()).collect();
    programs.retain(|smaller| size(smaller) < size(program) && smaller.statements.iter().any(is_computed));
    programs.sort_by_key(size);
    programs
}

fn is_computed(statement: &crate::program::Statement) -> bool {
    !statement.text.contains("stablehlo.constant") || statement.text.lines().count() > 1
}

/// The program with arguments in place of the statement that defines `id`.
fn cut(program: &Program, id: usize) -> Option<Program> {
    let at = program.statements.iter().position(|statement| statement.results[0].id == id)?;
    let mut smaller = program.clone();
    smaller.arguments.extend(smaller.statements.remove(at).results);
    Some(smaller.pruned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_failing_op_remains() {
        let fails = |program: &Program| program.statements.iter().any(|line| line.text.contains("stablehlo.pad"));
        let programs: Vec<_> = (0..100).map(|seed| crate::generate::program(seed, 9)).filter(fails).collect();
        assert!(programs.iter().any(|program| program.statements.len() > 10));
        for program in programs {
            let small = shrink(program, fails);
            assert_eq!(size(&small), (1, 1), "{small}");
        }
    }
}
