// RUN: not tenon opt --tenon-bufferize --tenon-plan-arena %s 2>&1 | FileCheck %s
!t = tensor<200000000000000xi8>

func.func @main(%x: tensor<i8>) -> tensor<i8> {
  %0 = tenon.dispatch %x {kernel = @k} : (tensor<i8>) -> !t
  // CHECK: [[@LINE+1]]:{{.*}} the tensors that are needed at this point are larger than the limit of 2^48 bytes
  %1 = tenon.dispatch %0 {kernel = @k} : (!t) -> !t
  %2 = tenon.dispatch %1 {kernel = @k} : (!t) -> tensor<i8>
  return %2 : tensor<i8>
}
