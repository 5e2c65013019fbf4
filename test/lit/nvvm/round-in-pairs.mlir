// RUN: frit-compile %s --target=cuda:sm_80 --emit=ptx | FileCheck %s --implicit-check-not=cvt.rn.bf16.f32

// Values are rounded two at a time, even where they are widened again.

// CHECK: cvt.rn.bf16x2.f32
func.func @twice(%x: tensor<4096xbf16>) -> tensor<4096xbf16> {
  %y = pw.map (%a = %x) : (tensor<4096xbf16>) -> tensor<4096xbf16> {
    %e = math.exp %a : bf16
    %t = math.tanh %e : bf16
    pw.yield %t : bf16
  }
  return %y : tensor<4096xbf16>
}
