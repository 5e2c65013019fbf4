// A kernel's report has its source ops, formula, bytes and boundary.
// RUN: frit-opt %s --fuse-by-class --rangeify | FileCheck %s

// CHECK: sources = ["view.flip at {{.*}}report.mlir:[[@LINE+5]]:8", "axis.reduce at {{.*}}report.mlir:[[@LINE+6]]:8"]
// CHECK-SAME: formula = "y[i] = sum(x[8*i - j + 7] for j)"
// CHECK-SAME: bytes = "36*x.shape[0]\0A8704 operations on 18432 bytes, at guessed sizes"
// CHECK-SAME: boundary = "its results are returned"
func.func @f(%x: tensor<?x8xf32> {frit.name = "x"}) -> (tensor<?xf32> {frit.name = "y"}) {
  %t = view.flip %x axes [1] : tensor<?x8xf32>
  %y = axis.reduce sum %t axes [1] : (tensor<?x8xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
