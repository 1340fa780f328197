//! Small random changes to a decoded model.

use super::samples;
use fastrand::Rng;
use tenon_input_onnx::proto::{
    Attribute, Graph, Model, Node, Size, SparseTensor, Tensor, ValueInfo,
};
use tenon_input_onnx::supported_ops;

const EDGES: [i64; 12] = [
    64,
    65,
    256,
    4096,
    1 << 24,
    i32::MAX as i64,
    1 << 31,
    1 << 47,
    1 << 62,
    i64::MAX,
    i64::MIN,
    i64::MIN + 1,
];
const REALS: [f32; 10] = [
    0.0,
    0.5,
    1.0,
    2.0,
    3.0,
    -1.0,
    1e-30,
    1e30,
    f32::INFINITY,
    f32::NAN,
];
/// The values of attributes that choose between behaviours.
const WORDS: &str = "SAME_UPPER SAME_LOWER VALID linear cubic nearest reflect reflection edge \
    wrap border align_corners tf_crop_and_resize not_larger add mean max sum none bidirectional \
    reverse CRD LEFT Relu Clip circular delta gguf:q5_1 TFIDF ij,jk->ik ...ii->...i ab,b... ";

pub fn change(model: &mut Model, donor: Model, random: &mut Rng) {
    match random.u8(..30) {
        0 => _ = pick(&mut model.opsets, random).map(|opset| opset.version = random.i64(6..=30)),
        1..=3 if !model.functions.is_empty() => {
            let at = random.usize(..model.functions.len());
            let function = &mut model.functions[at];
            let names = [&function.inputs[..], &function.outputs].concat();
            if let Some(node) = pick(&mut function.nodes, random) {
                change_node(node, &names, random);
                if random.u8(..8) == 0 {
                    (node.op_type, node.domain) = (function.name.clone(), function.domain.clone());
                }
            }
        }
        _ => change_graph(
            model.graph.get_or_insert_default(),
            donor.graph.unwrap_or_default(),
            random,
        ),
    }
}

fn change_graph(graph: &mut Graph, mut donor: Graph, random: &mut Rng) {
    let attributes = graph.nodes.iter_mut().flat_map(|node| &mut node.attributes);
    let inner: Vec<_> = attributes
        .filter_map(|it| it.graph.as_deref_mut())
        .collect();
    if let Some(inner) = random.choice(inner).filter(|_| random.bool()) {
        return change_graph(inner, donor, random);
    }
    let mut names: Vec<_> = graph
        .inputs
        .iter()
        .map(|input| input.name.clone())
        .collect();
    names.extend(graph.initializers.iter().map(|tensor| tensor.name.clone()));
    names.extend(graph.nodes.iter().flat_map(|node| node.outputs.clone()));
    names.push(String::new());
    let (known, fresh) = (
        names[random.usize(..names.len())].clone(),
        format!("new{}", random.u16(..)),
    );
    match random.u8(..24) {
        0..=5 => _ = pick(&mut graph.inputs, random).map(|input| change_type(input, random)),
        // An input with the name of an initializer is that constant.
        6..=8 => graph.initializers.push(constant(known, random)),
        9 => graph.sparse_initializers.push(SparseTensor {
            values: Some(constant(known, random)),
            indices: Some(constant(fresh, random)),
            dims: numbers(random),
        }),
        10 => {
            _ = pick(&mut graph.initializers, random).map(|tensor| match random.u8(..3) {
                0 => tensor.data_type = data_type(random),
                1 => tensor.dims.reverse(),
                _ => tensor.dims.push(number(random)),
            })
        }
        // One more operand, of its own.
        11..=13 => {
            match random.bool() {
                true => graph.initializers.push(constant(fresh.clone(), random)),
                false => {
                    graph
                        .inputs
                        .push(samples::input(&fresh, data_type(random), random.usize(..5)))
                }
            }
            pick(&mut graph.nodes, random)
                .into_iter()
                .for_each(|node| put(&mut node.inputs, fresh.clone(), random));
        }
        // One more result, of a node that is there or of one that follows.
        14 => {
            graph.outputs.push(samples::output(&fresh));
            pick(&mut graph.nodes, random)
                .into_iter()
                .for_each(|node| node.outputs.push(fresh.clone()));
        }
        15 | 16 => {
            let mut node = donor.nodes.pop().unwrap_or_default();
            for input in &mut node.inputs {
                if !donor
                    .initializers
                    .iter()
                    .any(|tensor| tensor.name == *input)
                {
                    input.clone_from(&names[random.usize(..names.len().max(2) - 1)]);
                }
            }
            graph.outputs.push(samples::output(&fresh));
            graph.initializers.extend(
                donor
                    .initializers
                    .into_iter()
                    .filter(|it| !names.contains(&it.name)),
            );
            graph.nodes.push(Node {
                outputs: vec![fresh],
                ..node
            });
        }
        _ => _ = pick(&mut graph.nodes, random).map(|node| change_node(node, &names, random)),
    }
}

