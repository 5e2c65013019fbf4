// The schedule follows from how a kernel moves through memory, unless forced.
// RUN: frit-opt %s --frit-to-cpu=stop-after=schedule | FileCheck %s --check-prefixes=CHECK,FREE
// RUN: frit-opt %s --frit-to-cuda=stop-after=schedule | FileCheck %s --check-prefixes=CHECK,FREE
// RUN: frit-opt %s --set-target --fuse-by-class --rangeify --schedule=force=map | FileCheck %s --check-prefixes=CHECK,MAP
// RUN: frit-opt %s --set-target --fuse-by-class --rangeify --schedule=force=transpose | FileCheck %s --check-prefixes=CHECK,TRANSPOSE
// RUN: frit-opt %s --set-target --fuse-by-class --rangeify --schedule=force=rows | FileCheck %s --check-prefixes=CHECK,ROWS
// RUN: frit-opt %s --set-target --fuse-by-class --rangeify --schedule=force=columns | FileCheck %s --check-prefixes=CHECK,COLUMNS

!m = tensor<64x64xf32>
!v = tensor<64xf32>

// CHECK-LABEL: kernel.entry @flip_0
// CHECK-SAME: schedule = "map"
func.func @flip(%x: !m) -> !m {
  %y = view.flip %x axes [1] : !m
  return %y : !m
}

// CHECK-LABEL: kernel.entry @permute_0
// FREE-SAME: schedule = "transpose"
// MAP-SAME: schedule = "map"
func.func @permute(%x: !m) -> !m {
  %y = view.permute %x [1, 0] : !m -> !m
  return %y : !m
}

// CHECK-LABEL: kernel.entry @thin_permute_0
// FREE-SAME: schedule = "map"
// TRANSPOSE-SAME: schedule = "transpose"
func.func @thin_permute(%x: tensor<64x2xf32>) -> tensor<2x64xf32> {
  %y = view.permute %x [1, 0] : tensor<64x2xf32> -> tensor<2x64xf32>
  return %y : tensor<2x64xf32>
}

// CHECK-LABEL: kernel.entry @row_sums_0
// FREE-SAME: schedule = "rows"
// COLUMNS-SAME: schedule = "columns"
func.func @row_sums(%x: !m) -> !v {
  %y = axis.reduce sum %x axes [1] : (!m) -> !v
  return %y : !v
}

// CHECK-LABEL: kernel.entry @column_sums_0
// FREE-SAME: schedule = "columns"
// ROWS-SAME: schedule = "rows"
func.func @column_sums(%x: !m) -> !v {
  %y = axis.reduce sum %x axes [0] : (!m) -> !v
  return %y : !v
}

// CHECK-LABEL: kernel.entry @memory_decides_and_not_the_axis_0
// FREE-SAME: schedule = "rows"
func.func @memory_decides_and_not_the_axis(%x: !m {frit.layout = strided<[1, 64]>}) -> !v {
  %y = axis.reduce sum %x axes [0] : (!m) -> !v
  return %y : !v
}

// CHECK-LABEL: kernel.entry @product_0
// FREE-SAME: schedule = "contraction"
// ROWS-SAME: schedule = "rows"
func.func @product(%x: !m, %w: !m) -> !m {
  %y = axis.contract %x, %w over [1] x [0] : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: kernel.entry @matrix_vector_0
// FREE-SAME: schedule = "rows"
func.func @matrix_vector(%x: !m, %w: !v) -> !v {
  %y = axis.contract %x, %w over [1] x [0] : (!m, !v) -> !v
  return %y : !v
}

// CHECK-LABEL: kernel.entry @delay_0
// CHECK-SAME: schedule = "scan"
func.func @delay(%x: !m, %first: !v) -> !m {
  %y, %last = axis.scan axis 0 (%now = %x) init (%before = %first) : (!m, !v) -> (!m, !v) {
    axis.yield %before, %now : !v, !v
  }
  return %y : !m
}

// CHECK-LABEL: kernel.entry @histogram_0
// CHECK-SAME: schedule = "scatter{{( in fixed point in shared memory)?}}"
func.func @histogram(%bins: !v {frit.donated}, %weights: !v, %i: tensor<64xi32>) -> !v {
  %y = axis.scatter sum %bins[%i] axes [0] with %weights : (!v, tensor<64xi32>, !v) -> !v
  return %y : !v
}
