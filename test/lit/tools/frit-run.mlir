// frit-run on source and on a compiled module.

// RUN: frit-run %s --check | FileCheck %s
// RUN: frit-run - --check --no-fuse --target=cpu,vector_bytes=16 < %s | FileCheck %s
// RUN: frit-compile %s -o %t.frit
// RUN: frit-run %t.frit --check=%s | FileCheck %s
// CHECK:      @softmax: ok (
// CHECK-NEXT: @gather: ok (identical)

// Seeded data is the same on every target, and from either kind of file.
// DEFINE: %{gather} = --function=gather --range=arg1=0:4 --seed=3
// RUN: frit-run %s %{gather} --target=interpreter --output=%t.1.npy
// RUN: frit-run %t.frit %{gather} --output=%t.2.npy
// RUN: cmp %t.1.npy %t.2.npy

// RUN: frit-run %t.frit --function=softmax --bench --report | FileCheck %s --check-prefix=BENCH
// BENCH:      @softmax: {{[0-9.]+}} us, {{[0-9.]+}} GB/s on {{.+}}
// BENCH-NEXT: @softmax: {{[0-9]+}} kernel
// BENCH:        time: {{[0-9.]+}} us

// RUN: not frit-run %s --check --range=arg1=-9:9 2>&1 | FileCheck %s --check-prefix=CLAMPED
// CLAMPED: @softmax: ok (
// CLAMPED: @gather: ERROR {{.*}} (the clamped results agree)

// RUN: frit-run --list-devices | FileCheck %s --check-prefix=DEVICES
// DEVICES: cpu 0: {{.+}} (--target=cpu{{.*}})
// DEVICES: {{^cuda( 0|: none): .+}}
// DEVICES: {{^vulkan( 0|: none): .+}}

// RUN: frit-run --help | FileCheck %s --check-prefix=HELP --implicit-check-not=x86 --implicit-check-not=--color
// RUN: not frit-run %s --x86-asm-syntax=intel 2>&1 | FileCheck %s --check-prefix=OPTION
// HELP: USAGE: frit-run
// HELP: --list-devices
// OPTION: Unknown command line argument '--x86-asm-syntax=intel'

// RUN: not frit-run %s --target=gpu 2>&1 | FileCheck %s --check-prefix=TARGET
// RUN: not frit-run %s --device=9 2>&1 | FileCheck %s --check-prefix=DEVICE
// RUN: not frit-run %t.frit --target=cuda 2>&1 | FileCheck %s --check-prefix=OTHER
// RUN: not frit-run %t.frit --check 2>&1 | FileCheck %s --check-prefix=SOURCE
// RUN: not frit-run %t.frit --check=%S/arguments.mlir 2>&1 | FileCheck %s --check-prefix=STALE
// RUN: head -c 100 %t.frit > %t.cut.frit
// RUN: not frit-run %t.cut.frit 2>&1 | FileCheck %s --check-prefix=CUT
// TARGET: error: expected the target cpu, cuda, vulkan or interpreter, found 'gpu'
// DEVICE: error: {{.*}}9
// OTHER: error: {{.*}}.frit is compiled for cpu{{.*}}, found --target=cuda
// SOURCE: error: {{.*}}.frit is compiled: give its source as --check=FILE.mlir
// STALE: arguments.mlir: expected a function @softmax of type (tensor<?x33xf32>) -> (tensor<?x33xf32>), as the module has
// CUT: error: {{.*}}.cut.frit: {{.+}}

func.func @softmax(%x: tensor<?x33xf32>) -> tensor<?x33xf32> {
  %y = fused.softmax %x axis 1 : tensor<?x33xf32>
  return %y : tensor<?x33xf32>
}

func.func @gather(%x: tensor<5xf32>, %i: tensor<40xi32>) -> tensor<40xf32> {
  %y = view.gather %x[%i] axes [0] : (tensor<5xf32>, tensor<40xi32>) -> tensor<40xf32>
  return %y : tensor<40xf32>
}
