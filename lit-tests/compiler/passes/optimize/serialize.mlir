// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-serialize-loops %s > %t
// RUN: FileCheck %s < %t
// RUN: tenon opt --tenon-create-dispatches %t | FileCheck %s --check-prefix=KERNELS

module attributes {tenon.target = {launch_work = 192, vector_bytes = 32}} {
// CHECK-LABEL: @small
// CHECK: scf.while {{.*}} -> (tensor<i32>, tensor<3xf32>)
// CHECK: tenon.serial = 0
// KERNELS-LABEL: func.func @small
// KERNELS-NOT: scf.while
// KERNELS: tenon.dispatch {{.*}}@loop_0
func.func @small(%x: tensor<3xf32>, %n: tensor<i32>) -> tensor<3xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %s = %x) : tensor<i32>, tensor<3xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %t = stablehlo.sine %s : tensor<3xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<3xf32>
  }
  return %0#1 : tensor<3xf32>
}

// CHECK-LABEL: @batch
// CHECK: tenon.batched, tenon.serial = 0
func.func @batch(%x: tensor<65xf32>, %n: tensor<i32>) -> tensor<65xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %s = %x) : tensor<i32>, tensor<65xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %t = stablehlo.sine %s : tensor<65xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<65xf32>
  }
  return %0#1 : tensor<65xf32>
}

// CHECK-LABEL: @dynamic_batch
// CHECK: tenon.batched, tenon.serial = 0
func.func @dynamic_batch(%x: tensor<?xf32>, %n: i32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %empty = tensor.empty(%size) : tensor<?xf32>
  %0:2 = scf.while (%i = %one, %s = %x) : (i32, tensor<?xf32>) -> (i32, tensor<?xf32>) {
    %goes_on = arith.cmpi slt, %i, %n : i32
    scf.condition(%goes_on) %i, %s : i32, tensor<?xf32>
  } do {
  ^bb0(%i: i32, %s: tensor<?xf32>):
    %j = arith.addi %i, %one : i32
    %t = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        ins(%s : tensor<?xf32>) outs(%empty : tensor<?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %sine = math.sin %in : f32
      linalg.yield %sine : f32
    } -> tensor<?xf32>
    scf.yield %j, %t : i32, tensor<?xf32>
  }
  return %0#1 : tensor<?xf32>
}

// CHECK-LABEL: @changes_its_size
// CHECK-NOT: tenon.serial
func.func @changes_its_size(%x: tensor<?xf32>, %y: tensor<?xf32>, %n: i32) -> tensor<?xf32> {
  %one = arith.constant 1 : i32
  %0:2 = scf.while (%i = %one, %s = %x) : (i32, tensor<?xf32>) -> (i32, tensor<?xf32>) {
    %goes_on = arith.cmpi slt, %i, %n : i32
    scf.condition(%goes_on) %i, %s : i32, tensor<?xf32>
  } do {
  ^bb0(%i: i32, %s: tensor<?xf32>):
    %j = arith.addi %i, %one : i32
    scf.yield %j, %y : i32, tensor<?xf32>
  }
  return %0#1 : tensor<?xf32>
}

// The elements depend on each other, so they are no batch.
// CHECK-LABEL: @faster_in_vectors
// CHECK-NOT: tenon.serial
func.func @faster_in_vectors(%x: tensor<64xf32>, %n: tensor<i32>) -> tensor<64xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %s = %x) : tensor<i32>, tensor<64xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %r = stablehlo.reverse %s, dims = [0] : tensor<64xf32>
    %t = stablehlo.sine %r : tensor<64xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<64xf32>
  }
  return %0#1 : tensor<64xf32>
}

// CHECK-LABEL: @large
// CHECK-NOT: tenon.serial
func.func @large(%x: tensor<65xf32>, %n: tensor<i32>) -> tensor<65xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %s = %x) : tensor<i32>, tensor<65xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %r = stablehlo.reverse %s, dims = [0] : tensor<65xf32>
    %t = stablehlo.sine %r : tensor<65xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<65xf32>
  }
  return %0#1 : tensor<65xf32>
}

// CHECK-LABEL: @branch
// CHECK: scf.if
// CHECK: tenon.serial = 1
func.func @branch(%x: tensor<100xf32>, %n: tensor<i32>, %y: tensor<1xf32>) -> tensor<100xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %s = %x) : tensor<i32>, tensor<100xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %t = "stablehlo.case"(%i) ({
      %new = stablehlo.dynamic_update_slice %s, %y, %i : (tensor<100xf32>, tensor<1xf32>, tensor<i32>) -> tensor<100xf32>
      stablehlo.return %new : tensor<100xf32>
    }, {
      stablehlo.return %s : tensor<100xf32>
    }) : (tensor<i32>) -> tensor<100xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<100xf32>
  }
  return %0#1 : tensor<100xf32>
}

// The second update needs the table as it was before the first.
// CHECK-LABEL: @two_versions
// CHECK-NOT: tenon.serial
func.func @two_versions(%x: tensor<100xf32>, %n: tensor<i32>, %y: tensor<1xf32>) -> tensor<100xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %s = %x) : tensor<i32>, tensor<100xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %other = stablehlo.dynamic_update_slice %s, %y, %i : (tensor<100xf32>, tensor<1xf32>, tensor<i32>) -> tensor<100xf32>
    %z = stablehlo.dynamic_slice %other, %n, sizes = [1] : (tensor<100xf32>, tensor<i32>) -> tensor<1xf32>
    %t = stablehlo.dynamic_update_slice %s, %z, %j : (tensor<100xf32>, tensor<1xf32>, tensor<i32>) -> tensor<100xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<100xf32>
  }
  return %0#1 : tensor<100xf32>
}

// CHECK-LABEL: @factorisation
// CHECK-NOT: tenon.external
// CHECK: math.sqrt
// CHECK: tenon.serial = 0
func.func @factorisation(%x: tensor<2x2xf32>, %n: tensor<i32>) -> tensor<2x2xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %s = %x) : tensor<i32>, tensor<2x2xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %t = stablehlo.cholesky %s, lower = true : tensor<2x2xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<2x2xf32>
  }
  return %0#1 : tensor<2x2xf32>
}
}
