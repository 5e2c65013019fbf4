// RUN: frit-opt %s --set-target=spec=cuda:sm_90a --split-scans | FileCheck %s

// CHECK-LABEL: func @cumulative_sum(
// CHECK: %[[TOTALS:.+]] = axis.reduce sum %{{.+}} axes [1] : (tensor<64x128xf32>)
// CHECK: %[[STARTS:.+]]:2 = axis.scan axis 0 (%{{.+}} = %[[TOTALS]]) init (%{{.+}} = %arg1)
// CHECK: axis.scan axis 1 (%{{.+}}) init (%{{.+}} = %[[STARTS]]#0) : (tensor<64x128xf32>, tensor<64xf32>)
// CHECK: return %{{.+}}, %[[STARTS]]#1
func.func @cumulative_sum(%x: tensor<8192xf32>, %h: tensor<f32>) -> (tensor<8192xf32>, tensor<f32>) {
  %y:2 = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<8192xf32>, tensor<f32>) -> (tensor<8192xf32>, tensor<f32>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<f32>, tensor<f32>) -> tensor<f32> {
      %c = arith.addf %a, %b : f32
      pw.yield %c : f32
    }
    axis.yield %next, %next : tensor<f32>, tensor<f32>
  }
  return %y#0, %y#1 : tensor<8192xf32>, tensor<f32>
}

// CHECK-LABEL: func @backwards_pads_the_front(
// CHECK: view.pad %{{.+}} low [63] high [0]
// CHECK: axis.reduce max
// CHECK: axis.scan reverse axis 0
// CHECK: axis.scan reverse axis 1
// CHECK: view.narrow %{{.+}} axis 0 start 63 size 8193
func.func @backwards_pads_the_front(%x: tensor<8193xi32>, %h: tensor<i32>) -> (tensor<8193xi32>, tensor<i32>) {
  %y:2 = axis.scan reverse axis 0 (%xt = %x) init (%s = %h) : (tensor<8193xi32>, tensor<i32>) -> (tensor<8193xi32>, tensor<i32>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<i32>, tensor<i32>) -> tensor<i32> {
      %c = arith.maxsi %b, %a : i32
      pw.yield %c : i32
    }
    axis.yield %next, %next : tensor<i32>, tensor<i32>
  }
  return %y#0, %y#1 : tensor<8193xi32>, tensor<i32>
}

// CHECK-LABEL: func @run_time_length(
// CHECK: axis.reduce product %{{.+}} axes [1] : (tensor<256x?xi32>)
func.func @run_time_length(%x: tensor<?xi32>, %h: tensor<i32>) -> (tensor<?xi32>, tensor<i32>) {
  %y:2 = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<?xi32>, tensor<i32>) -> (tensor<?xi32>, tensor<i32>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<i32>, tensor<i32>) -> tensor<i32> {
      %c = arith.muli %a, %b : i32
      pw.yield %c : i32
    }
    axis.yield %next, %next : tensor<i32>, tensor<i32>
  }
  return %y#0, %y#1 : tensor<?xi32>, tensor<i32>
}

// No chunk's product is formed by itself, since it could overflow.
// CHECK-LABEL: func @product_of_floats(
// CHECK-NOT: axis.reduce
// CHECK: axis.scan axis 1 {{.*}} -> (tensor<?xf32>, tensor<?xi32>)
// CHECK-NOT: axis.reduce
// CHECK: return
func.func @product_of_floats(%x: tensor<?xf32>, %h: tensor<f32>) -> (tensor<?xf32>, tensor<f32>) {
  %y:2 = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<?xf32>, tensor<f32>) -> (tensor<?xf32>, tensor<f32>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<f32>, tensor<f32>) -> tensor<f32> {
      %c = arith.mulf %a, %b : f32
      pw.yield %c : f32
    }
    axis.yield %next, %next : tensor<f32>, tensor<f32>
  }
  return %y#0, %y#1 : tensor<?xf32>, tensor<f32>
}

// CHECK-LABEL: func @short(
// CHECK-NEXT: axis.scan axis 0
// CHECK-NOT: axis.scan
func.func @short(%x: tensor<100xf32>, %h: tensor<f32>) -> (tensor<100xf32>, tensor<f32>) {
  %y:2 = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<100xf32>, tensor<f32>) -> (tensor<100xf32>, tensor<f32>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<f32>, tensor<f32>) -> tensor<f32> {
      %c = arith.addf %a, %b : f32
      pw.yield %c : f32
    }
    axis.yield %next, %next : tensor<f32>, tensor<f32>
  }
  return %y#0, %y#1 : tensor<100xf32>, tensor<f32>
}

// CHECK-LABEL: func @wide_state(
// CHECK-NEXT: axis.scan axis 0
// CHECK-NOT: axis.scan
func.func @wide_state(%x: tensor<8192x65536xf32>, %h: tensor<65536xf32>) -> (tensor<8192x65536xf32>, tensor<65536xf32>) {
  %y:2 = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<8192x65536xf32>, tensor<65536xf32>) -> (tensor<8192x65536xf32>, tensor<65536xf32>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<65536xf32>, tensor<65536xf32>) -> tensor<65536xf32> {
      %c = arith.addf %a, %b : f32
      pw.yield %c : f32
    }
    axis.yield %next, %next : tensor<65536xf32>, tensor<65536xf32>
  }
  return %y#0, %y#1 : tensor<8192x65536xf32>, tensor<65536xf32>
}

// CHECK-LABEL: func @not_associative(
// CHECK-NEXT: axis.scan axis 0
// CHECK-NOT: axis.scan
func.func @not_associative(%x: tensor<8192xf32>, %h: tensor<f32>) -> (tensor<8192xf32>, tensor<f32>) {
  %y:2 = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<8192xf32>, tensor<f32>) -> (tensor<8192xf32>, tensor<f32>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<f32>, tensor<f32>) -> tensor<f32> {
      %c = arith.subf %a, %b : f32
      pw.yield %c : f32
    }
    axis.yield %next, %next : tensor<f32>, tensor<f32>
  }
  return %y#0, %y#1 : tensor<8192xf32>, tensor<f32>
}

// CHECK-LABEL: func @term_reads_the_state(
// CHECK-NEXT: axis.scan axis 0
// CHECK-NOT: axis.scan
func.func @term_reads_the_state(%x: tensor<8192xf32>, %h: tensor<f32>) -> (tensor<8192xf32>, tensor<f32>) {
  %y:2 = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<8192xf32>, tensor<f32>) -> (tensor<8192xf32>, tensor<f32>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<f32>, tensor<f32>) -> tensor<f32> {
      %d = arith.mulf %a, %b : f32
      %c = arith.addf %a, %d : f32
      pw.yield %c : f32
    }
    axis.yield %next, %next : tensor<f32>, tensor<f32>
  }
  return %y#0, %y#1 : tensor<8192xf32>, tensor<f32>
}

// CHECK-LABEL: func @state_rounds_to_16_bits(
// CHECK-NEXT: axis.scan axis 0
// CHECK-NOT: axis.scan
func.func @state_rounds_to_16_bits(%x: tensor<8192xf16>, %h: tensor<f16>) -> (tensor<8192xf16>, tensor<f16>) {
  %y:2 = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<8192xf16>, tensor<f16>) -> (tensor<8192xf16>, tensor<f16>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<f16>, tensor<f16>) -> tensor<f16> {
      %c = arith.addf %a, %b : f16
      pw.yield %c : f16
    }
    axis.yield %next, %next : tensor<f16>, tensor<f16>
  }
  return %y#0, %y#1 : tensor<8192xf16>, tensor<f16>
}
