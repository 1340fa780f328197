// RUN: tenon opt --split-input-file --verify-diagnostics %s

func.func @reshape(%x: tensor<6xf32>) -> tensor<4xf32> {
  // expected-error @below {{tenon.reshape needs the same elements in tensor<6xf32> and tensor<4xf32>}}
  %0 = tenon.reshape %x : (tensor<6xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @sizes(%x: tensor<6xf32>) -> tensor<?xf32> {
  // expected-error @below {{an index for each dynamic size}}
  %0 = tenon.reshape %x : (tensor<6xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @sort(%x: tensor<6xf32>) -> tensor<6xf32> {
  // expected-error @below {{tenon.sort needs a `dimension` below the rank, 1}}
  %0 = "tenon.sort"(%x) <{dimension = 1}> ({
  ^bb0(%a: f32, %b: f32):
    %less = arith.cmpf olt, %a, %b : f32
    "tenon.yield"(%less) : (i1) -> ()
  }) : (tensor<6xf32>) -> tensor<6xf32>
  return %0 : tensor<6xf32>
}

// -----

func.func @top_k(%x: tensor<6xf32>) -> tensor<7xf32> {
  // expected-error @below {{k real elements of each row}}
  %0:2 = tenon.top_k %x : (tensor<6xf32>) -> (tensor<7xf32>, tensor<7xi32>)
  return %0#0 : tensor<7xf32>
}
