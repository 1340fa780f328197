//! Functions that update tables of integers: their text in StableHLO, and their values by plain
//! loops.

use std::collections::HashMap;

pub const ROWS: usize = 12;
pub const COLUMNS: usize = 100;
/// The first values of a function are its tables, and then one row.
pub const TABLES: usize = 3;
pub const ROW: Value = Value(TABLES);
/// After those it takes so many numbers, which are positions, conditions and counts of trips.
pub const NUMBERS: usize = 3;

/// A table or a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub usize);

/// A `usize` is the position of one of the function's numbers.
#[derive(Clone, Debug)]
pub enum Op {
    Row(Value, usize),
    SumOfRows(Value),
    Add(Value, Value),
    Reverse(Value),
    Update(Value, Value, usize),
    /// The same, between two reshapes.
    FlatUpdate(Value, Value, usize),
    /// The same, in a private function.
    CalledUpdate(Value, Value, usize),
    /// Adds the row.
    Scatter(Value, Value, usize),
    /// Takes the first block if the number is odd.
    Branch(usize, [Block; 2]),
    Loop(usize, Vec<Value>, Block),
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    arguments: Vec<Value>,
    ops: Vec<(Vec<Value>, Op)>,
    results: Vec<Value>,
}

#[derive(Clone, Debug)]
pub struct Step {
    is_table: Vec<bool>,
    body: Block,
    /// Whether the number of rows is dynamic.
    pub is_dynamic: bool,
    /// The result that each table is donated to.
    pub donations: [Option<usize>; TABLES],
}

impl Step {
    pub fn new(is_dynamic: bool, build: impl FnOnce(&mut Self) -> Vec<Value>) -> Self {
        let mut step = Self {
            is_table: (0..=TABLES).map(|value| value < TABLES).collect(),
            body: Block::default(),
            is_dynamic,
            donations: [None; TABLES],
        };
        step.body.results = build(&mut step);
        step
    }

    pub fn is_table(&self, value: Value) -> bool {
        self.is_table[value.0]
    }

    pub fn results(&self) -> &[Value] {
        &self.body.results
    }

    pub fn op(&mut self, op: Op) -> Value {
        let is_table = match op {
            Op::Row(..) | Op::SumOfRows(_) => false,
            Op::Add(left, _) => self.is_table(left),
            _ => true,
        };
        let result = self.value(is_table);
        self.body.ops.push((vec![result], op));
        result
    }

    /// `arm` is called with `true` and then with `false`.
    pub fn branch(
        &mut self,
        number: usize,
        mut arm: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        let arms = [true, false].map(|is_odd| self.block(Vec::new(), |step| arm(step, is_odd)));
        let results = self.like(&arms[0].results);
        self.body
            .ops
            .push((results.clone(), Op::Branch(number, arms)));
        results
    }

    pub fn repeat(
        &mut self,
        number: usize,
        initial: &[Value],
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let state = self.like(initial);
        let body = self.block(state.clone(), |step| body(step, &state));
        let results = self.like(initial);
        self.body
            .ops
            .push((results.clone(), Op::Loop(number, initial.to_vec(), body)));
        results
    }

