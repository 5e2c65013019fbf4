// RUN: frit-opt %s --split-input-file --verify-diagnostics

func.func @reduce_nothing() {
  // expected-error @+1 {{expected at least one input, found none}}
  axis.reduce sum axes [] : () -> ()
  return
}

// -----

func.func @reduce_result_count(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected one result for each of 2 inputs, found 1}}
  %y = axis.reduce sum %x, %x axes [0] : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
  return
}

// -----

func.func @reduce_shapes(%x: tensor<4xf32>, %w: tensor<5xf32>) {
  // expected-error @+1 {{expected the inputs to agree on axis 0, found 'tensor<4xf32>' and 'tensor<5xf32>'}}
  %y:2 = axis.reduce sum %x, %w axes [0] : (tensor<4xf32>, tensor<5xf32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func @reduce_axis(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected axes in [0, 1), found 1}}
  %y = axis.reduce sum %x axes [1] : (tensor<4xf32>) -> tensor<f32>
  return
}

// -----

func.func @reduce_axis_order(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{expected axes in increasing order, found [1, 0]}}
  %y = axis.reduce argmax %x axes [1, 0] : (tensor<4x4xf32>) -> tensor<i64>
  return
}

// -----

func.func @reduce_sum_of_i1(%x: tensor<4xi1>) {
  // expected-error @+1 {{expected floats or integers of 8 to 64 bits for 'sum', found 'i1'}}
  %y = axis.reduce sum %x axes [0] : (tensor<4xi1>) -> tensor<i1>
  return
}

// -----

func.func @reduce_any_of_i8(%x: tensor<4xi8>) {
  // expected-error @+1 {{expected i1 for 'any', found 'i8'}}
  %y = axis.reduce any %x axes [0] : (tensor<4xi8>) -> tensor<i8>
  return
}

// -----

func.func @reduce_unsigned_floats(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected integers of 8 to 64 bits for 'uargmin', found 'f32'}}
  %y = axis.reduce uargmin %x axes [0] : (tensor<4xf32>) -> tensor<i64>
  return
}

// -----

func.func @reduce_narrows(%x: tensor<4xf16>) {
  // expected-error @+1 {{expected result elements of type 'f16' or a wider one of its kind, found 'bf16'}}
  %y = axis.reduce sum %x axes [0] : (tensor<4xf16>) -> tensor<bf16>
  return
}

// -----

func.func @reduce_changes_kind(%x: tensor<4xi8>) {
  // expected-error @+1 {{expected result elements of type 'i8' or a wider one of its kind, found 'f32'}}
  %y = axis.reduce sum %x axes [0] : (tensor<4xi8>) -> tensor<f32>
  return
}

// -----

func.func @reduce_position_type(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected result #0 to have type 'tensor<i64>', found 'tensor<i32>'}}
  %y = axis.reduce argmax %x axes [0] : (tensor<4xf32>) -> tensor<i32>
  return
}

// -----

func.func @reduce_keeps_axis(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{expected result #0 to have type 'tensor<2xf32>', found 'tensor<2x1xf32>'}}
  %y = axis.reduce max %x axes [1] : (tensor<2x4xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @contract_axis(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected rhs axes in [0, 1), found 1}}
  %y = axis.contract %x, %x over [0] x [1] : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
  return
}

// -----

func.func @contract_batch_axis_too(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{expected lhs axes to be distinct, found 0 twice}}
  %y = axis.contract %x, %x batch [0] x [0] over [0] x [1] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @contract_pair_count(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{expected as many batch axes on each side, found 1 and 0}}
  %y = axis.contract %x, %x batch [0] x [] over [1] x [1] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @contract_extent(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{expected contracted axes 1 and 0 to have one extent, found 4 and 2}}
  %y = axis.contract %x, %x over [1] x [0] : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @contract_element_types(%x: tensor<4xf32>, %w: tensor<4xf16>) {
  // expected-error @+1 {{expected the operands to have one element type, found 'f32' and 'f16'}}
  %y = axis.contract %x, %w over [0] x [0] : (tensor<4xf32>, tensor<4xf16>) -> tensor<f32>
  return
}

// -----

func.func @contract_i1(%x: tensor<4xi1>) {
  // expected-error @+1 {{expected floats or integers of 8 to 64 bits for 'sum', found 'i1'}}
  %y = axis.contract %x, %x over [0] x [0] : (tensor<4xi1>, tensor<4xi1>) -> tensor<i1>
  return
}

// -----

func.func @contract_narrows(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected result elements of type 'f32' or a wider one of its kind, found 'f16'}}
  %y = axis.contract %x, %x over [0] x [0] : (tensor<4xf32>, tensor<4xf32>) -> tensor<f16>
  return
}

