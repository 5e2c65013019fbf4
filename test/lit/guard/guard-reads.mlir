// RUN: frit-opt %s --guard-reads | FileCheck %s

!table = tensor<10xf32>
!ids = tensor<4xi32>
!rows = tensor<4xf32>
!mask = tensor<4xi1>

// CHECK-LABEL: @discarded
// CHECK: %[[CLAMPED:.*]] = pw.map
// CHECK: arith.minsi
// CHECK: arith.maxsi
// CHECK: view.gather %{{.*}}[%[[CLAMPED]]] axes [0] {view.strict}
// CHECK: %[[CHECKED:.*]] = pw.check {{.*}} else out_of_range
// CHECK-NEXT: arith.select %{{.*}}, %[[CHECKED]]
func.func @discarded(%table: !table, %ids: !ids, %keep: !mask) -> !rows {
  %rows = view.gather %table[%ids] axes [0] : (!table, !ids) -> !rows
  %y = pw.map (%a = %rows, %k = %keep) : (!rows, !mask) -> !rows {
    %zero = arith.constant 0.0 : f32
    %c = arith.select %k, %a, %zero : f32
    pw.yield %c : f32
  }
  return %y : !rows
}

// CHECK-LABEL: @returned_too
// CHECK-NEXT: view.gather %arg0[%arg1]
// CHECK-NOT: pw.check
func.func @returned_too(%table: !table, %ids: !ids, %keep: !mask) -> (!rows, !rows) {
  %rows = view.gather %table[%ids] axes [0] : (!table, !ids) -> !rows
  %y = pw.map (%a = %rows, %k = %keep) : (!rows, !mask) -> !rows {
    %zero = arith.constant 0.0 : f32
    %c = arith.select %k, %a, %zero : f32
    pw.yield %c : f32
  }
  return %y, %rows : !rows, !rows
}

// CHECK-LABEL: @strict
// CHECK-NEXT: view.gather %arg0[%arg1]
// CHECK-NOT: pw.check
func.func @strict(%table: !table, %ids: !ids, %keep: !mask) -> !rows {
  %rows = view.gather %table[%ids] axes [0] {view.strict} : (!table, !ids) -> !rows
  %y = pw.map (%a = %rows, %k = %keep) : (!rows, !mask) -> !rows {
    %zero = arith.constant 0.0 : f32
    %c = arith.select %k, %a, %zero : f32
    pw.yield %c : f32
  }
  return %y : !rows
}
