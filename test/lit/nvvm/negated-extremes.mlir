// RUN: frit-compile %s --target=cuda:sm_90a --emit=ptx | FileCheck %s

// ptxas 13.0 would merge the two minima, and leave out the negation.
// CHECK: neg.s32 [[NEGATED:%r[0-9]+]],
// CHECK: xor.b32 [[FENCED:%r[0-9]+]], {{.*}}[[NEGATED]]
// CHECK: min.s32 {{.*}}[[FENCED]]
func.func @least(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>) -> tensor<i32> {
  %y = pw.map (%p = %a, %q = %b, %r = %c) : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<i32> {
    %zero = arith.constant 0 : i32
    %negated = arith.subi %zero, %p : i32
    %first = arith.minsi %negated, %q : i32
    %second = arith.minsi %first, %r : i32
    pw.yield %second : i32
  }
  return %y : tensor<i32>
}
