// A masked store of one truncated lane must not reach the X86 back end, which
// would write the wide element.
// RUN: frit-compile %s --target=cpu:x86-64-v4 --emit=llvm | FileCheck %s --implicit-check-not="call void @llvm.masked.store"
// RUN: frit-run %s --check

// CHECK: store i16
func.func @last_lane(%x: tensor<33xi64>) -> tensor<33xbf16> {
  %y = pw.map (%a = %x) : (tensor<33xi64>) -> tensor<33xbf16> {
    %b = arith.sitofp %a : i64 to bf16
    pw.yield %b : bf16
  }
  return %y : tensor<33xbf16>
}
