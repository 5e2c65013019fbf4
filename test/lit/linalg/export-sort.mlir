// RUN: frit-opt %s --convert-frit-to-linalg --verify-diagnostics
// RUN: frit-opt %s --convert-frit-to-linalg=loops=false | FileCheck %s

// CHECK: axis.sort
func.func @sort(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{'axis.sort' has no form in linalg, tensor and scf: pass loops=false}}
  %y:2 = axis.sort %x axis 0 : tensor<8xf32> -> tensor<8xf32>, tensor<8xi64>
  return %y#0 : tensor<8xf32>
}
