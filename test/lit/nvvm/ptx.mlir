// RUN: frit-compile %s --target=cuda:sm_80 --emit=ptx -o %t.80.ptx
// RUN: %ptxas -arch=sm_80 %t.80.ptx
// RUN: frit-compile %s --target=cuda:sm_90a --emit=ptx -o %t.90.ptx
// RUN: %ptxas -arch=sm_90a %t.90.ptx
// RUN: FileCheck %s --input-file=%t.90.ptx --implicit-check-not=fma. --implicit-check-not=div.

// Without `.rn`, ptxas would fuse the two.
// CHECK-LABEL: .entry multiply_add
// CHECK: .reqntid
// CHECK: ld.global.nc.v{{4.b32|2.b64}}
// CHECK: mul.rn.f32
// CHECK: add.rn.f32
// CHECK: max.NaN.f32
// CHECK: st.global.v{{4.b32|2.b64}}
func.func @multiply_add(%x: tensor<1048576xf32>) -> tensor<1048576xf32> {
  %y = pw.map (%a = %x) : (tensor<1048576xf32>) -> tensor<1048576xf32> {
    %product = arith.mulf %a, %a : f32
    %sum = arith.addf %product, %a : f32
    %most = arith.maximumf %sum, %a : f32
    pw.yield %most : f32
  }
  return %y : tensor<1048576xf32>
}

// CHECK-LABEL: .entry pairs
// CHECK: mul.rn.bf16x2
// CHECK: add.rn.bf16x2
func.func @pairs(%x: tensor<1048576xbf16>) -> tensor<1048576xbf16> {
  %y = pw.map (%a = %x) : (tensor<1048576xbf16>) -> tensor<1048576xbf16> {
    %product = arith.mulf %a, %a : bf16
    %sum = arith.addf %product, %a : bf16
    pw.yield %sum : bf16
  }
  return %y : tensor<1048576xbf16>
}

// CHECK-LABEL: .entry cheap
// CHECK: ex2.approx.ftz.f32
// CHECK: rcp.approx.ftz.f32
// CHECK: cvt.rn.bf16x2.f32
func.func @cheap(%x: tensor<1048576xbf16>) -> tensor<1048576xbf16> {
  %y = pw.map (%a = %x) : (tensor<1048576xbf16>) -> tensor<1048576xbf16> {
    %wide = arith.extf %a : bf16 to f32
    %power = math.exp %wide fastmath<afn> : f32
    %quotient = arith.divf %wide, %power fastmath<arcp> : f32
    %narrow = arith.truncf %quotient : f32 to bf16
    pw.yield %narrow : bf16
  }
  return %y : tensor<1048576xbf16>
}
