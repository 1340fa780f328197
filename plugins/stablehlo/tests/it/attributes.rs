//! The text forms of attributes, and the arithmetic of windows.

use tenon_input_stablehlo::dialect::{ConvDims, GatherDims, Window};

#[test]
fn letters_give_each_dimension_its_role() {
    let text = "conv<[f, 1, b, 0]x[o, i, 0, 1]->[b, 0, 1, f]>";
    let dims: ConvDims = text.parse().unwrap();
    assert_eq!(
        (
            dims.input_batch,
            dims.input_feature,
            &dims.input_spatial[..]
        ),
        (2, 0, &[3, 1][..])
    );
    assert_eq!(
        (dims.kernel_input_feature, dims.kernel_output_feature),
        (1, 0)
    );
    assert_eq!(dims.to_string(), text);
}

#[test]
fn dimensions_that_letters_cannot_show_print_as_fields() {
    let dims = ConvDims {
        input_batch: 7,
        ..ConvDims::default()
    };
    assert!(
        dims.to_string()
            .starts_with("conv<raw input_batch_dimension = 7,")
    );
    assert_eq!(dims.to_string().parse(), Ok(dims));
}

#[test]
fn fields_come_in_any_order_and_default_to_nothing() {
    let dims: GatherDims = "gather<start_index_map = [1, 0], offset_dims = [2],>"
        .parse()
        .unwrap();
    assert_eq!(
        dims,
        GatherDims {
            offset_dims: vec![2],
            start_index_map: vec![1, 0],
            ..GatherDims::default()
        }
    );
    assert_eq!(
        dims.to_string(),
        "gather<offset_dims = [2], start_index_map = [1, 0]>"
    );
}

#[test]
fn a_window_takes_the_positions_at_which_it_fits() {
    for case in 0..6 * 3 * 3 * 5 * 2 * 2 {
        let mut rest = case;
        let [input, size, stride, low, base, dilation] = [6, 3, 3, 5, 2, 2].map(|count| {
            let digit = rest % count;
            rest /= count;
            digit
        });
        let window = Window {
            sizes: vec![Some(size + 1)],
            strides: vec![stride + 1],
            padding: vec![(low - 2, 1)],
            base_dilations: vec![base + 1],
            window_dilations: vec![dilation + 1],
            reversal: vec![false],
        };
        let length = input + (input - 1).max(0) * base + (low - 2) + 1;
        let starts = (0..length)
            .step_by(stride as usize + 1)
            .filter(|start| start + size * (dilation + 1) < length);
        assert_eq!(
            window.positions(0, Some(input)),
            Some(starts.count() as i64),
            "{window:?} over {input}"
        );
    }
}
