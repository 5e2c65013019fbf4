// A scan of matrix products that the host loops over says what kept it from
// being a matrix scan.
// RUN: frit-opt %s --set-target=spec=cuda --fuse-by-class | FileCheck %s
// RUN: frit-opt %s --set-target=spec=cpu --fuse-by-class | FileCheck %s --check-prefix=CPU

!steps = tensor<8x4x32xf32>
!state = tensor<4x32xf32>

// CHECK-LABEL: @shared_matrix
// CHECK-NOT: kernel.host_loop
// CPU-LABEL: @shared_matrix
// CPU: kernel.host_loop = "only a GPU runs steps of matrix products in one kernel"
func.func @shared_matrix(%x: !steps, %h0: !state, %w: tensor<32x32xf32>) -> !state {
  %last = axis.scan axis 0 (%xt = %x) init (%h = %h0) : (!steps, !state) -> !state {
    %p = axis.contract %h, %w over [1] x [0] : (!state, tensor<32x32xf32>) -> !state
    %next = pw.map (%a = %p, %b = %xt) : (!state, !state) -> !state {
      %c = arith.addf %a, %b : f32
      pw.yield %c : f32
    }
    axis.yield %next : !state
  }
  return %last : !state
}

// CHECK-LABEL: @own_matrices
// CHECK: kernel.host_loop = "no two lines of its state share their factors"
func.func @own_matrices(%x: !steps, %h0: !state, %w: tensor<4x32x32xf32>) -> !state {
  %last = axis.scan axis 0 (%xt = %x) init (%h = %h0) : (!steps, !state) -> !state {
    %p = axis.contract %h, %w batch [0] x [0] over [1] x [1] : (!state, tensor<4x32x32xf32>) -> !state
    %next = pw.map (%a = %p, %b = %xt) : (!state, !state) -> !state {
      %c = arith.addf %a, %b : f32
      pw.yield %c : f32
    }
    axis.yield %next : !state
  }
  return %last : !state
}
