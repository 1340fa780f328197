// Programs that MLIR's own canonicalisation gets wrong.
// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --function=forwarded_twice --input=i32=10 --expected_output="2xi32=10 10"
// RUN: %run %t.tnm --function=narrowed_index --input="2xi64=300 -129" --expected_output="2xi64=44 127"
// RUN: %run %t.tnm --function=outside_a_splat --expected_output="3xf32=7 7 0"

// The condition passes on one result of a branch twice. The state goes 1, 4, 10.
func.func @forwarded_twice(%limit: tensor<i32>) -> tensor<2xi32> {
  %one = arith.constant 1 : i32
  %end = tensor.extract %limit[] : tensor<i32>
  %last:2 = scf.while (%state = %one) : (i32) -> (i32, i32) {
    %goes_on = arith.cmpi slt, %state, %end : i32
    %chosen = scf.if %goes_on -> i32 {
      %next = arith.addi %state, %one : i32
      scf.yield %next : i32
    } else {
      scf.yield %state : i32
    }
    scf.condition(%goes_on) %chosen, %chosen : i32, i32
  } do {
  ^bb0(%first: i32, %second: i32):
    %sum = arith.addi %first, %second : i32
    scf.yield %sum : i32
  }
  %both = tensor.from_elements %last#0, %last#1 : tensor<2xi32>
  return %both : tensor<2xi32>
}

// A cast to a narrow integer and back loses bits.
func.func @narrowed_index(%x: tensor<2xi64>) -> tensor<2xi64> {
  %result = tensor.generate {
  ^bb0(%i: index):
    %element = tensor.extract %x[%i] : tensor<2xi64>
    %index = arith.index_cast %element : i64 to index
    %byte = arith.index_cast %index : index to i8
    %back = arith.index_cast %byte : i8 to index
    %wide = arith.index_cast %back : index to i64
    tensor.yield %wide : i64
  } : tensor<2xi64>
  return %result : tensor<2xi64>
}

// A body reads zero outside a tensor, whatever the tensor holds.
func.func @outside_a_splat() -> tensor<3xf32> {
  %sevens = arith.constant dense<7.0> : tensor<2xf32>
  %result = tensor.generate {
  ^bb0(%i: index):
    %element = tensor.extract %sevens[%i] : tensor<2xf32>
    tensor.yield %element : f32
  } : tensor<3xf32>
  return %result : tensor<3xf32>
}