// -----

func.func @contract_result(%x: tensor<2x4xf32>, %w: tensor<4x3xf32>) {
  // expected-error @+1 {{expected the result to have type 'tensor<2x3xf32>', found 'tensor<3x2xf32>'}}
  %y = axis.contract %x, %w over [1] x [0] : (tensor<2x4xf32>, tensor<4x3xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @scan_without_inputs(%h: tensor<f32>) {
  // expected-error @+1 {{expected at least one input, found none}}
  %y = axis.scan axis 0 () init (%s = %h) : (tensor<f32>) -> tensor<f32> {
    axis.yield %s : tensor<f32>
  }
  return
}

// -----

func.func @scan_drops_state(%x: tensor<4xf32>, %h: tensor<f32>) {
  // expected-error @+1 {{expected at least 2 results, found 1}}
  %y = axis.scan axis 0 (%xt = %x) init (%s = %h, %t = %h) : (tensor<4xf32>, tensor<f32>, tensor<f32>) -> tensor<f32> {
    axis.yield %s : tensor<f32>
  }
  return
}

// -----

func.func @scan_axis(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected axis in [0, 1), found 1}}
  %y = axis.scan axis 1 (%xt = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    axis.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @scan_length(%x: tensor<4xf32>, %w: tensor<5xf32>) {
  // expected-error @+1 {{expected the inputs to agree on axis 0, found 4 and 5}}
  %y = axis.scan axis 0 (%xt = %x, %wt = %w) : (tensor<4xf32>, tensor<5xf32>) -> tensor<4xf32> {
    axis.yield %xt : tensor<f32>
  }
  return
}

// -----

func.func @scan_argument_count(%x: tensor<4xf32>, %h: tensor<f32>) {
  // expected-error @+1 {{expected 1 body arguments, found 0}}
  %y = "axis.scan"(%x) ({
    axis.yield %h : tensor<f32>
  }) {axis = 0, operandSegmentSizes = array<i32: 1, 0>} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @scan_argument_type(%x: tensor<4xf32>, %h: tensor<f32>) {
  // expected-error @+1 {{expected body argument #0 to have type 'tensor<f32>', found 'f32'}}
  %y = "axis.scan"(%x) ({
  ^bb0(%xt: f32):
    axis.yield %h : tensor<f32>
  }) {axis = 0, operandSegmentSizes = array<i32: 1, 0>} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @scan_yield_count(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected 1 yielded values, found 2}}
  %y = axis.scan axis 0 (%xt = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    axis.yield %xt, %xt : tensor<f32>, tensor<f32>
  }
  return
}

// -----

func.func @scan_output_rank(%x: tensor<2x4xf32>, %h: tensor<f32>) {
  // expected-error @+1 {{expected output slice #0 to have at least 1 axes, found 'tensor<f32>'}}
  %y = axis.scan axis 1 (%xt = %x) : (tensor<2x4xf32>) -> tensor<4xf32> {
    axis.yield %h : tensor<f32>
  }
  return
}

// -----

func.func @scan_output_type(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{expected output #0 to have type 'tensor<2x4xf32>', found 'tensor<4x2xf32>'}}
  %y = axis.scan axis 1 (%xt = %x) : (tensor<2x4xf32>) -> tensor<4x2xf32> {
    axis.yield %xt : tensor<2xf32>
  }
  return
}

// -----

func.func @scan_state_changes(%x: tensor<4xf32>, %h: tensor<f16>) {
  // expected-error @+1 {{expected next state #0 to have type 'tensor<f16>', found 'tensor<f32>'}}
  %y = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<4xf32>, tensor<f16>) -> tensor<f16> {
    axis.yield %xt : tensor<f32>
  }
  return
}

// -----

func.func @scan_final_state(%x: tensor<4xf32>, %h: tensor<f32>) {
  // expected-error @+1 {{expected final state #0 to have type 'tensor<f32>', found 'tensor<4xf32>'}}
  %y = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32> {
    axis.yield %xt : tensor<f32>
  }
  return
}

// -----

func.func @scatter_updates_shape(%x: tensor<8xf32>, %i: tensor<2xi32>, %u: tensor<3xf32>) {
  // expected-error @+1 {{expected the indices and the elements they move to agree on axis 0, found 'tensor<2xi32>' and 'tensor<3xf32>'}}
  %y = axis.scatter %x[%i] axes [0] with %u : (tensor<8xf32>, tensor<2xi32>, tensor<3xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @scatter_element_type(%x: tensor<8xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{expected the indexed tensor and the elements moved to have one element type, found 'f32' and 'i32'}}
  %y = axis.scatter %x[%i] axes [0] with %i : (tensor<8xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<8xf32>
  return
}

// -----

func.func @scatter_position(%x: tensor<8xi32>) {
  // expected-error @+1 {{expected a combiner that gives a value, found 'argmax'}}
  %y = axis.scatter argmax %x[%x] axes [0] with %x : (tensor<8xi32>, tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32>
  return
}

// -----

func.func @scatter_combiner_type(%x: tensor<8xi32>) {
  // expected-error @+1 {{expected i1 for 'all', found 'i32'}}
  %y = axis.scatter all %x[%x] axes [0] with %x : (tensor<8xi32>, tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32>
  return
}

// -----

func.func @scatter_result(%x: tensor<8xi32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{expected the result to have type 'tensor<8xi32>', found 'tensor<2xi32>'}}
  %y = axis.scatter %x[%i] axes [0] with %i : (tensor<8xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @sort_axis(%x: tensor<8xf32>) {
  // expected-error @+1 {{the axis}}
  %y:2 = axis.sort %x axis 1 : tensor<8xf32> -> tensor<8xf32>, tensor<8xi64>
  return
}

// -----

func.func @sort_unsigned(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected integers for 'unsigned', found 'f32'}}
  %y:2 = axis.sort unsigned %x axis 0 : tensor<8xf32> -> tensor<8xf32>, tensor<8xi64>
  return
}

// -----

func.func @sort_length(%x: tensor<2147483648xi8>) {
  // expected-error @+1 {{expected an axis of at most 2147483647 elements, found 2147483648}}
  %y:2 = axis.sort %x axis 0 first 1 : tensor<2147483648xi8> -> tensor<1xi8>, tensor<1xi64>
  return
}

// -----

func.func @sort_count(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected a count from 0 to 8, found 9}}
  %y:2 = axis.sort %x axis 0 first 9 : tensor<8xf32> -> tensor<9xf32>, tensor<9xi64>
  return
}

// -----

func.func @sort_two_counts(%x: tensor<8xf32>, %k: index) {
  // expected-error @+1 {{expected one count, found a constant and a value}}
  %y:2 = "axis.sort"(%x, %k) {axis = 0, static_count = 2} : (tensor<8xf32>, index) -> (tensor<2xf32>, tensor<2xi64>)
  return
}

// -----

func.func @sort_values(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected the values to have type 'tensor<2xf32>', found 'tensor<8xf32>'}}
  %y:2 = axis.sort %x axis 0 first 2 : tensor<8xf32> -> tensor<8xf32>, tensor<2xi64>
  return
}

// -----

func.func @sort_positions(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected the positions to have type 'tensor<8xi32>', found 'tensor<2xi32>'}}
  %y:2 = axis.sort %x axis 0 : tensor<8xf32> -> tensor<8xf32>, tensor<2xi32>
  return
}
