// RUN: frit-opt %s --split-input-file --verify-diagnostics

func.func @element_type(%x: tensor<4xui8>, %s: i8) {
  // expected-error @+1 {{values, but got 'tensor<4xui8>'}}
  %y = pw.map (%a = %x) : (tensor<4xui8>) -> tensor<4xui8> {
    pw.yield %s : i8
  }
  return
}

// -----

func.func @too_many_elements() {
  // expected-error @+1 {{at most 2^48 elements}}
  %y = pw.iota [2] axis 0 : tensor<4294967296x4294967296xf32>
  return
}

// -----

func.func @encoding() {
  // expected-error @+1 {{no encoding}}
  %y = pw.iota [2] axis 0 : tensor<2xf32, "packed">
  return
}

// -----

func.func @map_without_results(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected at least one result, found none}}
  pw.map (%a = %x) : (tensor<4xf32>) -> () {
    pw.yield
  }
  return
}

// -----

func.func @map_fills_dynamic_shape(%s: f32) {
  // expected-error @+1 {{expected static results, since there are no inputs, found 'tensor<?xf32>'}}
  %y = pw.map () : () -> tensor<?xf32> {
    pw.yield %s : f32
  }
  return
}

// -----

func.func @map_rank(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected the inputs and results to have one rank, found 'tensor<4xf32>' and 'tensor<4x1xf32>'}}
  %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4x1xf32> {
    pw.yield %a : f32
  }
  return
}

// -----

func.func @map_extent(%x: tensor<?xf32>, %w: tensor<4xf32>) {
  // expected-error @+1 {{expected the inputs and results to agree on axis 0, found 'tensor<4xf32>' and 'tensor<5xf32>'}}
  %y = pw.map (%a = %x, %b = %w) : (tensor<?xf32>, tensor<4xf32>) -> tensor<5xf32> {
    pw.yield %a : f32
  }
  return
}

// -----

func.func @map_input_types(%x: tensor<4xf32>) {
  // expected-error @+1 {{number of operands and types do not match}}
  %y = pw.map (%a = %x) : () -> tensor<4xf32> {
    pw.yield %a : f32
  }
  return
}

// -----

func.func @map_argument_count(%x: tensor<4xf32>, %s: f32) {
  // expected-error @+1 {{expected 1 body arguments, found 0}}
  %y = "pw.map"(%x) ({
    pw.yield %s : f32
  }) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @map_argument_type(%x: tensor<4xf32>, %s: f32) {
  // expected-error @+1 {{expected body argument #0 to have type 'f32', found 'f16'}}
  %y = "pw.map"(%x) ({
  ^bb0(%a: f16):
    pw.yield %s : f32
  }) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @map_yield_count(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected 1 yielded values, found 2}}
  %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    pw.yield %a, %a : f32, f32
  }
  return
}

// -----

func.func @map_yield_type(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected yielded value #0 to have type 'f16', found 'f32'}}
  %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4xf16> {
    pw.yield %a : f32
  }
  return
}

// -----

func.func @map_empty_body(%x: tensor<4xf32>) {
  // expected-error @+1 {{expects a non-empty block}}
  %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {}
  return
}

// -----

func.func @map_terminator(%x: tensor<4xf32>) {
  %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    // expected-error @+1 {{block with no terminator}}
    %b = arith.negf %a : f32
  }
  return
}

// -----

func.func @map_holds_other_op(%x: tensor<4xf32>, %i: index) {
  %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    // expected-error @+1 {{expected only arith and math ops in a map, found 'tensor.extract'}}
    %b = tensor.extract %x[%i] : tensor<4xf32>
    pw.yield %b : f32
  }
  return
}

// -----

func.func @map_holds_tensor_op(%x: tensor<4xf32>) {
  %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    // expected-error @+1 {{expected only scalars of a tensor element type or index in a map, found 'tensor<4xf32>'}}
    %b = arith.negf %x : tensor<4xf32>
    pw.yield %a : f32
  }
  return
}

// -----

func.func @map_holds_odd_integer(%x: tensor<4xi8>) {
  %y = pw.map (%a = %x) : (tensor<4xi8>) -> tensor<4xi8> {
    // expected-error @+1 {{expected only scalars of a tensor element type or index in a map, found 'i3'}}
    %b = arith.trunci %a : i8 to i3
    pw.yield %a : i8
  }
  return
}

// -----

func.func @map_fast_math(%x: tensor<4xf32>) {
  %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    // expected-error @+1 {{expected no fast-math flag but afn and arcp in a map, found #arith.fastmath<contract>}}
    %b = arith.mulf %a, %a fastmath<contract> : f32
    pw.yield %b : f32
  }
  return
}

// -----

func.func @map_overflow_flag(%x: tensor<4xi32>) {
  %y = pw.map (%a = %x) : (tensor<4xi32>) -> tensor<4xi32> {
    // expected-error @+1 {{expected no overflow flag in a map, where integers wrap, found #arith.overflow<nsw>}}
    %b = arith.addi %a, %a overflow<nsw> : i32
    pw.yield %b : i32
  }
  return
}

// -----

func.func @iota_axis() {
  // expected-error @+1 {{expected axis in [0, 1), found 1}}
  %y = pw.iota [4] axis 1 : tensor<4xi32>
  return
}

// -----

func.func @iota_negative_size() {
  // expected-error @+1 {{expected sizes to be at least 0, found -4}}
  %y = pw.iota [-4] axis 0 : tensor<?xi32>
  return
}

// -----

func.func @iota_of_i1() {
  // expected-error @+1 {{expected floats or integers of 8 to 64 bits, found 'i1'}}
  %y = pw.iota [2] axis 0 : tensor<2xi1>
  return
}

// -----

func.func @iota_result() {
  // expected-error @+1 {{expected the result to have type 'tensor<4xi32>', found 'tensor<5xi32>'}}
  %y = pw.iota [4] axis 0 : tensor<5xi32>
  return
}

// -----

func.func @check_outside_a_map(%x: f32, %ok: i1) {
  // expected-error @+1 {{expects parent op 'pw.map'}}
  %y = pw.check %x if %ok else "no" : f32
  return
}
