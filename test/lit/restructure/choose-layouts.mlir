// Stored tensors follow the layouts of their neighbours, and what products want.
// RUN: frit-opt %s --unfuse --fuse-by-class --choose-layouts=remarks 2>&1 | FileCheck %s --check-prefix=REMARK
// RUN: frit-opt %s --unfuse --fuse-by-class --choose-layouts | FileCheck %s
// RUN: frit-run %s --check

// REMARK-DAG: remark: this is stored with axis 0 innermost
// REMARK-DAG: remark: the depth is summed in the order of memory
// REMARK-DAG: remark: a factor is copied, with axis {{.}} innermost

!m = tensor<32x48xf32>

// The input and the result are transposed, so what lies between them is too.
// CHECK-LABEL: @there_and_back
// CHECK: math.exp
// CHECK: kernel.innermost = array<i64: 0>
// CHECK: view.flip
// CHECK-NOT: kernel.innermost
func.func @there_and_back(%x: !m {frit.layout = strided<[1, 32]>}) -> (!m {frit.layout = strided<[1, 32]>}) {
  %e = pw.map (%a = %x) {kernel.stored} : (!m) -> !m {
    %0 = math.exp %a : f32
    pw.yield %0 : f32
  }
  %y = view.flip %e axes [1] : !m
  return %y : !m
}

// CHECK-LABEL: @row_major
// CHECK-NOT: kernel.innermost
func.func @row_major(%x: !m, %w: tensor<48x48xf32>) -> !m {
  %h = axis.contract %x, %w over [1] x [0] : (!m, tensor<48x48xf32>) -> !m
  %y = axis.contract %h, %w over [1] x [1] : (!m, tensor<48x48xf32>) -> !m
  return %y : !m
}

!last = tensor<8x3x16xf32>

// CHECK-LABEL: @depth
// CHECK: axis.contract {{.*}} over [1, 2] x [1, 2]
func.func @depth(%a: !last, %b: !last) -> tensor<8x8xf32> {
  %y = axis.contract %a, %b over [2, 1] x [2, 1] : (!last, !last) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// Only the batch axis of the left factor is contiguous, and each of its elements
// is read for several tiles.
// CHECK-LABEL: @batch_innermost
// CHECK: %[[COPY:.*]] = kernel.region
// CHECK: kernel.innermost
// CHECK: axis.contract %[[COPY]],
func.func @batch_innermost(%a: tensor<32x32x2xf32>, %b: tensor<2x32x2048xf32>) -> tensor<2x32x2048xf32> {
  %y = axis.contract %a, %b batch [2] x [0] over [1] x [1]
      : (tensor<32x32x2xf32>, tensor<2x32x2048xf32>) -> tensor<2x32x2048xf32>
  return %y : tensor<2x32x2048xf32>
}
