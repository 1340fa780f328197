//! Scalar arithmetic, bit for bit against Rust's.

use super::FLAGS;
use crate::harness::Folder;

const COUNT: usize = 8192;

/// A function that computes each of `ops`, which give `%r` from `%x`, `%y` and `%z`, on every
/// element.
fn elementwise(ty: &str, ops: &[&str]) -> String {
    let tensor = format!("tensor<{COUNT}x{ty}>");
    let map = |(at, op): (usize, &&str)| {
        format!(
            "%r{at} = linalg.map ins(%xs, %ys, %zs : {tensor}, {tensor}, {tensor}) outs(%empty : {tensor})
              (%x: {ty}, %y: {ty}, %z: {ty}, %old: {ty}) {{ {op} : {ty}\n linalg.yield %r : {ty} }}\n"
        )
    };
    let (body, types) = (
        ops.iter().enumerate().map(map).collect::<String>(),
        vec![&*tensor; ops.len()].join(", "),
    );
    let results = (0..ops.len())
        .map(|at| format!("%r{at}"))
        .collect::<Vec<_>>()
        .join(", ");
    format!(
        "func.func @main(%xs: {tensor}, %ys: {tensor}, %zs: {tensor}) -> ({types}) {{
          %empty = tensor.empty() : {tensor}\n{body} return {results} : {types} }}"
    )
}

/// The bits of each result of `model.tnm`, for elements of `bytes`.
fn results(
    folder: &Folder,
    ty: &str,
    bytes: usize,
    operands: &[[u64; 3]],
    count: usize,
) -> Vec<Vec<u64>> {
    let mut run = String::from("run model.tnm");
    for at in 0..3 {
        let data: Vec<_> = operands
            .iter()
            .flat_map(|triple| triple[at].to_le_bytes().into_iter().take(bytes))
            .collect();
        folder.write(&format!("{at}.bin"), data);
        run += &format!(" --input={COUNT}x{ty}=@{at}.bin");
    }
    (0..count).for_each(|at| run += &format!(" --output=@result{at}.bin"));
    folder.on_lavapipe(&run).succeeds();
    let read = |element: &[u8]| {
        element
            .iter()
            .rev()
            .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    };
    (0..count)
        .map(|at| {
            folder
                .read(&format!("result{at}.bin"))
                .chunks(bytes)
                .map(read)
                .collect()
        })
        .collect()
}

/// Every pair of `special`, and then any bits, of which some are cleared or shared so that results
/// are exact or close.
fn operands(special: &[u64], bits: u32) -> Vec<[u64; 3]> {
    let mut random = fastrand::Rng::with_seed(bits.into());
    let mut any = |_| {
        let [x, y, z] = [(); 3].map(|()| random.u64(..) >> (64 - bits));
        let shift = random.u32(..bits);
        match random.u8(..5) {
            0 => [x, y, z],
            1 => [x >> shift, y, z],
            2 => [x, x ^ y >> shift, z],
            3 => [x, y >> shift, z],
            _ => [x >> shift << shift, y >> shift << shift, z],
        }
    };
    let pairs = special
        .iter()
        .flat_map(|&x| special.iter().map(move |&y| [x, y, x]));
    pairs.chain((0..).map(&mut any)).take(COUNT).collect()
}

/// Makes each estimate as bad as Vulkan allows, or worse, in a module of lowered kernels.
fn loosen(module: &str, factor: f64) -> String {
    let loosen = |line: &str| match line.trim().split_once(" = ") {
        Some((name, op)) if op.starts_with("arith.divf") || op.starts_with("math.sqrt") => {
            let (ty, unscaled) = (
                &op[op.find(" : ").unwrap()..][..6],
                format!("%unscaled{}", &name[1..]),
            );
            let scale = format!("{unscaled}_factor = arith.constant {factor:.20}{ty}");
            format!(
                "{unscaled} = {op}\n{scale}\n{name} = arith.mulf {unscaled}, {unscaled}_factor{ty}\n"
            )
        }
        _ => format!("{line}\n"),
    };
    module.lines().map(loosen).collect()
}

