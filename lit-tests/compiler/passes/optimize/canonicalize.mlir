// RUN: tenon opt %s --tenon-normalize --tenon-canonicalize | FileCheck %s

// CHECK-LABEL: @integers
// CHECK: %[[NINE:.*]] = arith.constant 9 : i32
// CHECK: %[[REST:.*]] = arith.subi %[[NINE]], %arg0
// CHECK: %[[TEST:.*]] = arith.cmpi sle, %arg0, %[[NINE]]
// CHECK: return %[[REST]], %[[TEST]], %arg0
func.func private @integers(%x: i32) -> (i32, i1, i32) {
  %one = arith.constant 1 : i32
  %ten = arith.constant 10 : i32
  %true = arith.constant true
  %nine = arith.subi %ten, %one : i32
  %left = arith.subi %ten, %x : i32
  %rest = arith.subi %left, %one : i32
  %is_above = arith.cmpi slt, %nine, %x : i32
  %is_not = arith.xori %is_above, %true : i1
  %wide = arith.index_cast %x : i32 to index
  %back = arith.index_cast %wide : index to i32
  return %rest, %is_not, %back : i32, i1, i32
}

// None of these holds for every operand, whatever the flags say, or has one right result.
// CHECK-LABEL: @floats
// CHECK: %[[SUM:.*]] = arith.addf %arg0
// CHECK: %[[PRODUCT:.*]] = arith.mulf %arg0
// CHECK: %[[NAN:.*]] = arith.divf
// CHECK: %[[POWER:.*]] = math.exp
// CHECK: return %[[SUM]], %[[PRODUCT]], %[[NAN]], %[[POWER]], %arg0
func.func private @floats(%x: f32) -> (f32, f32, f32, f32, f32) {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %sum = arith.addf %x, %zero fastmath<fast> : f32
  %product = arith.mulf %zero, %x fastmath<fast> : f32
  %nan = arith.divf %zero, %zero : f32
  %power = math.exp %one : f32
  %same = arith.mulf %one, %x : f32
  return %sum, %product, %nan, %power, %same : f32, f32, f32, f32, f32
}

// CHECK-LABEL: @static_sizes
// CHECK: tensor.extract_slice %arg0[2] [4] [1] : tensor<8xf32> to tensor<4xf32>
// CHECK: tensor.pad {{.*}} low[2] high[0]
// CHECK: tensor.concat {{.*}} -> tensor<14xf32>
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<14xf32>)
// CHECK: tenon.reshape {{.*}} -> tensor<?xf32>
func.func private @static_sizes(%x: tensor<8xf32>, %fill: f32) -> tensor<?xf32> {
  %zero = arith.constant 0 : index
  %two = arith.constant 2 : index
  %four = arith.addi %two, %two : index
  %any = tensor.cast %x : tensor<8xf32> to tensor<?xf32>
  %part = tensor.extract_slice %any[%two] [%four] [1] : tensor<?xf32> to tensor<?xf32>
  %padded = tensor.pad %part low[%two] high[0] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<?xf32> to tensor<?xf32>
  %both = tensor.concat dim(0) %padded, %any : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %size = tensor.dim %both, %zero : tensor<?xf32>
  %empty = tensor.empty(%size) : tensor<?xf32>
  %result = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%both : tensor<?xf32>) outs(%empty : tensor<?xf32>) {
  ^bb0(%element: f32, %old: f32):
    %negated = arith.negf %element : f32
    linalg.yield %negated : f32
  } -> tensor<?xf32>
  return %result : tensor<?xf32>
}

// As static types these would not be valid. They fail the call if they are reached.
// CHECK-LABEL: @conflicts
// CHECK: tensor.extract_slice %arg0[%{{.*}}] [4] [1]
// CHECK: tensor.empty(%
// CHECK: tenon.reshape %arg0, %
func.func private @conflicts(%x: tensor<8xf32>) -> (tensor<4xf32>, tensor<?xf32>, tensor<?xf32>) {
  %seven = arith.constant 7 : index
  %negative = arith.constant -1 : index
  %part = tensor.extract_slice %x[%seven] [4] [1] : tensor<8xf32> to tensor<4xf32>
  %empty = tensor.empty(%negative) : tensor<?xf32>
  %fewer = "tenon.reshape"(%x, %seven) : (tensor<8xf32>, index) -> tensor<?xf32>
  return %part, %empty, %fewer : tensor<4xf32>, tensor<?xf32>, tensor<?xf32>
}

// CHECK-LABEL: @branches
// CHECK-NEXT: %[[CHOSEN:.*]] = arith.select %arg0, %arg1, %arg2
// CHECK-NEXT: scf.if %arg0 {
// CHECK-NEXT: tenon.assert
// CHECK: return %[[CHOSEN]]
func.func private @branches(%condition: i1, %x: i32, %y: i32) -> i32 {
  %true = arith.constant true
  %result = scf.if %true -> i32 {
    %chosen, %unused = scf.if %condition -> (i32, i32) {
      "tenon.assert"(%condition) {message = "kept"} : (i1) -> ()
      %square = arith.muli %x, %x : i32
      scf.yield %x, %square : i32, i32
    } else {
      scf.yield %y, %y : i32, i32
    }
    scf.yield %chosen : i32
  } else {
    scf.yield %y : i32
  }
  return %result : i32
}

// CHECK-LABEL: @carried
// CHECK-NEXT: %[[LAST:.*]] = scf.while (%[[STATE:.*]] = %arg0) : (i32) -> i32
// CHECK-NEXT: arith.cmpi slt, %[[STATE]], %arg1
// CHECK: return %[[LAST]], %[[LAST]], %arg1
func.func private @carried(%first: i32, %limit: i32) -> (i32, i32, i32) {
  %last:3 = scf.while (%x = %first, %end = %limit, %unused = %first) : (i32, i32, i32) -> (i32, i32, i32) {
    %goes_on = arith.cmpi slt, %x, %end : i32
    scf.condition(%goes_on) %x, %x, %end : i32, i32, i32
  } do {
  ^bb0(%x: i32, %again: i32, %end: i32):
    %next = arith.addi %x, %again : i32
    scf.yield %next, %end, %x : i32, i32, i32
  }
  return %last#0, %last#1, %last#2 : i32, i32, i32
}