    fn block(
        &mut self,
        arguments: Vec<Value>,
        build: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Block {
        let outer = std::mem::take(&mut self.body);
        self.body.arguments = arguments;
        self.body.results = build(self);
        std::mem::replace(&mut self.body, outer)
    }

    fn value(&mut self, is_table: bool) -> Value {
        self.is_table.push(is_table);
        Value(self.is_table.len() - 1)
    }

    fn like(&mut self, values: &[Value]) -> Vec<Value> {
        values
            .iter()
            .map(|&it| self.value(self.is_table(it)))
            .collect()
    }

    /// Its results, for the elements of its tables and its row.
    pub fn evaluate(&self, tensors: &[Vec<i32>], numbers: [i32; NUMBERS]) -> Vec<Vec<i32>> {
        let mut values = (0..).map(Value).zip(tensors.iter().cloned()).collect();
        evaluate(&self.body, &mut values, numbers)
    }

    pub fn text(&self, name: &str) -> String {
        let table = self.ty(Value(0));
        let argument = |(position, result): (usize, &Option<usize>)| match result {
            Some(result) => {
                format!("%v{position}: {table} {{tf.aliasing_output = {result} : i32}}")
            }
            None => format!("%v{position}: {table}"),
        };
        let mut arguments: Vec<_> = self.donations.iter().enumerate().map(argument).collect();
        let row = self.ty(ROW);
        arguments.push(format!("%v{}: {row}", ROW.0));
        arguments.extend((0..NUMBERS).map(|number| format!("%n{number}: tensor<i32>")));
        let (arguments, types) = (arguments.join(", "), self.types(self.results()));
        format!(
            "func.func @{name}({arguments}) -> ({types}) {{
              %zero = stablehlo.constant dense<0> : tensor<i32>
              %one = stablehlo.constant dense<1> : tensor<i32>
              %columns = stablehlo.constant dense<{COLUMNS}> : tensor<i32>
              {}
              return {} : {types}
            }}
            func.func private @{name}_update(%t: {table}, %r: {row}, %n: tensor<i32>) -> {table} {{
              %zero = stablehlo.constant dense<0> : tensor<i32>
              %u = stablehlo.dynamic_update_slice %t, %r, %n, %zero : ({table}, {row}, tensor<i32>, tensor<i32>) -> {table}
              return %u : {table}
            }}\n",
            self.ops_text(name, &self.body),
            names(self.results()),
        )
    }

    fn ops_text(&self, function: &str, block: &Block) -> String {
        let lines = block
            .ops
            .iter()
            .map(|(results, op)| self.op_text(function, results, op));
        lines.collect::<Vec<_>>().join("\n")
    }

    fn op_text(&self, function: &str, results: &[Value], op: &Op) -> String {
        let (table, row, int) = (self.ty(Value(0)), self.ty(ROW), "tensor<i32>");
        let (v, types) = (format!("%v{}", results[0].0), self.types(results));
        match *op {
            Op::Row(Value(t), n) => format!(
                "{v} = stablehlo.dynamic_slice %v{t}, %n{n}, %zero, sizes = [1, {COLUMNS}] : ({table}, {int}, {int}) -> {row}"
            ),
            Op::SumOfRows(Value(t)) => format!(
                "{v}_sum = stablehlo.reduce(%v{t} init: %zero) applies stablehlo.add across dimensions = [0] : ({table}, {int}) -> tensor<{COLUMNS}xi32>
                 {v} = stablehlo.reshape {v}_sum : (tensor<{COLUMNS}xi32>) -> {row}"
            ),
            Op::Add(Value(a), Value(b)) => format!("{v} = stablehlo.add %v{a}, %v{b} : {types}"),
            Op::Reverse(Value(t)) => format!("{v} = stablehlo.reverse %v{t}, dims = [0] : {table}"),
            Op::FlatUpdate(Value(t), Value(r), n) if !self.is_dynamic => {
                let (flat, line) = (format!("tensor<{}xi32>", ROWS * COLUMNS), format!("tensor<{COLUMNS}xi32>"));
                format!(
                    "{v}_t = stablehlo.reshape %v{t} : ({table}) -> {flat}
                     {v}_r = stablehlo.reshape %v{r} : ({row}) -> {line}
                     {v}_n = stablehlo.multiply %n{n}, %columns : {int}
                     {v}_u = stablehlo.dynamic_update_slice {v}_t, {v}_r, {v}_n : ({flat}, {line}, {int}) -> {flat}
                     {v} = stablehlo.reshape {v}_u : ({flat}) -> {table}"
                )
            }
            Op::Update(Value(t), Value(r), n) | Op::FlatUpdate(Value(t), Value(r), n) => format!(
                "{v} = stablehlo.dynamic_update_slice %v{t}, %v{r}, %n{n}, %zero : ({table}, {row}, {int}, {int}) -> {table}"
            ),
            Op::CalledUpdate(Value(t), Value(r), n) => format!(
                "{v} = func.call @{function}_update(%v{t}, %v{r}, %n{n}) : ({table}, {row}, {int}) -> {table}"
            ),
            Op::Scatter(Value(t), Value(r), n) => format!(
                r#"{v}_n = stablehlo.reshape %n{n} : ({int}) -> tensor<1x1xi32>
                {v} = "stablehlo.scatter"(%v{t}, {v}_n, %v{r}) <{{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}> ({{
                ^bb0({v}_a: {int}, {v}_b: {int}):
                  {v}_c = stablehlo.add {v}_a, {v}_b : {int}
                  stablehlo.return {v}_c : {int}
                }}) : ({table}, tensor<1x1xi32>, {row}) -> {table}"#
            ),
            Op::Branch(n, ref arms) => {
                let [odd, even] = arms.each_ref().map(|arm| {
                    let ops = self.ops_text(function, arm);
                    format!("{ops}\nstablehlo.return {} : {types}", names(&arm.results))
                });
                format!(
                    r#"{v}_bit = stablehlo.and %n{n}, %one : {int}
                    {v}_odd = stablehlo.compare EQ, {v}_bit, %one : ({int}, {int}) -> tensor<i1>
                    {} = "stablehlo.if"({v}_odd) ({{ {odd} }}, {{ {even} }}) : (tensor<i1>) -> ({types})"#,
                    names(results)
                )
            }
            Op::Loop(n, ref initial, ref body) => {
                let state = body.arguments.iter().zip(initial);
                let state: String = state.map(|(to, from)| format!(", %v{} = %v{}", to.0, from.0)).collect();
                format!(
                    "{v}_trips, {} = stablehlo.while({v}_i = %zero{state}) : {int}, {types}
                    cond {{
                      {v}_more = stablehlo.compare LT, {v}_i, %n{n} : ({int}, {int}) -> tensor<i1>
                      stablehlo.return {v}_more : tensor<i1>
                    }} do {{
                      {}
                      {v}_next = stablehlo.add {v}_i, %one : {int}
                      stablehlo.return {v}_next, {} : {int}, {types}
                    }}",
                    names(results),
                    self.ops_text(function, body),
                    names(&body.results)
                )
            }
        }
    }

    fn ty(&self, value: Value) -> String {
        match (self.is_table(value), self.is_dynamic) {
            (true, true) => format!("tensor<?x{COLUMNS}xi32>"),
            (true, false) => format!("tensor<{ROWS}x{COLUMNS}xi32>"),
            (false, _) => format!("tensor<1x{COLUMNS}xi32>"),
        }
    }

    fn types(&self, values: &[Value]) -> String {
        let types: Vec<_> = values.iter().map(|&value| self.ty(value)).collect();
        types.join(", ")
    }
}

