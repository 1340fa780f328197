//! Models of one node for every op, and the parts that models are made of.

use tenon_input_onnx::proto::*;
use tenon_input_onnx::supported_ops;

const FLOAT: i32 = 1;
const INT64: i32 = 7;
const BOOL: i32 = 9;
const GRAPH: i32 = 5;

/// Many lack an attribute or have an input of the wrong rank, until a mutation mends that.
pub fn all() -> Vec<Model> {
    let mut models = vec![control_flow()];
    for (domain, ops) in supported_ops() {
        for (op, rank) in ops
            .iter()
            .flat_map(|op| (2..=4).map(move |rank| (op, rank)))
        {
            let names = &["a", "b", "c"][..op.inputs.min(3)];
            let mut nodes = vec![node(op.name, names, "y")];
            nodes[0].domain = domain.to_string();
            let inputs = names.iter().map(|name| input(name, FLOAT, rank)).collect();
            models.push(model(graph(inputs, nodes, &["y"])));
        }
    }
    models
}

/// A loop around a branch around a call.
fn control_flow() -> Model {
    let with_graphs = |mut node: Node, graphs: Vec<(&str, Graph)>| {
        node.attributes
            .extend(graphs.into_iter().map(|(name, graph)| Attribute {
                name: name.into(),
                kind: GRAPH,
                graph: Some(graph.into()),
                ..Attribute::default()
            }));
        node
    };
    let arm = |op| graph(Vec::new(), vec![node(op, &["state"], "t")], &["t"]);
    let arms = vec![("then_branch", arm("Own")), ("else_branch", arm("Neg"))];
    let body = graph(
        vec![
            input("i", INT64, 0),
            input("c", BOOL, 0),
            input("state", FLOAT, 2),
        ],
        vec![with_graphs(node("If", &["flag"], "next"), arms)],
        &["flag", "next", "state"],
    );
    let mut repeat = with_graphs(node("Loop", &["n", "", "a"], "y"), vec![("body", body)]);
    repeat.outputs.push("z".into());
    let inputs = vec![input("a", FLOAT, 2), input("flag", BOOL, 0)];
    let mut model = model(graph(
        inputs,
        vec![node("Size", &["a"], "n"), repeat],
        &["y", "z"],
    ));
    model.functions.push(Function {
        name: "Own".into(),
        inputs: vec!["x".into()],
        outputs: vec!["y".into()],
        nodes: vec![node("Add", &["x", "x"], "y")],
        opsets: opsets(),
        ..Function::default()
    });
    model
}

fn model(graph: Graph) -> Model {
    Model {
        graph: Some(graph),
        opsets: opsets(),
        functions: Vec::new(),
    }
}

fn opsets() -> Vec<Opset> {
    let opset = |(domain, version): (&str, i64)| Opset {
        domain: domain.into(),
        version,
    };
    [("", 21), ("com.microsoft", 1)].map(opset).into()
}

fn graph(inputs: Vec<ValueInfo>, nodes: Vec<Node>, outputs: &[&str]) -> Graph {
    let outputs = outputs.iter().map(|name| output(name)).collect();
    Graph {
        inputs,
        nodes,
        outputs,
        ..Graph::default()
    }
}

pub fn node(op: &str, inputs: &[&str], output: &str) -> Node {
    Node {
        op_type: op.into(),
        inputs: inputs.iter().map(|&name| name.into()).collect(),
        outputs: vec![output.into()],
        ..Node::default()
    }
}

/// Its first size is dynamic, and the others are 4.
pub fn input(name: &str, data_type: i32, rank: usize) -> ValueInfo {
    let size = |axis| Size {
        value: (axis > 0).then_some(4),
        name: String::new(),
    };
    let shape = Some(Shape {
        sizes: (0..rank).map(size).collect(),
    });
    let tensor = Some(TensorType { data_type, shape });
    ValueInfo {
        name: name.into(),
        ty: Some(Type {
            tensor,
            optional: None,
        }),
    }
}

pub fn output(name: &str) -> ValueInfo {
    ValueInfo {
        name: name.into(),
        ty: None,
    }
}
