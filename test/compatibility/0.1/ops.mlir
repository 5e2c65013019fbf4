// Every op of pw, view, axis and fused, with each of its keywords.

!v = tensor<4xf32>
!x = tensor<?x4xf32>
!w = tensor<4x4xf32>

func.func @pw(%x: !x {frit.name = "x", frit.layout = strided<[?, 1]>, frit.align = 4},
              %bytes: tensor<?x4xi8> {frit.unsigned}, %by: f32)
    -> (!x {frit.name = "y"}, tensor<?x4xi1>, tensor<?x4xi32>) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !x
  %y:2 = pw.map (%a = %x, %b = %bytes) : (!x, tensor<?x4xi8>) -> (!x, tensor<?x4xi1>) {
    %wide = arith.uitofp %b : i8 to f32
    %scaled = arith.mulf %a, %by : f32
    %e = math.exp %scaled : f32
    %sum = arith.addf %e, %wide : f32
    %less = arith.cmpf olt, %a, %by : f32
    pw.yield %sum, %less : f32, i1
  }
  %i = pw.iota [%n, 4] axis 1 : tensor<?x4xi32>
  return %y#0, %y#1, %i : !x, tensor<?x4xi1>, tensor<?x4xi32>
}

func.func @view(%x: !w, %y: !w, %fill: f32, %at: tensor<i32>, %rows: tensor<2x4xi64>)
    -> (tensor<2x8xf32>, tensor<2x4x4xf32>, tensor<4x2xf32>, tensor<3x7xf32>, tensor<8x4xf32>,
        tensor<4x4x2xf32>, tensor<3x2x3xf32>, !w) {
  %reshape = view.reshape %x to [2, 8] : !w -> tensor<2x8xf32>
  %expand = view.expand %x to [2, 4, 4] : !w -> tensor<2x4x4xf32>
  %permute = view.permute %x [1, 0] : !w -> !w
  %flip = view.flip %permute axes [0] : !w
  %narrow = view.narrow %flip axis 1 start 1 size 2 step 2 : !w -> tensor<4x2xf32>
  %pad = view.pad %x low [-1, 2] high [0, 1] fill %fill : !w -> tensor<3x7xf32>
  %concat = view.concat %x, %y axis 0 : (!w, !w) -> tensor<8x4xf32>
  %stack = view.stack %x, %y axis 2 : (!w, !w) -> tensor<4x4x2xf32>
  %window = view.window %pad axis 1 size 3 stride 2 dilation 2
      : tensor<3x7xf32> -> tensor<3x2x3xf32>
  %gather = view.gather %x[%rows] axes [0] : (!w, tensor<2x4xi64>) -> tensor<2x4xf32>
  %update = view.update %y with %gather axis 0 start (%at : tensor<i32>)
      : (!w, tensor<2x4xf32>) -> !w
  return %reshape, %expand, %narrow, %pad, %concat, %stack, %window, %update
      : tensor<2x8xf32>, tensor<2x4x4xf32>, tensor<4x2xf32>, tensor<3x7xf32>, tensor<8x4xf32>,
        tensor<4x4x2xf32>, tensor<3x2x3xf32>, !w
}

!bytes = tensor<3x4xi8>
!flags = tensor<3x4xi1>
!at = tensor<4xi64>

func.func @reduce(%x: !x, %bytes: !bytes, %flags: !flags)
    -> (!v, !v, !v, !v, tensor<4xi8>, tensor<4xi8>, tensor<4xi1>, tensor<4xi1>, !at, !at, !at, !at) {
  %0 = axis.reduce sum %x axes [0] : (!x) -> !v
  %1 = axis.reduce product %x axes [0] : (!x) -> !v
  %2 = axis.reduce max %x axes [0] : (!x) -> !v
  %3 = axis.reduce min %x axes [0] : (!x) -> !v
  %4 = axis.reduce umax %bytes axes [0] : (!bytes) -> tensor<4xi8>
  %5 = axis.reduce umin %bytes axes [0] : (!bytes) -> tensor<4xi8>
  %6 = axis.reduce any %flags axes [0] : (!flags) -> tensor<4xi1>
  %7 = axis.reduce all %flags axes [0] : (!flags) -> tensor<4xi1>
  %8 = axis.reduce argmax %x axes [0] : (!x) -> !at
  %9 = axis.reduce argmin %x axes [0] : (!x) -> !at
  %10 = axis.reduce uargmax %bytes axes [0] : (!bytes) -> !at
  %11 = axis.reduce uargmin %bytes axes [0] : (!bytes) -> !at
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11
      : !v, !v, !v, !v, tensor<4xi8>, tensor<4xi8>, tensor<4xi1>, tensor<4xi1>, !at, !at, !at, !at
}

!s = tensor<2x3x4xf32>

func.func @axis(%s: !s, %w: !w {frit.donated}, %x: !x, %v: !v, %rows: tensor<?x4xi32>)
    -> (tensor<2x3x3xf32>, !x, !v, !w, !w) {
  %contract = axis.contract %s, %s batch [0] x [0] over [2] x [2] : (!s, !s) -> tensor<2x3x3xf32>
  %scan:2 = axis.scan reverse axis 0 (%row = %x) init (%state = %v) : (!x, !v) -> (!x, !v) {
    %next = pw.map (%a = %row, %b = %state) : (!v, !v) -> !v {
      %d = arith.subf %a, %b : f32
      pw.yield %d : f32
    }
    axis.yield %state, %next : !v, !v
  }
  %last = axis.scatter %w[%rows] axes [0] with %x : (!w, tensor<?x4xi32>, !x) -> !w
  %sum = axis.scatter sum %w[%rows] axes [0] with %x : (!w, tensor<?x4xi32>, !x) -> !w
  return %contract, %scan#0, %scan#1, %last, %sum : tensor<2x3x3xf32>, !x, !v, !w, !w
}