fn names(values: &[Value]) -> String {
    let names: Vec<_> = values
        .iter()
        .map(|value| format!("%v{}", value.0))
        .collect();
    names.join(", ")
}

fn evaluate(
    block: &Block,
    values: &mut HashMap<Value, Vec<i32>>,
    numbers: [i32; NUMBERS],
) -> Vec<Vec<i32>> {
    let row_at = |number: usize| {
        let start = numbers[number] as usize * COLUMNS;
        start..start + COLUMNS
    };
    let add = |a: &[i32], b: &[i32]| -> Vec<i32> {
        a.iter().zip(b).map(|(a, b)| a.wrapping_add(*b)).collect()
    };
    let with_row = |table: &[i32], row: &[i32], number| {
        let mut table = table.to_vec();
        table[row_at(number)].copy_from_slice(row);
        vec![table]
    };
    for (results, op) in &block.ops {
        let computed = match op {
            Op::Row(table, number) => vec![values[table][row_at(*number)].to_vec()],
            Op::SumOfRows(table) => {
                let rows = values[table].chunks(COLUMNS);
                vec![rows.fold(vec![0; COLUMNS], |sum, row| add(&sum, row))]
            }
            Op::Add(left, right) => vec![add(&values[left], &values[right])],
            Op::Reverse(table) => vec![
                values[table]
                    .chunks(COLUMNS)
                    .rev()
                    .flatten()
                    .copied()
                    .collect(),
            ],
            Op::Update(table, row, number)
            | Op::FlatUpdate(table, row, number)
            | Op::CalledUpdate(table, row, number) => {
                with_row(&values[table], &values[row], *number)
            }
            Op::Scatter(table, row, number) => {
                let sum = add(&values[table][row_at(*number)], &values[row]);
                with_row(&values[table], &sum, *number)
            }
            Op::Branch(number, arms) => evaluate(
                &arms[usize::from(numbers[*number] % 2 == 0)],
                values,
                numbers,
            ),
            Op::Loop(number, initial, body) => {
                let mut state: Vec<_> = initial.iter().map(|value| values[value].clone()).collect();
                for _ in 0..numbers[*number] {
                    values.extend(body.arguments.iter().copied().zip(state));
                    state = evaluate(body, values, numbers);
                }
                state
            }
        };
        values.extend(results.iter().copied().zip(computed));
    }
    block
        .results
        .iter()
        .map(|value| values[value].clone())
        .collect()
}