macro_rules! floats {
    ($($test:ident: $float:ident;)*) => {$(
        #[test]
        fn $test() {
            type Formula = fn($float, $float) -> $float;
            let ops: [(&str, Formula); 7] = [
                ("%r = arith.divf %x, %y", |x, y| x / y),
                ("%r = math.sqrt %x", |x, _| x.sqrt()),
                ("%r = arith.remf %x, %y", |x, y| x % y),
                ("%r = math.copysign %x, %y", $float::copysign),
                ("%r = arith.negf %x", |x, _| -x),
                ("%r = arith.maximumf %x, %y", |x, y| {
                    if x.is_nan() || y.is_nan() { x + y } else { std::cmp::max_by(x, y, $float::total_cmp) }
                }),
                ("%r = arith.minimumf %x, %y", |x, y| {
                    if x.is_nan() || y.is_nan() { x + y } else { std::cmp::min_by(x, y, $float::total_cmp) }
                }),
            ];
            let (tiny, ty, bytes) = ($float::MIN_POSITIVE, stringify!($float), size_of::<$float>());
            let special = [0.0, 1.0, 2.0, 3.0, 0.1, $float::next_down(1.0), tiny, tiny.next_down(), tiny / 8.0];
            let extreme = [$float::from_bits(1), $float::from_bits(3), $float::MAX, $float::INFINITY, $float::NAN];
            let special: Vec<u64> =
                special.into_iter().chain(extreme).flat_map(|x| [x.to_bits() as _, (-x).to_bits() as _]).collect();
            let operands = operands(&special, 8 * bytes as u32);

            let folder = Folder::new();
            folder.compile_for_vulkan(&elementwise(ty, &ops.map(|(op, _)| op)));
            let lowered = folder.tenon(&format!("compile model.mlir {FLAGS} --compile-to=executable-targets"));
            let lowered = lowered.succeeds().out;
            assert_ne!(loosen(&lowered, 1.0).lines().count(), lowered.lines().count());
            for factor in [1.0, 1.0 + 5e-7, 1.0 - 5e-7] {
                folder.write("loose.mlir", loosen(&lowered, factor));
                folder.tenon(&format!("compile loose.mlir {FLAGS} --compile-from=executable-targets -o model.tnm")).succeeds();
                for ((op, formula), results) in ops.iter().zip(results(&folder, ty, bytes, &operands, ops.len())) {
                    for (&[x, y, _], got) in operands.iter().zip(results) {
                        let [x, y, got] = [x, y, got].map(|bits| $float::from_bits(bits as _));
                        let wanted = formula(x, y);
                        let right = got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan();
                        assert!(right, "{op} of {x:e} and {y:e} is {got:e}, not {wanted:e}, with estimates {factor} off");
                    }
                }
            }
        }
    )*};
}

floats! {
    singles_are_rounded_rightly_from_loose_estimates: f32;
    doubles_are_rounded_rightly_from_loose_estimates: f64;
}

macro_rules! integers {
    ($($test:ident: $signed:ident, $unsigned:ident;)*) => {$(
        #[test]
        fn $test() {
            const BITS: u32 = $signed::BITS;
            type Formula = fn($signed, $signed) -> Option<$signed>;
            let ops: [(&str, Formula); 14] = [
                ("%r = arith.muli %x, %y", |x, y| Some(x.wrapping_mul(y))),
                ("%r = arith.divsi %x, %y", $signed::checked_div),
                ("%r = arith.remsi %x, %y", $signed::checked_rem),
                ("%r = arith.divui %x, %y", |x, y| Some((x as $unsigned).checked_div(y as _)? as _)),
                ("%r = arith.remui %x, %y", |x, y| Some((x as $unsigned).checked_rem(y as _)? as _)),
                ("%r = arith.shrsi %x, %y", |x, y| x.checked_shr(y.try_into().ok()?)),
                ("%r = arith.minsi %x, %y", |x, y| Some(x.min(y))),
                ("%r = arith.maxui %x, %y", |x, y| Some((x as $unsigned).max(y as _) as _)),
                ("%r = math.absi %x", |x, _| Some(x.wrapping_abs())),
                ("%r = math.ctlz %x", |x, _| Some(x.leading_zeros() as _)),
                ("%r = math.cttz %x", |x, _| Some(x.trailing_zeros() as _)),
                ("%r = math.ctpop %x", |x, _| Some(x.count_ones() as _)),
                ("%low, %r = arith.mulsi_extended %x, %y", |x, y| Some(((x as i128 * y as i128) >> BITS) as _)),
                ("%low, %r = arith.mului_extended %x, %y", |x, y| {
                    Some(((x as $unsigned as u128 * y as $unsigned as u128) >> BITS) as _)
                }),
            ];
            let (ty, folder) = (stringify!($signed), Folder::new());
            let operands = operands(&[0, 1, 2, 7, -1, -7, $signed::MIN, $signed::MAX].map(|x| x as u64), BITS);
            folder.compile_for_vulkan(&elementwise(ty, &ops.map(|(op, _)| op)));
            for ((op, formula), results) in ops.iter().zip(results(&folder, ty, BITS as usize / 8, &operands, ops.len())) {
                for (&[x, y, _], got) in operands.iter().zip(results) {
                    let [x, y, got] = [x, y, got].map(|bits| bits as $signed);
                    assert_eq!(got, formula(x, y).unwrap_or(got), "{op} of {x} and {y}");
                }
            }
        }
    )*};
}

