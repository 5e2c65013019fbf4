// RUN: frit-opt %s | frit-opt | FileCheck %s
// RUN: frit-opt %s --mlir-print-op-generic | frit-opt | FileCheck %s
// RUN: frit-opt %s --emit-bytecode | frit-opt | FileCheck %s

!x = tensor<?x8xf32>
!v = tensor<8xf32>

// CHECK-LABEL: @rows
func.func @rows(%x: !x, %v: !v) {
  // CHECK: fused.activation gelu_tanh %arg0 : tensor<?x8xf32>{{$}}
  fused.activation gelu_tanh %x : !x -> !x
  // CHECK: fused.softmax %arg0 axis 0 : tensor<?x8xf32> -> tensor<?x8xf16>
  fused.softmax %x axis 0 : !x -> tensor<?x8xf16>
  // CHECK: fused.layer_norm %arg0 gamma %arg1 beta %arg1 eps 5.000000e-01 :
  fused.layer_norm %x gamma %v beta %v eps 0.5 : (!x, !v, !v) -> !x
  // CHECK: fused.rms_norm %arg0 beta %arg1 :
  fused.rms_norm %x beta %v eps 1.0e-5 : (!x, !v) -> !x
  // CHECK: fused.residual_layer_norm %arg0, %arg0 bias %arg1 gamma %arg1 :
  fused.residual_layer_norm %x, %x bias %v gamma %v : (!x, !x, !v, !v) -> !x
  // CHECK: fused.residual_rms_norm %arg0, %arg0 eps 0.000000e+00 with_sum :
  fused.residual_rms_norm %x, %x with_sum eps 0.0 : (!x, !x) -> (!x, !x)
  // CHECK: fused.swiglu %arg0 gate_first {host.note} : tensor<?x8xf32> -> tensor<?x4xbf16>
  fused.swiglu %x gate_first {host.note} : !x -> tensor<?x4xbf16>
  return
}

!w = tensor<8x8xf32>

// CHECK-LABEL: @products
func.func @products(%x: !x, %w: !w, %v: !v, %s: f16) {
  // CHECK: fused.matmul_bias_act %arg0, %arg1 :
  fused.matmul_bias_act %x, %w : (!x, !w) -> !x
  // CHECK: fused.matmul_bias_act %arg0, %arg1 bias %arg2 act silu :
  fused.matmul_bias_act %x, %w bias %v act silu : (!x, !w, !v) -> !x
  // CHECK: fused.lora_matmul %arg0, %arg1, %arg1, %arg1 scale -2.000000e+00 :
  fused.lora_matmul %x, %w, %w, %w scale -2.0 : (!x, !w, !w, !w) -> !x
  // CHECK: fused.lora_matmul %arg0, %arg1, %arg1, %arg1 scale %arg3 :
  fused.lora_matmul %x, %w, %w, %w scale %s : (!x, !w, !w, !w, f16) -> !x
  return
}

!h = tensor<2x4x?x8xf16>
!t = tensor<?x2xf32>
!m = tensor<?x?xi1>

// CHECK-LABEL: @heads
func.func @heads(%h: !h, %t: !t, %v: !v, %m: !m, %s: f32) {
  // CHECK: fused.rope %arg0, %arg1, %arg1 interleaved :
  fused.rope %h, %t, %t interleaved : (!h, !t, !t) -> !h
  // CHECK: fused.attention %arg0, %arg0, %arg0 :
  fused.attention %h, %h, %h : (!h, !h, !h) -> !h
  // CHECK: fused.attention %arg0, %arg0, %arg0 bias %arg2 mask %arg3 scale %arg4 softcap 3.000000e+01 causal window 0 :
  fused.attention %h, %h, %h bias %v mask %m window 0 causal softcap 30.0 scale %s
      : (!h, !h, !h, !v, !m, f32) -> !h
  return
}

!s = tensor<?x?x8xf32>
!qkv = tensor<8x24xf32>

// CHECK-LABEL: @layers
func.func @layers(%x: !s, %qkv: !qkv, %w: !w, %v: !v, %m: !m, %t: !t) {
  // CHECK: fused.attention_block %arg0 qkv(%arg1) out(%arg2, %arg3) mask %arg4 rope(%arg5, %arg5) heads 2 causal interleaved :
  fused.attention_block %x qkv(%qkv) out(%w, %v) mask %m rope(%t, %t) heads 2 causal interleaved
      : (!s, !qkv, !w, !v, !m, !t, !t) -> !s
  // CHECK: fused.transformer_layer %arg0 qkv(%arg1) out(%arg2) norm1(%arg3, %arg3) up(%arg2, %arg3) down(%arg2) norm2(%arg3) heads 2 act relu eps2 2.500000e-01 :
  fused.transformer_layer %x qkv(%qkv) out(%w) norm1(%v, %v) up(%w, %v) down(%w) norm2(%v)
      heads 2 act relu eps2 0.25 : (!s, !qkv, !w, !v, !v, !w, !v, !w, !v) -> !s
  return
}

!g = tensor<2x4x?xf32>
!state = tensor<2x?x8x8xf32>

// CHECK-LABEL: @recurrences
func.func @recurrences(%x: !s, %a: !w, %h: !h, %g: !g) {
  // CHECK: fused.selective_scan %arg0, %arg0, %arg1, %arg0, %arg0 state %arg0 :
  fused.selective_scan %x, %x, %a, %x, %x state %x : (!s, !s, !w, !s, !s, !s) -> (!s, !s)
  // CHECK: fused.gated_delta_net %arg2, %arg2, %arg2, %arg3, %arg3 :
  fused.gated_delta_net %h, %h, %h, %g, %g : (!h, !h, !h, !g, !g) -> (!h, !state)
  return
}

!image = tensor<?x?x?xf32>

// CHECK-LABEL: @windows
func.func @windows(%x: !image, %n: index, %key: tensor<2xi32>) {
  // CHECK: fused.convolution %arg0, %arg0 strides [%arg1] low [-1] sizes [4] groups %arg1 flip [0] input_axes [0, 2, 1] :
  fused.convolution %x, %x input_axes [0, 2, 1] groups %n flip [0] sizes [4] low [-1] strides [%n]
      : (!image, !image, index, index) -> !image
  // CHECK: fused.convolution %arg0, %arg0 batch_groups 2 :
  fused.convolution %x, %x batch_groups 2 : (!image, !image) -> !image
  // CHECK: fused.max_pool %arg0 window [2, %arg1] axes [0, 2] ceil :
  fused.max_pool %x window [2, %n] ceil axes [0, 2] : (!image, index) -> !image
  // CHECK: fused.average_pool %arg0 window [2] divisor 3 transposed sizes [%arg1] :
  fused.average_pool %x window [2] sizes [%n] transposed divisor 3 : (!image, index) -> !image
  // CHECK: fused.resize cubic %arg0 sizes [%arg1] scales [1.500000e+00] coordinates asymmetric :
  fused.resize cubic %x sizes [%n] coordinates asymmetric scales [1.5] : (!image, index) -> !image
  // CHECK: fused.random_bits %arg2 :
  fused.random_bits %key stream 0 : (tensor<2xi32>) -> (tensor<i32>, tensor<i32>)
  return
}
