// Valid programs with counters, widths and shapes that frontends seldom write.
// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --function=counters --input="3xi8=6 -56 100" --expected_output="3xi32=112 112 106"
// RUN: %run %t.tnm --function=odd_width --input=f32=300 --expected_output=i32=-41072
// RUN: %run %t.tnm --function=shapes --input=0xf32 --input=2xf32=1 --expected_output=1xf32=2 \
// RUN:   --expected_output=2xi32=1065353216

// From 6 up to 200 in steps of 100, on the host and in a body, and then signed up to 127. The last step would wrap.
func.func @counters(%bounds: tensor<3xi8>) -> tensor<3xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %start = tensor.extract %bounds[%c0] : tensor<3xi8>
  %end = tensor.extract %bounds[%c1] : tensor<3xi8>
  %step = tensor.extract %bounds[%c2] : tensor<3xi8>
  %on_host = func.call @sum(%start, %end, %step) : (i8, i8, i8) -> i32
  %in_body = tensor.generate {
    %sum = func.call @sum(%start, %end, %step) : (i8, i8, i8) -> i32
    tensor.yield %sum : i32
  } : tensor<i32>
  %from_body = tensor.extract %in_body[] : tensor<i32>
  %highest = arith.constant 127 : i8
  %zero = arith.constant 0 : i32
  %signed = tensor.generate {
    %last = scf.for %i = %start to %highest step %step iter_args(%before = %zero) -> i32 : i8 {
      %wide = arith.extsi %i : i8 to i32
      scf.yield %wide : i32
    }
    tensor.yield %last : i32
  } : tensor<i32>
  %last = tensor.extract %signed[] : tensor<i32>
  %all = tensor.from_elements %on_host, %from_body, %last : tensor<3xi32>
  return %all : tensor<3xi32>
}

func.func private @sum(%start: i8, %end: i8, %step: i8) -> i32 {
  %zero = arith.constant 0 : i32
  %sum = scf.for unsigned %i = %start to %end step %step iter_args(%so_far = %zero) -> i32 : i8 {
    %wide = arith.extui %i : i8 to i32
    %next = arith.addi %so_far, %wide : i32
    scf.yield %next : i32
  }
  return %sum : i32
}

// The host needs a number of 17 bits that only a kernel can compute. 300 * 300 is 90,000, less 2^17.
func.func @odd_width(%x: tensor<f32>) -> tensor<i32> {
  %float = tensor.extract %x[] : tensor<f32>
  %first = arith.fptosi %float : f32 to i17
  %zero = arith.constant 0 : i17
  %last = scf.while (%n = %first) : (i17) -> i17 {
    %goes_on = arith.cmpi sgt, %n, %zero : i17
    scf.condition(%goes_on) %n : i17
  } do {
  ^bb0(%n: i17):
    %square = arith.muli %n, %n : i17
    scf.yield %square : i17
  }
  %wide = arith.extsi %last : i17 to i32
  %result = tensor.from_elements %wide : tensor<i32>
  return %result : tensor<i32>
}

func.func @shapes(%empty: tensor<0xf32>, %x: tensor<2xf32>) -> (tensor<1xf32>, tensor<?xi32>) {
  %one = arith.constant 1.0 : f32
  %padded = tensor.pad %empty low[1] high[0] {
  ^bb0(%i: index):
    %two = arith.addf %one, %one : f32
    tensor.yield %two : f32
  } : tensor<0xf32> to tensor<1xf32>
  %bits = tensor.bitcast %x : tensor<2xf32> to tensor<?xi32>
  return %padded, %bits : tensor<1xf32>, tensor<?xi32>
}
