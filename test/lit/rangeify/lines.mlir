// RUN: frit-compile %s --target=cuda:sm_80 --emit=rangeify | frit-opt | FileCheck %s
// RUN: frit-compile %s --target=cuda:sm_80 --emit=rangeify | frit-opt --schedule | FileCheck %s --check-prefix=UNITS

// A product in a step reads a line, which that step makes of the state.

// CHECK: %[[STATE:.*]] = kernel.state
// CHECK: kernel.scan
// CHECK: %[[LINE:.*]] = kernel.state
// CHECK-NEXT: kernel.load %[[STATE]]
// CHECK: kernel.contract
// CHECK: kernel.load %[[LINE]]
// UNITS: kernel.mma
func.func @rnn(%x: tensor<9x32x64xbf16>, %w: tensor<64x64xbf16>, %h: tensor<32x64xbf16>)
    -> tensor<32x64xbf16> {
  %last = axis.scan axis 0 (%now = %x) init (%old = %h)
      : (tensor<9x32x64xbf16>, tensor<32x64xbf16>) -> tensor<32x64xbf16> {
    %p = axis.contract %old, %w over [1] x [0]
        : (tensor<32x64xbf16>, tensor<64x64xbf16>) -> tensor<32x64xbf16>
    %new = pw.map (%a = %p, %b = %now)
        : (tensor<32x64xbf16>, tensor<32x64xbf16>) -> tensor<32x64xbf16> {
      %s = arith.addf %a, %b : bf16
      pw.yield %s : bf16
    }
    axis.yield %new : tensor<32x64xbf16>
  }
  return %last : tensor<32x64xbf16>
}
