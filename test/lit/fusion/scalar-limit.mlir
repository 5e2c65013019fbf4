// No kernel takes more scalars than the target has push constants for.
// RUN: frit-opt %s --frit-to-vulkan=arch=desktop | FileCheck %s --check-prefix=ROOMY --implicit-check-not=kernel.launch
// RUN: frit-opt %s --frit-to-vulkan=arch=desktop,push_constant_bytes=32 | FileCheck %s --check-prefix=TIGHT

// ROOMY: kernel.launch
// TIGHT-COUNT-2: kernel.launch

!v = tensor<8xf64>

func.func @f(%x0: !v, %c0: f64, %c1: f64, %c2: f64, %c3: f64, %c4: f64) -> !v {
  %x1 = pw.map (%a = %x0) : (!v) -> !v { %0 = arith.addf %a, %c0 : f64  pw.yield %0 : f64 }
  %x2 = pw.map (%a = %x1) : (!v) -> !v { %0 = arith.addf %a, %c1 : f64  pw.yield %0 : f64 }
  %x3 = pw.map (%a = %x2) : (!v) -> !v { %0 = arith.addf %a, %c2 : f64  pw.yield %0 : f64 }
  %x4 = pw.map (%a = %x3) : (!v) -> !v { %0 = arith.addf %a, %c3 : f64  pw.yield %0 : f64 }
  %x5 = pw.map (%a = %x4) : (!v) -> !v { %0 = arith.addf %a, %c4 : f64  pw.yield %0 : f64 }
  return %x5 : !v
}