integers! {
    bytes_wrap_at_their_own_width: i8, u8;
    longs_have_all_their_bits: i64, u64;
}

#[test]
fn a_truncation_keeps_all_bits_of_its_width() {
    let widths = [1, 8, 32, 33, 48, 63];
    let ops = widths.map(|bits| {
        format!("%low = arith.trunci %x : i64 to i{bits}\n%long = arith.extsi %low : i{bits} to i64\n%r = arith.ori %long, %long")
    });
    let (folder, operands) = (Folder::new(), operands(&[], 64));
    folder.compile_for_vulkan(&elementwise("i64", &ops.each_ref().map(String::as_str)));
    for (bits, results) in widths
        .iter()
        .zip(results(&folder, "i64", 8, &operands, ops.len()))
    {
        for (&[x, ..], got) in operands.iter().zip(results) {
            assert_eq!(
                got as i64,
                (x as i64) << (64 - bits) >> (64 - bits),
                "{bits} bits of {x}"
            );
        }
    }
}

#[test]
fn a_quotient_of_48_bits_has_its_sign() {
    let op = "%a = arith.trunci %x : i64 to i48\n%b = arith.trunci %y : i64 to i48
        %q = arith.divsi %a, %b : i48\n%long = arith.extsi %q : i48 to i64\n%r = arith.ori %long, %long";
    let (folder, operands) = (Folder::new(), operands(&[], 64));
    folder.compile_for_vulkan(&elementwise("i64", &[op]));
    for (&[x, y, _], &got) in operands
        .iter()
        .zip(&results(&folder, "i64", 8, &operands, 1)[0])
    {
        let [x, y] = [x, y].map(|it| (it as i64) << 16 >> 16);
        assert!(y == 0 || got as i64 == (x / y) << 16 >> 16, "{x} by {y}");
    }
}

/// The error of a product is what formulas use `fma` for, and lavapipe's own gives zero for it.
#[test]
fn fma_does_not_round_its_product() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut factors = || [(); 2].map(|()| random.f64() * 8.0 - 4.0);
    let factors: Vec<_> = (0..COUNT).map(|_| factors()).collect();
    let folder = Folder::new();
    folder.write(
        "model.mlir",
        elementwise("f64", &["%r = math.fma %x, %y, %z"]),
    );
    folder
        .tenon(&format!("compile model.mlir {FLAGS} --iree-opt-level=O0"))
        .succeeds();
    let operands: Vec<_> = factors
        .iter()
        .map(|&[x, y]| [x, y, -(x * y)].map(f64::to_bits))
        .collect();
    let wanted: Vec<_> = factors
        .iter()
        .map(|&[x, y]| x.mul_add(y, -(x * y)).to_bits())
        .collect();
    assert!(results(&folder, "f64", 8, &operands, 1)[0] == wanted);
}

/// Each zero is a constant only after the device's compiler has folded a conversion.
#[test]
fn a_zero_that_the_device_derives_keeps_nan_and_signs() {
    let program =
        "func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
      %counter = stablehlo.iota dim = 0 : tensor<1xi32>
      %narrow = stablehlo.convert %counter : (tensor<1xi32>) -> tensor<1xbf16>
      %wide = stablehlo.convert %narrow : (tensor<1xbf16>) -> tensor<1xf32>
      %zero = stablehlo.broadcast_in_dim %wide, dims = [0] : (tensor<1xf32>) -> tensor<4xf32>
      %product = stablehlo.multiply %x, %zero : tensor<4xf32>
      %sum = stablehlo.add %x, %zero : tensor<4xf32>
      %difference = stablehlo.subtract %x, %x : tensor<4xf32>
      return %product, %sum, %difference : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
    }";
    let x = [f32::INFINITY, f32::NAN, -0.0, -2.0];
    let folder = Folder::new();
    folder
        .compile_for_vulkan(program)
        .write("x.bin", x.map(f32::to_le_bytes).as_flattened());
    folder
        .on_lavapipe(
            "run model.tnm --input=4xf32=@x.bin --output=@0.bin --output=@1.bin --output=@2.bin",
        )
        .succeeds();
    let results = [0, 1, 2].map(|at| {
        let bytes = folder.read(&format!("{at}.bin"));
        let numbers: Vec<_> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| f32::from_le_bytes(bytes))
            .collect();
        format!("{numbers:?}")
    });
    assert_eq!(
        results,
        [
            "[NaN, NaN, -0.0, -0.0]",
            "[inf, NaN, 0.0, -2.0]",
            "[NaN, NaN, 0.0, 0.0]"
        ]
    );
}
