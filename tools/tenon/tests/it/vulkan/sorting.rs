//! Sorts whose comparators are not orders, or not on NaNs.

use crate::harness::Folder;

/// Where the sorted keys came from. The comparator computes `%before` of `%x` and `%y`, whose
/// places are `%i` and `%j`.
fn places(comparator: &str, size: &str, keys: &[f32]) -> Vec<usize> {
    let (folder, len, types) = (
        Folder::new(),
        keys.len(),
        format!("tensor<{size}xf32>, tensor<{size}xi32>"),
    );
    folder.compile_for_vulkan(&format!(
        r#"!f = tensor<f32>
        !i = tensor<i32>
        !b = tensor<i1>
        func.func @main(%keys: tensor<{size}xf32>, %places: tensor<{size}xi32>) -> tensor<{size}xi32> {{
          %sorted:2 = "stablehlo.sort"(%keys, %places) <{{dimension = 0 : i64, is_stable = true}}> ({{
          ^bb0(%x: !f, %y: !f, %i: !i, %j: !i):
            {comparator}
            stablehlo.return %before : !b
          }}) : ({types}) -> ({types})
          return %sorted#1 : tensor<{size}xi32>
        }}"#
    ));
    folder.write(
        "keys.bin",
        keys.iter()
            .flat_map(|key| key.to_le_bytes())
            .collect::<Vec<_>>(),
    );
    folder.write(
        "places.bin",
        (0..len as u32)
            .flat_map(u32::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    let inputs = format!("--input={len}xf32=@keys.bin --input={len}xi32=@places.bin");
    folder
        .on_lavapipe(&format!("run model.tnm {inputs} --output=@sorted.bin"))
        .succeeds();
    folder
        .read("sorted.bin")
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| u32::from_le_bytes(bytes) as usize)
        .collect()
}

fn keys(len: usize, with_nans: bool) -> Vec<f32> {
    (0..len)
        .map(|at| {
            if with_nans && at % 7 == 3 {
                f32::NAN
            } else {
                (at * at % 1009) as f32
            }
        })
        .collect()
}

fn ascending(keys: &[f32]) -> Vec<usize> {
    let mut places: Vec<_> = (0..keys.len()).collect();
    places.sort_by_key(|&at| (keys[at].is_nan(), keys[at] as i32));
    places
}

#[test]
fn any_comparator_gives_a_permutation() {
    let comparator = "%less = stablehlo.compare LT, %x, %y : (!f, !f) -> !b
        %same = stablehlo.compare EQ, %x, %y : (!f, !f) -> !b
        %earlier = stablehlo.compare LT, %i, %j : (!i, !i) -> !b
        %tie = stablehlo.and %same, %earlier : !b
        %before = stablehlo.or %less, %tie : !b";
    for (size, len) in [("5003", 5003), ("?", 1301)] {
        assert!(places(comparator, size, &keys(len, false)) == ascending(&keys(len, false)));
        let mut taken = places(comparator, size, &keys(len, true));
        taken.sort_unstable();
        assert!(taken.into_iter().eq(0..len));
    }
}

#[test]
fn nans_are_last_whichever_way_a_comparison_is_written() {
    let keys = keys(1500, true);
    assert!(
        places(
            "%before = stablehlo.compare GT, %y, %x : (!f, !f) -> !b",
            "1500",
            &keys
        ) == ascending(&keys)
    );
}
