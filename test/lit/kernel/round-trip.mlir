// Every op prints as it is written, by way of the generic form and of bytecode.
// RUN: frit-opt %s | frit-opt | FileCheck %s
// RUN: frit-opt %s --mlir-print-op-generic | frit-opt | FileCheck %s
// RUN: frit-opt %s --emit-bytecode | frit-opt | FileCheck %s

// CHECK-LABEL: func.func @region
// CHECK: kernel.region -> tensor<8xf32> {
// CHECK:   kernel.yield %{{.*}} : tensor<8xf32>
// CHECK: } {boundary = "why"}
func.func @region(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = kernel.region -> tensor<8xf32> {
    %0 = view.flip %x axes [0] : tensor<8xf32>
    kernel.yield %0 : tensor<8xf32>
  } {boundary = "why"}
  return %y : tensor<8xf32>
}

// CHECK-LABEL: kernel.func @ranges
// CHECK-SAME: (%[[X:.*]]: !kernel.buffer<f16>, %[[Y:.*]]: !kernel.buffer<f32>, %[[N:.*]]: index {kernel.size}, %[[M:.*]]: index)
// CHECK-SAME: #kernel.report<sources = ["a"], formula = "b", bytes = "c", boundary = "d">
// CHECK: kernel.parallel (%[[I:.*]] < symbol(%[[N]]) * 2, %[[J:.*]] < symbol(%[[M]]) + symbol(%[[N]])) {
// CHECK:   kernel.reduce argmax (%[[K:.*]] < 8) -> i64 {
// CHECK:     kernel.index [%[[K]] floordiv 3 + %[[I]] mod symbol(%[[M]])] : i32
// CHECK:   %[[SUM:.*]] = kernel.contract (%[[K:.*]] < symbol(%[[M]])) -> f32 {
// CHECK:     %[[MASK:.*]] = kernel.mask [%[[K]] - 1, -%[[J]] + 4]
// CHECK:     kernel.load %[[X]][%[[J]] * symbol(%[[M]]) + %[[K]]] if %[[MASK]] : <f16>
// CHECK:   kernel.store %[[SUM]], %[[Y]][%[[I]]] : <f32>
kernel.func @ranges(%x: !kernel.buffer<f16>, %y: !kernel.buffer<f32>, %n: index {kernel.size}, %m: index)
    attributes {report = #kernel.report<sources = ["a"], formula = "b", bytes = "c", boundary = "d">} {
  kernel.parallel (%i < symbol(%n) * 2, %j < symbol(%m) + symbol(%n)) {
    %best = kernel.reduce argmax (%k < 8) -> i64 {
      %0 = kernel.index [%k floordiv 3 + %i mod symbol(%m)] : i32
      kernel.yield %0 : i32
    }
    %sum = kernel.contract (%k < symbol(%m)) -> f32 {
      %inside = kernel.mask [%k - 1, -%j + 4]
      %0 = kernel.load %x[%j * symbol(%m) + %k] if %inside : <f16>
      kernel.yield %0, %0 : f16, f16
    }
    kernel.store %sum, %y[%i] : <f32>
  }
}

// CHECK-LABEL: kernel.func @clamp
// CHECK: kernel.parallel () {
// CHECK: kernel.clamp %{{.*}} below [10] else 3 to %{{.*}} : i64, <i32>
kernel.func @clamp(%status: !kernel.buffer<i32>, %at: i64) {
  kernel.parallel () {
    %i = kernel.clamp %at below [10] else 3 to %status : i64, <i32>
  }
}

// CHECK-LABEL: kernel.func @steps
// CHECK: %[[STATE:.*]] = kernel.state () -> !kernel.buffer<f32, shared> {
// CHECK: kernel.scan (%[[T:.*]] < 100) {
// CHECK-NEXT: %[[V:.*]] = kernel.load %[[STATE]][0] : <f32, shared>
// CHECK-NEXT: kernel.store max %[[V]], %{{.*}}[%[[T]] mod 3] : <f32>
kernel.func @steps(%y: !kernel.buffer<f32>, %first: f32) {
  kernel.parallel () {
    %state = kernel.state () -> !kernel.buffer<f32, shared> {
      kernel.yield %first : f32
    }
    kernel.scan (%t < 100) {
      %0 = kernel.load %state[0] : <f32, shared>
      kernel.store max %0, %y[%t mod 3] : <f32>
    }
  }
}

// CHECK-LABEL: kernel.entry @accesses
// CHECK-SAME: {kernel.written}{{.*}}attributes {threads = 64 : i64}
// CHECK-NEXT: %[[B:.*]] = kernel.block_id
// CHECK-NEXT: %[[T:.*]] = kernel.thread_id
// CHECK-NEXT: %[[V:.*]] = kernel.read constant %{{.*}}[%[[T]] : i32] if %{{.*}} : i1 align 16 : <f32> -> vector<4xf32>
// CHECK-NEXT: kernel.write %[[V]], %{{.*}}[%[[B]] : i32] align 4 : vector<4xf32> -> <f32>
// CHECK-NEXT: kernel.prefetch %{{.*}}[%[[T]] : i32] : <f32>
// CHECK-NEXT: kernel.shuffle %[[T]] xor 4 : i32
// CHECK-NEXT: kernel.barrier{{$}}
// CHECK-NEXT: kernel.barrier warp
kernel.entry @accesses(%x: !kernel.buffer<f32>, %y: !kernel.buffer<f32> {kernel.written}, %on: i1)
    attributes {threads = 64} {
  %b = kernel.block_id
  %t = kernel.thread_id
  %v = kernel.read constant %x[%t : i32] if %on : i1 align 16 : <f32> -> vector<4xf32>
  kernel.write %v, %y[%b : i32] align 4 : vector<4xf32> -> <f32>
  kernel.prefetch %x[%t : i32] : <f32>
  %other = kernel.shuffle %t xor 4 : i32
  kernel.barrier
  kernel.barrier warp
}

