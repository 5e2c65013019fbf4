// ptxas 13.0 can drop the sign of a 16-bit constant that shares a register with
// a variable, so the constant is hidden from it.
// RUN: frit-compile %s --target=cuda:sm_90a --emit=ptx | FileCheck %s

// CHECK: %ctaid.y
// CHECK: xor.b{{16|32}}
// CHECK: max.NaN.f16x2
func.func @running_maximum(%x: tensor<3x4xf16>, %start: tensor<3xf16>) -> tensor<3x4xf16> {
  %y, %last = axis.scan axis 1 (%xt = %x) init (%s = %start) : (tensor<3x4xf16>, tensor<3xf16>) -> (tensor<3x4xf16>, tensor<3xf16>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<3xf16>, tensor<3xf16>) -> tensor<3xf16> {
      %c = arith.maximumf %a, %b : f16
      pw.yield %c : f16
    }
    axis.yield %next, %next : tensor<3xf16>, tensor<3xf16>
  }
  return %y : tensor<3x4xf16>
}