func.func @activations(%v: !v) -> tensor<18x4xf32> {
  %0 = fused.activation relu %v : !v
  %1 = fused.activation sigmoid %v : !v
  %2 = fused.activation silu %v : !v
  %3 = fused.activation gelu %v : !v
  %4 = fused.activation gelu_tanh %v : !v
  %5 = fused.activation tanh %v : !v
  %6 = fused.activation exp %v : !v
  %7 = fused.activation log %1 : !v
  %8 = fused.activation sqrt %1 : !v
  %9 = fused.activation rsqrt %1 : !v
  %10 = fused.activation recip %1 : !v
  %11 = fused.activation neg %v : !v
  %12 = fused.activation abs %v : !v
  %13 = fused.activation sin %v : !v
  %14 = fused.activation cos %v : !v
  %15 = fused.activation tan %1 : !v
  %16 = fused.activation atan %v : !v
  %17 = fused.activation round %v : !v
  %all = view.stack %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17
      axis 0 : (!v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v)
      -> tensor<18x4xf32>
  return %all : tensor<18x4xf32>
}

func.func @rows(%x: !x, %r: !x, %b: !v, %gamma: !v, %beta: !v)
    -> (!x, !x, !x, !x, !x, !x, tensor<?x2xf32>, tensor<?x2xf32>) {
  %0 = fused.softmax %x axis 0 : !x
  %1 = fused.layer_norm %x gamma %gamma beta %beta eps 0.5 : (!x, !v, !v) -> !x
  %2 = fused.rms_norm %x gamma %gamma : (!x, !v) -> !x
  %3 = fused.residual_layer_norm %x, %r bias %b gamma %gamma beta %beta
      : (!x, !x, !v, !v, !v) -> !x
  %4:2 = fused.residual_rms_norm %x, %r eps 0.25 with_sum : (!x, !x) -> (!x, !x)
  %5 = fused.swiglu %x : !x -> tensor<?x2xf32>
  %6 = fused.swiglu %x gate_first : !x -> tensor<?x2xf32>
  return %0, %1, %2, %3, %4#0, %4#1, %5, %6
      : !x, !x, !x, !x, !x, !x, tensor<?x2xf32>, tensor<?x2xf32>
}

func.func @products(%x: !x, %w: !w, %a: !w, %b: !w, %bias: !v, %scale: f32) -> (!x, !x, !x) {
  %0 = fused.matmul_bias_act %x, %w bias %bias act silu : (!x, !w, !v) -> !x
  %1 = fused.lora_matmul %x, %w, %a, %b scale -2.0 : (!x, !w, !w, !w) -> !x
  %2 = fused.lora_matmul %x, %w, %a, %b scale %scale : (!x, !w, !w, !w, f32) -> !x
  return %0, %1, %2 : !x, !x, !x
}

!h = tensor<1x2x4x4xf32>
!k = tensor<1x1x4x4xf32>
!t = tensor<4x2xf32>

func.func @heads(%q: !h, %k: !k, %v: !k, %cos: !t, %sin: !t, %bias: !w, %mask: tensor<4x4xi1>,
                 %scale: f32) -> (!h, !h, !h, !h) {
  %0 = fused.rope %q, %cos, %sin : (!h, !t, !t) -> !h
  %1 = fused.rope %q, %cos, %sin interleaved : (!h, !t, !t) -> !h
  %2 = fused.attention %q, %k, %v : (!h, !k, !k) -> !h
  %3 = fused.attention %q, %k, %v bias %bias mask %mask scale %scale softcap 3.0 causal window 2
      : (!h, !k, !k, !w, tensor<4x4xi1>, f32) -> !h
  return %0, %1, %2, %3 : !h, !h, !h, !h
}

!qkv = tensor<4x12xf32>
!keys = tensor<2x3xi1>
!angles = tensor<3x2xf32>

func.func @layers(%x: !s, %qkv: !qkv, %out: !w, %up: !w, %down: !w, %a: !v, %b: !v, %c: !v,
                  %mask: !keys, %cos: !angles, %sin: !angles) -> (!s, !s) {
  %0 = fused.attention_block %x qkv(%qkv) out(%out, %a) mask %mask rope(%cos, %sin)
      heads 1 causal interleaved : (!s, !qkv, !w, !v, !keys, !angles, !angles) -> !s
  %1 = fused.transformer_layer %x qkv(%qkv) out(%out) norm1(%a, %b) up(%up, %c) down(%down)
      norm2(%b) heads 2 act relu eps1 0.5 eps2 0.25 : (!s, !qkv, !w, !v, !v, !w, !v, !w, !v) -> !s
  return %0, %1 : !s, !s
}

!state = tensor<2x4x4xf32>
!g = tensor<1x2x4xf32>
!memory = tensor<1x4x4x4xf32>

func.func @recurrences(%x: !s, %delta: !s, %a: !w, %p: !s, %q: !s, %state: !state,
                       %query: !h, %key: !h, %value: !h, %g: !g, %beta: !g)
    -> (!s, !state, !h, !memory) {
  %0:2 = fused.selective_scan %x, %delta, %a, %p, %q state %state
      : (!s, !s, !w, !s, !s, !state) -> (!s, !state)
  %1:2 = fused.gated_delta_net %query, %key, %value, %g, %beta
      : (!h, !h, !h, !g, !g) -> (!h, !memory)
  return %0#0, %0#1, %1#0, %1#1 : !s, !state, !h, !memory
}