// CHECK-LABEL: kernel.entry @fragments
// CHECK-NEXT: %[[TILE:.*]] = kernel.shared 256 : <f16, shared>
// CHECK-NEXT: kernel.shared 256 : <f32, shared>
// CHECK-NEXT: kernel.cp_async %{{.*}}[%[[AT:.*]] : i32] to %[[TILE]][%[[AT]]] if %{{.*}} : <f16> -> <f16, shared>
// CHECK-NEXT: kernel.cp_async_commit
// CHECK-NEXT: kernel.cp_async_wait pending 0
// CHECK-NEXT: kernel.fragment_read %[[TILE]][%[[AT]]] stride 16 : <f16, shared> -> <lhs, f16>
// CHECK-NEXT: kernel.fragment_read %[[TILE]][%[[AT]]] stride 16 transposed : <f16, shared> -> <rhs, f16>
// CHECK-NEXT: kernel.fragment_zero : <sum, f32>
// CHECK-NEXT: kernel.mma {{.*}} : <lhs, f16>, <rhs, f16>, <sum, f32>
// CHECK-NEXT: kernel.fragment_write {{.*}} stride 16 : <sum, f32> -> <f32, shared>
kernel.entry @fragments(%x: !kernel.buffer<f16>, %at: i32, %on: i1) attributes {threads = 32} {
  %tile = kernel.shared 256 : <f16, shared>
  %sums = kernel.shared 256 : <f32, shared>
  kernel.cp_async %x[%at : i32] to %tile[%at] if %on : <f16> -> <f16, shared>
  kernel.cp_async_commit
  kernel.cp_async_wait pending 0
  %a = kernel.fragment_read %tile[%at] stride 16 : <f16, shared> -> <lhs, f16>
  %b = kernel.fragment_read %tile[%at] stride 16 transposed : <f16, shared> -> <rhs, f16>
  %zero = kernel.fragment_zero : <sum, f32>
  %c = kernel.mma %a, %b, %zero : <lhs, f16>, <rhs, f16>, <sum, f32>
  kernel.fragment_write %c, %sums[%at] stride 16 : <sum, f32> -> <f32, shared>
}

// CHECK-LABEL: kernel.program @host
// CHECK-SAME: (%[[X:.*]]: !kernel.buffer<f32> {frit.donated}, %[[ON:.*]]: i1, %{{.*}}: i64)
// CHECK-SAME: signature = (tensor<?xf32>, i1, i64) -> tensor<?xf32>
// CHECK-NEXT: %[[N:.*]] = kernel.dim %[[X]], 0 : <f32>
// CHECK-NEXT: %[[S:.*]] = kernel.stride %[[X]], 0 : <f32>
// CHECK-NEXT: kernel.check %[[ON]], "needs more"(%[[N]], %[[S]])
// CHECK-NEXT: kernel.result 0 sizes[%[[N]]] strides[%[[S]]] in %[[X]] : !kernel.buffer<f32> : <f32>
// CHECK-NEXT: kernel.constant dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32> -> <f32>
// CHECK-NEXT: kernel.status ["bad index"] : <i32>
// CHECK-NEXT: kernel.alloc %[[N]] : <f32>
// CHECK-NEXT: %[[ALL:.*]] = kernel.workspace %[[N]] : <i8>
// CHECK-NEXT: kernel.slice %[[ALL]] at %[[S]] bytes %[[N]] : <i8> -> <f32>
// CHECK-NEXT: kernel.call @clamp({{.*}}) : !kernel.buffer<i32>, i64
// CHECK-NEXT: kernel.launch @accesses blocks %[[N]] ({{.*}}) : !kernel.buffer<f32>, !kernel.buffer<f32>, i1
kernel.program @host(%x: !kernel.buffer<f32> {frit.donated}, %on: i1, %at: i64)
    attributes {signature = (tensor<?xf32>, i1, i64) -> tensor<?xf32>} {
  %n = kernel.dim %x, 0 : <f32>
  %s = kernel.stride %x, 0 : <f32>
  kernel.check %on, "needs more" (%n, %s)
  %y = kernel.result 0 sizes [%n] strides [%s] in %x : !kernel.buffer<f32> : <f32>
  %c = kernel.constant dense<[1.0, 2.0]> : tensor<2xf32> -> <f32>
  %status = kernel.status ["bad index"] : <i32>
  %own = kernel.alloc %n : <f32>
  %all = kernel.workspace %n : <i8>
  %part = kernel.slice %all at %s bytes %n : <i8> -> <f32>
  kernel.call @clamp(%status, %at) : !kernel.buffer<i32>, i64
  kernel.launch @accesses blocks %n (%c, %y, %on) : !kernel.buffer<f32>, !kernel.buffer<f32>, i1
}
