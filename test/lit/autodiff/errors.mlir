// RUN: frit-opt %s --split-input-file --allow-unregistered-dialect --vjp --verify-diagnostics
// RUN: frit-opt %s --split-input-file --allow-unregistered-dialect --jvp --verify-diagnostics

func.func @unknown_op(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'other.sort' has no derivative, but a result depends through it on an argument that is differentiated}}
  %y = "other.sort"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @in_a_scan(%x: tensor<4xf32>, %h: tensor<f32>) -> tensor<f32> {
  %last = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<4xf32>, tensor<f32>) -> tensor<f32> {
    // expected-error @+1 {{'other.step' has no derivative}}
    %next = "other.step"(%s, %xt) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    axis.yield %next : tensor<f32>
  }
  return %last : tensor<f32>
}

// -----

func.func @through_the_bits(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    %bits = arith.bitcast %a : f32 to i32
    %mask = arith.constant 0x7fffffff : i32
    %kept = arith.andi %bits, %mask : i32
    // expected-error @+1 {{'arith.bitcast' has no derivative}}
    %b = arith.bitcast %kept : i32 to f32
    pw.yield %b : f32
  }
  return %y : tensor<4xf32>
}

// -----

// The op only chooses what is read, so no derivative goes through it.
func.func @off_the_path(%x: tensor<4xf32>) -> tensor<4xf32> {
  %sorted = "other.sort"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %y = pw.map (%a = %x, %b = %sorted) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
    %less = arith.cmpf olt, %a, %b : f32
    %zero = arith.constant 0.0 : f32
    %c = arith.select %less, %a, %zero : f32
    pw.yield %c : f32
  }
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{cannot differentiate @integers: it has no float argument}}
func.func @integers(%x: tensor<4xi32>) -> tensor<4xi32> {
  return %x : tensor<4xi32>
}

// -----

// expected-error @+1 {{@called is in use, so its derivative cannot replace it}}
func.func @called(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
func.func private @caller(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = func.call @called(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
