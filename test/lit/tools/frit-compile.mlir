// What frit-compile writes, and what it refuses.

// RUN: frit-compile %s --emit=llvm | FileCheck %s --check-prefix=LLVM
// RUN: frit-compile - --emit=asm --target=cpu:x86-64-v3 < %s | FileCheck %s --check-prefix=ASM
// RUN: frit-compile %s --emit=ptx --target=cuda:sm_80 | FileCheck %s --check-prefix=PTX
// RUN: frit-compile %s --emit=spirv --target=vulkan:minimal -o %t.spv && %spirv-val %t.spv
// RUN: frit-compile %s --emit=unfuse | FileCheck %s --check-prefix=UNFUSE --implicit-check-not=fused.
// RUN: frit-compile %s --emit=rangeify | FileCheck %s --check-prefix=RANGEIFY
// LLVM: define {{.*}}void @
// ASM: %ymm
// PTX: .target sm_80
// UNFUSE: axis.reduce max
// RANGEIFY: kernel.func

// RUN: frit-compile %s --report | FileCheck %s --check-prefix=REPORT
// RUN: frit-compile %s --report --no-fuse | FileCheck %s --check-prefix=UNFUSED
// REPORT:      @main: 1 kernel{{$}}
// REPORT-NEXT:   kernel {{.+}}: {{.+}}
// REPORT-NEXT:     ops: {{.*}}softmax
// REPORT-NEXT:     formula: {{.+}}
// REPORT:          bytes: {{.+}}
// REPORT-NEXT:     work: {{[0-9]+}} operations on 2048 bytes; its ops need {{[0-9]+}} operations on 2048 bytes
// REPORT-NEXT:     ends: {{.+}}
// UNFUSED: @main: {{[0-9]+}} kernels

// RUN: not frit-compile %s 2>&1 | FileCheck %s --check-prefix=OUTPUT
// RUN: not frit-compile %t.missing -o %t.frit 2>&1 | FileCheck %s --check-prefix=MISSING
// RUN: not frit-compile %s --emit=ptx 2>&1 | FileCheck %s --check-prefix=KIND
// RUN: not frit-compile %s --emit=pxt 2>&1 | FileCheck %s --check-prefix=EMIT
// RUN: echo "" | not frit-compile - -o %t.frit 2>&1 | FileCheck %s --check-prefix=EMPTY
// OUTPUT: frit-compile: error: expected -o FILE for the module
// MISSING: frit-compile: error: cannot read '{{.*}}.missing': No such file or directory
// KIND: error: PTX is for a CUDA target, found 'cpu'
// EMIT: error: {{.*}}pxt
// EMPTY: error: <stdin>: expected a public func.func, found none

// Neither an earlier output nor the source is lost.
// RUN: cp %s %t.mlir
// RUN: echo "func.func @" | not frit-compile - -o %t.mlir 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: not frit-compile %t.mlir -o %t.mlir 2>&1 | FileCheck %s --check-prefix=SELF
// RUN: diff %s %t.mlir
// SYNTAX: <stdin>:1:12: error: @ identifier expected
// SELF: error: cannot write '{{.*}}.mlir': it is the program being read

func.func @main(%x: tensor<4x64xf32>) -> tensor<4x64xf32> {
  %y = fused.softmax %x axis 1 : tensor<4x64xf32>
  return %y : tensor<4x64xf32>
}
