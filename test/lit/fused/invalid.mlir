// RUN: frit-opt %s --split-input-file --verify-diagnostics

func.func @unknown_activation(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected string or keyword containing one of the following enum values for attribute 'kind'}}
  %y = fused.activation swish %x : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @integer_input(%x: tensor<4xi32>) {
  // expected-error @+1 {{of f16, bf16, f32 or f64 values, but got 'tensor<4xi32>'}}
  %y = fused.activation relu %x : tensor<4xi32> -> tensor<4xi32>
  return
}

// -----

func.func @result_shape(%x: tensor<4x?xf32>) {
  // expected-error @+1 {{expected result #0 to be [4, ?], found tensor<5x?xf32>}}
  %y = fused.activation relu %x : tensor<4x?xf32> -> tensor<5x?xf32>
  return
}

// -----

func.func @axis_too_large(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expected 'axis' to be in [0, 2), found 2}}
  %y = fused.softmax %x axis 2 : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @axis_negative(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expected 'axis' to be in [0, 2), found -1}}
  %y = fused.softmax %x axis -1 : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @norm_of_rank_0(%x: tensor<f32>) {
  // expected-error @+1 {{expected 'input' to be [..., N], found tensor<f32>}}
  %y = fused.layer_norm %x : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @gamma_extent(%x: tensor<?x8xf32>, %g: tensor<7xf32>) {
  // expected-error @+1 {{expected 'gamma' to broadcast to [?, 8], found tensor<7xf32>}}
  %y = fused.layer_norm %x gamma %g : (tensor<?x8xf32>, tensor<7xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @beta_rank(%x: tensor<8xf32>, %b: tensor<1x8xf32>) {
  // expected-error @+1 {{expected 'beta' to broadcast to [8], found tensor<1x8xf32>}}
  %y = fused.rms_norm %x beta %b : (tensor<8xf32>, tensor<1x8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @gamma_fixes_a_run_time_extent(%x: tensor<?xf32>, %g: tensor<7xf32>, %b: tensor<8xf32>) {
  // expected-error @+1 {{expected 'beta' to broadcast to [7], found tensor<8xf32>}}
  %y = fused.rms_norm %x gamma %g beta %b : (tensor<?xf32>, tensor<7xf32>, tensor<8xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @eps_negative(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected 'eps' to be finite and at least 0, found -1.000000e+00}}
  %y = fused.rms_norm %x eps -1.0 : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @eps_infinite(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected 'eps' to be finite and at least 0, found INF}}
  %y = fused.layer_norm %x eps 0x7FF0000000000000 : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @rope_rank(%x: tensor<2x5x8xf32>, %cos: tensor<5x4xf32>, %sin: tensor<5x4xf32>) {
  // expected-error @+1 {{expected 'input' to be [B, H, S, D], found tensor<2x5x8xf32>}}
  %y = fused.rope %x, %cos, %sin : (tensor<2x5x8xf32>, tensor<5x4xf32>, tensor<5x4xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @rope_positions(%x: tensor<1x2x5x8xf32>, %cos: tensor<6x4xf32>, %sin: tensor<5x4xf32>) {
  // expected-error @+1 {{expected 'cos' to be [S, R/2] with S = 5 as in 'input', found tensor<6x4xf32>}}
  %y = fused.rope %x, %cos, %sin : (tensor<1x2x5x8xf32>, tensor<6x4xf32>, tensor<5x4xf32>) -> tensor<1x2x5x8xf32>
  return
}

// -----

func.func @rope_tables_differ(%x: tensor<1x2x5x8xf32>, %cos: tensor<5x4xf32>, %sin: tensor<5x3xf32>) {
  // expected-error @+1 {{expected 'sin' to be [S, R/2] with R/2 = 4 as in 'cos', found tensor<5x3xf32>}}
  %y = fused.rope %x, %cos, %sin : (tensor<1x2x5x8xf32>, tensor<5x4xf32>, tensor<5x3xf32>) -> tensor<1x2x5x8xf32>
  return
}

// -----

func.func @rope_too_wide(%x: tensor<1x2x5x9xf32>, %cos: tensor<5x5xf32>, %sin: tensor<5x5xf32>) {
  // expected-error @+1 {{expected tables of at most 4 pairs for 9 features, found 5}}
  %y = fused.rope %x, %cos, %sin : (tensor<1x2x5x9xf32>, tensor<5x5xf32>, tensor<5x5xf32>) -> tensor<1x2x5x9xf32>
  return
}

// -----

func.func @key_features(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x9xf32>, %v: tensor<2x2x7x3xf32>) {
  // expected-error @+1 {{expected 'key' to be [B, G, Lk, D] with D = 8 as in 'query', found tensor<2x2x7x9xf32>}}
  %y = fused.attention %q, %k, %v : (tensor<2x4x5x8xf32>, tensor<2x2x7x9xf32>, tensor<2x2x7x3xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @value_length(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf32>, %v: tensor<2x2x6x3xf32>) {
  // expected-error @+1 {{expected 'value' to be [B, G, Lk, Dv] with Lk = 7 as in 'key', found tensor<2x2x6x3xf32>}}
  %y = fused.attention %q, %k, %v : (tensor<2x4x5x8xf32>, tensor<2x2x7x8xf32>, tensor<2x2x6x3xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @key_type(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf16>, %v: tensor<2x2x7x3xf32>) {
  // expected-error @+1 {{expected 'key' to have the first operand's element type f32, found f16}}
  %y = fused.attention %q, %k, %v : (tensor<2x4x5x8xf32>, tensor<2x2x7x8xf16>, tensor<2x2x7x3xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @key_heads(%q: tensor<2x4x5x8xf32>, %k: tensor<2x3x7x8xf32>, %v: tensor<2x3x7x3xf32>) {
  // expected-error @+1 {{expected a number of key heads that divides the 4 query heads, found 3}}
  %y = fused.attention %q, %k, %v : (tensor<2x4x5x8xf32>, tensor<2x3x7x8xf32>, tensor<2x3x7x3xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @no_key_heads(%q: tensor<2x4x5x8xf32>, %k: tensor<2x0x7x8xf32>, %v: tensor<2x0x7x3xf32>) {
  // expected-error @+1 {{expected a number of key heads that divides the 4 query heads, found 0}}
  %y = fused.attention %q, %k, %v : (tensor<2x4x5x8xf32>, tensor<2x0x7x8xf32>, tensor<2x0x7x3xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @attention_bias(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf32>, %v: tensor<2x2x7x3xf32>, %b: tensor<7x5xf32>) {
  // expected-error @+1 {{expected 'bias' to broadcast to [2, 4, 5, 7], found tensor<7x5xf32>}}
  %y = fused.attention %q, %k, %v bias %b : (tensor<2x4x5x8xf32>, tensor<2x2x7x8xf32>, tensor<2x2x7x3xf32>, tensor<7x5xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @attention_mask(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf32>, %v: tensor<2x2x7x3xf32>, %m: tensor<2x7xi1>) {
  // expected-error @+1 {{expected 'mask' to broadcast to [2, 4, 5, 7], found tensor<2x7xi1>}}
  %y = fused.attention %q, %k, %v mask %m : (tensor<2x4x5x8xf32>, tensor<2x2x7x8xf32>, tensor<2x2x7x3xf32>, tensor<2x7xi1>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @float_mask(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf32>, %v: tensor<2x2x7x3xf32>, %m: tensor<7xf32>) {
  // expected-error @+1 {{of 1-bit signless integer values, but got 'tensor<7xf32>'}}
  %y = fused.attention %q, %k, %v mask %m : (tensor<2x4x5x8xf32>, tensor<2x2x7x8xf32>, tensor<2x2x7x3xf32>, tensor<7xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @scale_nan(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf32>, %v: tensor<2x2x7x3xf32>) {
  // expected-error @+1 {{expected 'scale' to be finite, found nan}}
  %y = fused.attention %q, %k, %v scale 0x7FF8000000000000 : (tensor<2x4x5x8xf32>, tensor<2x2x7x8xf32>, tensor<2x2x7x3xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @two_scales(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf32>, %v: tensor<2x2x7x3xf32>, %s: f32) {
  // expected-error @+1 {{expected 'scale' as a number or as a value, found both}}
  %y = fused.attention %q, %k, %v scale %s {scale = 2.0} : (tensor<2x4x5x8xf32>, tensor<2x2x7x8xf32>, tensor<2x2x7x3xf32>, f32) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @softcap_zero(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf32>, %v: tensor<2x2x7x3xf32>) {
  // expected-error @+1 {{expected 'softcap' to be finite and positive, found 0.000000e+00}}
  %y = fused.attention %q, %k, %v softcap 0.0 : (tensor<2x4x5x8xf32>, tensor<2x2x7x8xf32>, tensor<2x2x7x3xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @window_negative(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf32>, %v: tensor<2x2x7x3xf32>) {
  // expected-error @+1 {{expected 'window' to be at least 0, found -1}}
  %y = fused.attention %q, %k, %v window -1 : (tensor<2x4x5x8xf32>, tensor<2x2x7x8xf32>, tensor<2x2x7x3xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @misspelt_attribute(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf32>, %v: tensor<2x2x7x3xf32>) {
  // expected-error @+1 {{has no attribute 'casual'}}
  %y = fused.attention %q, %k, %v {casual} : (tensor<2x4x5x8xf32>, tensor<2x2x7x8xf32>, tensor<2x2x7x3xf32>) -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @weight_transposed(%x: tensor<4x8xf32>, %w: tensor<3x8xf32>) {
  // expected-error @+1 {{expected 'weight' to be [K, N] with K = 8 as in 'input', found tensor<3x8xf32>}}
  %y = fused.matmul_bias_act %x, %w : (tensor<4x8xf32>, tensor<3x8xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @weight_type(%x: tensor<4x8xbf16>, %w: tensor<8x3xf32>) {
  // expected-error @+1 {{expected 'weight' to have the first operand's element type bf16, found f32}}
  %y = fused.matmul_bias_act %x, %w : (tensor<4x8xbf16>, tensor<8x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @linear_bias(%x: tensor<4x8xf32>, %w: tensor<8x3xf32>, %b: tensor<8xf32>) {
  // expected-error @+1 {{expected 'bias' to broadcast to [4, 3], found tensor<8xf32>}}
  %y = fused.matmul_bias_act %x, %w bias %b : (tensor<4x8xf32>, tensor<8x3xf32>, tensor<8xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @residual_rows(%x: tensor<4x8xf32>, %r: tensor<1x8xf32>) {
  // expected-error @+1 {{expected 'residual' to be [..., N] with the leading axes [4], found tensor<1x8xf32>}}
  %y = fused.residual_layer_norm %x, %r : (tensor<4x8xf32>, tensor<1x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @residual_bias(%x: tensor<4x8xf32>, %r: tensor<4x8xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{expected 'bias' to broadcast to [4, 8], found tensor<4xf32>}}
  %y = fused.residual_rms_norm %x, %r bias %b : (tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @sum_missing(%x: tensor<4x8xf32>, %r: tensor<4x8xf32>) {
  // expected-error @+1 {{expected 2 result(s), found 1}}
  %y = fused.residual_rms_norm %x, %r with_sum : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @sum_not_asked_for(%x: tensor<4x8xf32>, %r: tensor<4x8xf32>) {
  // expected-error @+1 {{expected 1 result(s), found 2}}
  %y:2 = fused.residual_rms_norm %x, %r : (tensor<4x8xf32>, tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>)
  return
}

// -----

func.func @swiglu_odd(%x: tensor<4x7xf32>) {
  // expected-error @+1 {{expected the last axis of 'input' to be even, found 7}}
  %y = fused.swiglu %x : tensor<4x7xf32> -> tensor<4x3xf32>
  return
}

// -----

func.func @swiglu_result(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expected result #0 to be [4, 4], found tensor<4x8xf32>}}
  %y = fused.swiglu %x : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @lora_down(%x: tensor<4x8xf32>, %w: tensor<8x3xf32>, %a: tensor<7x2xf32>, %b: tensor<2x3xf32>) {
  // expected-error @+1 {{expected 'down' to be [K, R] with K = 8 as in 'input', found tensor<7x2xf32>}}
  %y = fused.lora_matmul %x, %w, %a, %b : (tensor<4x8xf32>, tensor<8x3xf32>, tensor<7x2xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @lora_rank(%x: tensor<4x8xf32>, %w: tensor<8x3xf32>, %a: tensor<8x2xf32>, %b: tensor<5x3xf32>) {
  // expected-error @+1 {{expected 'up' to be [R, N] with R = 2 as in 'down', found tensor<5x3xf32>}}
  %y = fused.lora_matmul %x, %w, %a, %b : (tensor<4x8xf32>, tensor<8x3xf32>, tensor<8x2xf32>, tensor<5x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @qkv_width(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x25xf32>, %wout: tensor<8x8xf32>) {
  // expected-error @+1 {{expected the width of 'qkv_weight' to be a multiple of 3, found 25}}
  %y = fused.attention_block %x qkv(%wqkv) out(%wout) heads 2 : (tensor<2x5x8xf32>, tensor<8x25xf32>, tensor<8x8xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @out_weight(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<9x8xf32>) {
  // expected-error @+1 {{expected 'out_weight' to be [H*D, N] with H*D = 8 as in 'qkv_weight', found tensor<9x8xf32>}}
  %y = fused.attention_block %x qkv(%wqkv) out(%wout) heads 2 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<9x8xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @no_heads(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>) {
  // expected-error @+1 {{expected 'heads' to be positive, found 0}}
  %y = fused.attention_block %x qkv(%wqkv) out(%wout) heads 0 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @heads_do_not_divide(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>) {
  // expected-error @+1 {{expected 'heads' to divide the width 8 of Q, found 3}}
  %y = fused.attention_block %x qkv(%wqkv) out(%wout) heads 3 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @key_mask(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>, %m: tensor<2x4xi1>) {
  // expected-error @+1 {{expected 'mask' to be [B, S] with S = 5 as in 'input', found tensor<2x4xi1>}}
  %y = fused.attention_block %x qkv(%wqkv) out(%wout) mask %m heads 2 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>, tensor<2x4xi1>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @interleaved_without_rope(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>) {
  // expected-error @+1 {{expected 'rope' with 'interleaved', found none}}
  %y = fused.attention_block %x qkv(%wqkv) out(%wout) heads 2 interleaved : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @rope_wider_than_a_head(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>, %cos: tensor<5x4xf32>, %sin: tensor<5x4xf32>) {
  // expected-error @+1 {{expected tables of at most 2 pairs for 4 features, found 4}}
  %y = fused.attention_block %x qkv(%wqkv) out(%wout) rope(%cos, %sin) heads 2 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>, tensor<5x4xf32>, tensor<5x4xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @qkv_bias(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %b: tensor<8xf32>, %wout: tensor<8x8xf32>) {
  // expected-error @+1 {{expected 'qkv_bias' to broadcast to [2, 5, 24], found tensor<8xf32>}}
  %y = fused.attention_block %x qkv(%wqkv, %b) out(%wout) heads 2 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8xf32>, tensor<8x8xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @out_bias(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>, %b: tensor<24xf32>) {
  // expected-error @+1 {{expected 'out_bias' to broadcast to [2, 5, 8], found tensor<24xf32>}}
  %y = fused.attention_block %x qkv(%wqkv) out(%wout, %b) heads 2 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>, tensor<24xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @layer_width(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x6xf32>, %g1: tensor<8xf32>, %wup: tensor<8x16xf32>, %wdown: tensor<16x8xf32>, %g2: tensor<8xf32>) {
  // expected-error @+1 {{expected 'out_weight' to be [H*D, E] with E = 8 as in 'input', found tensor<8x6xf32>}}
  %y = fused.transformer_layer %x qkv(%wqkv) out(%wout) norm1(%g1) up(%wup) down(%wdown) norm2(%g2) heads 2 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x6xf32>, tensor<8xf32>, tensor<8x16xf32>, tensor<16x8xf32>, tensor<8xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @layer_up(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>, %g1: tensor<8xf32>, %wup: tensor<16x8xf32>, %wdown: tensor<16x8xf32>, %g2: tensor<8xf32>) {
  // expected-error @+1 {{expected 'up_weight' to be [E, F] with E = 8 as in 'input', found tensor<16x8xf32>}}
  %y = fused.transformer_layer %x qkv(%wqkv) out(%wout) norm1(%g1) up(%wup) down(%wdown) norm2(%g2) heads 2 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>, tensor<8xf32>, tensor<16x8xf32>, tensor<16x8xf32>, tensor<8xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @layer_down(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>, %g1: tensor<8xf32>, %wup: tensor<8x16xf32>, %wdown: tensor<12x8xf32>, %g2: tensor<8xf32>) {
  // expected-error @+1 {{expected 'down_weight' to be [F, E] with F = 16 as in 'up_weight', found tensor<12x8xf32>}}
  %y = fused.transformer_layer %x qkv(%wqkv) out(%wout) norm1(%g1) up(%wup) down(%wdown) norm2(%g2) heads 2 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>, tensor<8xf32>, tensor<8x16xf32>, tensor<12x8xf32>, tensor<8xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @layer_gamma(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>, %g1: tensor<8xf32>, %wup: tensor<8x16xf32>, %wdown: tensor<16x8xf32>, %g2: tensor<16xf32>) {
  // expected-error @+1 {{expected 'gamma2' to broadcast to [2, 5, 8], found tensor<16xf32>}}
  %y = fused.transformer_layer %x qkv(%wqkv) out(%wout) norm1(%g1) up(%wup) down(%wdown) norm2(%g2) heads 2 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>, tensor<8xf32>, tensor<8x16xf32>, tensor<16x8xf32>, tensor<16xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @layer_eps(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>, %g1: tensor<8xf32>, %wup: tensor<8x16xf32>, %wdown: tensor<16x8xf32>, %g2: tensor<8xf32>) {
  // expected-error @+1 {{expected 'eps2' to be finite and at least 0, found -5.000000e-01}}
  %y = fused.transformer_layer %x qkv(%wqkv) out(%wout) norm1(%g1) up(%wup) down(%wdown) norm2(%g2) heads 2 eps2 -0.5 : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>, tensor<8xf32>, tensor<8x16xf32>, tensor<16x8xf32>, tensor<8xf32>) -> tensor<2x5x8xf32>
  return
}

// -----

func.func @scan_delta(%x: tensor<2x7x5xf32>, %delta: tensor<2x6x5xf32>, %a: tensor<5x3xf32>, %p: tensor<2x7x3xf32>, %q: tensor<2x7x3xf32>) {
  // expected-error @+1 {{expected 'delta' to be [B, S, C] with S = 7 as in 'input', found tensor<2x6x5xf32>}}
  %y:2 = fused.selective_scan %x, %delta, %a, %p, %q : (tensor<2x7x5xf32>, tensor<2x6x5xf32>, tensor<5x3xf32>, tensor<2x7x3xf32>, tensor<2x7x3xf32>) -> (tensor<2x7x5xf32>, tensor<2x5x3xf32>)
  return
}

// -----

func.func @scan_read(%x: tensor<2x7x5xf32>, %delta: tensor<2x7x5xf32>, %a: tensor<5x3xf32>, %p: tensor<2x7x3xf32>, %q: tensor<2x7x4xf32>) {
  // expected-error @+1 {{expected 'read' to be [B, S, N] with N = 3 as in 'decay', found tensor<2x7x4xf32>}}
  %y:2 = fused.selective_scan %x, %delta, %a, %p, %q : (tensor<2x7x5xf32>, tensor<2x7x5xf32>, tensor<5x3xf32>, tensor<2x7x3xf32>, tensor<2x7x4xf32>) -> (tensor<2x7x5xf32>, tensor<2x5x3xf32>)
  return
}

// -----

func.func @scan_state(%x: tensor<2x7x5xf32>, %delta: tensor<2x7x5xf32>, %a: tensor<5x3xf32>, %p: tensor<2x7x3xf32>, %q: tensor<2x7x3xf32>, %h: tensor<5x3xf32>) {
  // expected-error @+1 {{expected 'state' to be [B, C, N], found tensor<5x3xf32>}}
  %y:2 = fused.selective_scan %x, %delta, %a, %p, %q state %h : (tensor<2x7x5xf32>, tensor<2x7x5xf32>, tensor<5x3xf32>, tensor<2x7x3xf32>, tensor<2x7x3xf32>, tensor<5x3xf32>) -> (tensor<2x7x5xf32>, tensor<2x5x3xf32>)
  return
}

// -----

func.func @narrow_final_state(%x: tensor<2x7x5xf32>, %delta: tensor<2x7x5xf32>, %a: tensor<5x3xf32>, %p: tensor<2x7x3xf32>, %q: tensor<2x7x3xf32>) {
  // expected-error @+1 {{of f32 or f64 values, but got 'tensor<2x5x3xf16>'}}
  %y:2 = fused.selective_scan %x, %delta, %a, %p, %q : (tensor<2x7x5xf32>, tensor<2x7x5xf32>, tensor<5x3xf32>, tensor<2x7x3xf32>, tensor<2x7x3xf32>) -> (tensor<2x7x5xf32>, tensor<2x5x3xf16>)
  return
}

// -----

func.func @delta_key(%q: tensor<2x7x3x4xf32>, %k: tensor<2x7x3x5xf32>, %v: tensor<2x7x3x4xf32>, %g: tensor<2x7x3xf32>, %beta: tensor<2x7x3xf32>) {
  // expected-error @+1 {{expected 'key' to be [B, S, H, N] with N = 4 as in 'query', found tensor<2x7x3x5xf32>}}
  %y:2 = fused.gated_delta_net %q, %k, %v, %g, %beta : (tensor<2x7x3x4xf32>, tensor<2x7x3x5xf32>, tensor<2x7x3x4xf32>, tensor<2x7x3xf32>, tensor<2x7x3xf32>) -> (tensor<2x7x3x4xf32>, tensor<2x3x4x4xf32>)
  return
}

// -----

func.func @delta_gate(%q: tensor<2x7x3x4xf32>, %k: tensor<2x7x3x4xf32>, %v: tensor<2x7x3x4xf32>, %g: tensor<2x7xf32>, %beta: tensor<2x7x3xf32>) {
  // expected-error @+1 {{expected 'gate' to be [B, S, H], found tensor<2x7xf32>}}
  %y:2 = fused.gated_delta_net %q, %k, %v, %g, %beta : (tensor<2x7x3x4xf32>, tensor<2x7x3x4xf32>, tensor<2x7x3x4xf32>, tensor<2x7xf32>, tensor<2x7x3xf32>) -> (tensor<2x7x3x4xf32>, tensor<2x3x4x4xf32>)
  return
}

// -----

func.func @cos_without_sin(%x: tensor<2x5x8xf32>, %wqkv: tensor<8x24xf32>, %wout: tensor<8x8xf32>, %cos: tensor<5x2xf32>) {
  // expected-error @+1 {{expected both 'cos' and 'sin', found only one}}
  %y = "fused.attention_block"(%x, %wqkv, %wout, %cos) <{heads = 2, operandSegmentSizes = array<i32: 1, 1, 0, 1, 0, 0, 1, 0>}>
      : (tensor<2x5x8xf32>, tensor<8x24xf32>, tensor<8x8xf32>, tensor<5x2xf32>) -> tensor<2x5x8xf32>
  return
}
