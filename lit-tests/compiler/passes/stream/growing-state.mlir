// A loop and a branch take over a buffer of dynamic size, and what they carry then outgrows it.
// RUN: %compile %s --donate=0:0 -o %t.tnm
// RUN: %run %t.tnm --input="2xi32=1 2" --input=i32=0 --expected_output="2xi32=9 2"
// RUN: %run %t.tnm --input="2xi32=1 2" --input=i32=1 --expected_output="4xi32=9 2 9 2"
// RUN: %run %t.tnm --input="2xi32=1 2" --input=i32=3 --expected_output="8xi32=9 9 9 2 9 9 9 2"

func.func @main(%x: tensor<?xi32>, %trips: tensor<i32>) -> tensor<?xi32> {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %nine = arith.constant dense<9> : tensor<1xi32>
  %n = tensor.extract %trips[] : tensor<i32>
  %first = tensor.insert_slice %nine into %x[0] [1] [1] : tensor<1xi32> into tensor<?xi32>
  %last = scf.for %i = %zero to %n step %one iter_args(%state = %first) -> tensor<?xi32> : i32 {
    %is_second = arith.cmpi eq, %i, %one : i32
    %next = scf.if %is_second -> tensor<?xi32> {
      %updated = tensor.insert_slice %nine into %state[1] [1] [1] : tensor<1xi32> into tensor<?xi32>
      scf.yield %updated : tensor<?xi32>
    } else {
      %twice = tensor.concat dim(0) %state, %state : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
      scf.yield %twice : tensor<?xi32>
    }
    scf.yield %next : tensor<?xi32>
  }
  return %last : tensor<?xi32>
}
