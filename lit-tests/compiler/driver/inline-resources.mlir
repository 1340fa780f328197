// RUN: tenon opt %s --tenon-inline-resources --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: arith.constant dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
// CHECK: arith.constant dense<[true, false, true]> : tensor<3xi1>
%weights = arith.constant dense_resource<weights> : tensor<2xf32>
%mask = arith.constant dense_resource<mask> : tensor<3xi1>
{-# dialect_resources: {builtin: {weights: "0x040000000000803F00000040", mask: "0x01000000010002"}} #-}

// -----

// expected-error @+1 {{has 4 bytes, which do not fit its type}}
%weights = arith.constant dense_resource<weights> : tensor<2xf32>
{-# dialect_resources: {builtin: {weights: "0x040000000000803F"}} #-}

// -----

// expected-error @+1 {{the file has no data for}}
%weights = arith.constant dense_resource<__elided__> : tensor<2xf32>