fn change_node(node: &mut Node, names: &[String], random: &mut Rng) {
    let (domain, ops) = supported_ops()[usize::from(!node.domain.is_empty())];
    let own = ops.iter().find(|op| op.name == node.op_type);
    let attribute_name = random.choice(
        own.iter()
            .flat_map(|op| op.attributes())
            .collect::<Vec<_>>(),
    );
    match (random.u8(..12), attribute_name) {
        (0, _) => drop(node.inputs.pop()),
        (1, _) => drop(node.attributes.pop()),
        (2, _) => {
            let op = &ops[random.usize(..ops.len())];
            node.attributes
                .retain(|it| op.attributes().any(|name| name == it.name));
            node.inputs.truncate(op.inputs);
            (node.domain, node.op_type) = (domain.into(), op.name.into());
        }
        (5.., Some(name)) => {
            let at = node.attributes.iter().position(|it| it.name == name);
            let old = at.map(|at| node.attributes.remove(at));
            node.attributes.push(attribute(name, old, random));
        }
        _ => put(
            &mut node.inputs,
            random.choice(names).cloned().unwrap_or_default(),
            random,
        ),
    }
}

/// It has a value of every kind, and is of the kind that it was, if it was there.
fn attribute(name: &str, old: Option<Attribute>, random: &mut Rng) -> Attribute {
    let words: Vec<_> = WORDS.split(' ').collect();
    let word = words[random.usize(..words.len())].as_bytes();
    let kinds = [
        Attribute::INT,
        Attribute::INTS,
        Attribute::TEXT,
        Attribute::REAL,
        Attribute::REALS,
        Attribute::TEXTS,
    ];
    // The earlier kinds are the more common.
    let kind = kinds[random.usize(..kinds.len()).min(random.usize(..kinds.len()))];
    let old = old.unwrap_or(Attribute {
        kind,
        ..Attribute::default()
    });
    let mut ints = if old.ints.is_empty() {
        numbers(random)
    } else {
        old.ints
    };
    put(&mut ints, number(random), random);
    Attribute {
        name: name.into(),
        int: number(random),
        real: real(random),
        text: word.into(),
        ints,
        reals: (0..random.usize(..5)).map(|_| real(random)).collect(),
        texts: vec![word.into(); random.usize(..7)],
        tensor: Some(constant(String::new(), random).into()),
        ..old
    }
}

fn change_type(input: &mut ValueInfo, random: &mut Rng) {
    let tensor = input
        .ty
        .get_or_insert_default()
        .tensor
        .get_or_insert_default();
    let sizes = &mut tensor.shape.get_or_insert_default().sizes;
    let size = Size {
        value: random.bool().then(|| number(random)),
        name: ["", "n", "m"][random.usize(..3)].into(),
    };
    match random.u8(..8) {
        0 | 1 => tensor.data_type = data_type(random),
        2 => drop(sizes.pop()),
        3 => sizes.iter_mut().for_each(|size| size.value = None),
        _ => put(sizes, size, random),
    }
}

/// A scalar or a list, with elements for any type that it may get.
fn constant(name: String, random: &mut Rng) -> Tensor {
    let is_scalar = random.u8(..3) == 0;
    let ints = if is_scalar {
        vec![number(random)]
    } else {
        numbers(random)
    };
    Tensor {
        name,
        dims: if is_scalar {
            Vec::new()
        } else {
            vec![ints.len() as i64]
        },
        data_type: data_type(random),
        float_data: ints.iter().map(|_| real(random)).collect(),
        double_data: ints.iter().map(|_| real(random).into()).collect(),
        int32_data: ints.iter().map(|&int| int as i32).collect(),
        uint64_data: ints.iter().map(|&int| int as u64).collect(),
        int64_data: ints,
        ..Tensor::default()
    }
}

/// Mostly `float` or `int64`.
fn data_type(random: &mut Rng) -> i32 {
    [1, 7, 7, random.i32(0..30)][random.usize(..4)]
}

fn number(random: &mut Rng) -> i64 {
    match random.u8(..8) {
        0 | 1 => EDGES[random.usize(..EDGES.len())],
        2 => random.i64(-4..0),
        _ => random.i64(0..5),
    }
}

fn numbers(random: &mut Rng) -> Vec<i64> {
    let length = [0, 1, 1, 1, 2, 2, 3, 4, 4, 8][random.usize(..10)];
    (0..length).map(|_| number(random)).collect()
}

fn real(random: &mut Rng) -> f32 {
    REALS[random.usize(..REALS.len())]
}

fn pick<'a, T>(items: &'a mut [T], random: &mut Rng) -> Option<&'a mut T> {
    random.choice(items)
}

/// Replaces an item, or adds one.
fn put<T>(items: &mut Vec<T>, item: T, random: &mut Rng) {
    let at = random.usize(..=items.len());
    items.splice(at..items.len().min(at + 1), [item]);
}
