// Only attention whose head size is a run-time value gets copies.
// RUN: frit-opt %s --bound-heads=remarks --verify-diagnostics | FileCheck %s

!any = tensor<?x4x?x?xf16>

// CHECK-LABEL: @hinted
// CHECK: fused.attention {{.*}} -> tensor<?x4x?x64xf16>
// CHECK: fused.attention {{.*}} -> tensor<?x4x?x256xf16>
// CHECK: fused.attention {{.*}} -> tensor<?x4x?x?xf16>
// CHECK: view.concat
func.func @hinted(%q: !any {frit.hints = array<i64: 2, 900, 48>}) -> !any {
  // expected-remark @below {{gave this attention a copy for heads of at most 64, 256}}
  %y = fused.attention %q, %q, %q causal : (!any, !any, !any) -> !any
  return %y : !any
}

// CHECK-LABEL: @fixed
// CHECK-NEXT: fused.attention
// CHECK-NEXT: return
func.func @fixed(%q: !any {frit.hints = array<i64: 2, 900, 48>, frit.fixed_axes = array<i64: 3>}) -> !any {
  %y = fused.attention %q, %q, %q causal : (!any, !any, !any) -> !any
  return %y : !any
}
