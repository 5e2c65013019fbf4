// PTX's shifts take 32 bits of their amount, so a wider one is tested apart.
// RUN: frit-compile %s --target=cuda:sm_80 --emit=ptx | FileCheck %s

// CHECK: setp.{{gt|lt}}.u64 {{.*}}, {{63|64}};
func.func @f(%x: tensor<i64>, %y: tensor<i64>) -> tensor<i64> {
  %z = pw.map (%a = %x, %b = %y) : (tensor<i64>, tensor<i64>) -> tensor<i64> {
    %c = arith.shrui %a, %b : i64
    pw.yield %c : i64
  }
  return %z : tensor<i64>
}
