// No kernel takes more buffers than the target can bind.
// RUN: frit-opt %s --set-target=spec=vulkan:desktop --fuse-by-class --rangeify | FileCheck %s --check-prefix=ROOMY --implicit-check-not=kernel.call
// RUN: frit-opt %s --set-target=spec=vulkan:desktop,max_buffers=4 --fuse-by-class --rangeify | FileCheck %s --check-prefix=TIGHT
// RUN: frit-run %s --target=cpu,max_buffers=4 --check

// ROOMY-COUNT-3: kernel.call
// TIGHT: kernel.func
// TIGHT-NOT: {{kernel.call .* : (!kernel.buffer<[a-z0-9]+>, ){4}!kernel.buffer}}

!v = tensor<8xf32>

func.func @wide_map(%p: !v, %q: !v, %r: !v, %s: !v, %t: !v) -> !v {
  %y = pw.map (%a = %p, %b = %q, %c = %r, %d = %s, %e = %t) : (!v, !v, !v, !v, !v) -> !v {
    %0 = arith.addf %a, %b : f32
    %1 = arith.mulf %c, %d : f32
    %2 = arith.subf %0, %1 : f32
    %3 = arith.addf %2, %e : f32
    pw.yield %3 : f32
  }
  return %y : !v
}

func.func @wide_concat(%p: !v, %q: !v, %r: !v, %s: !v, %t: !v) -> tensor<40xf32> {
  %y = view.concat %p, %q, %r, %s, %t axis 0 : (!v, !v, !v, !v, !v) -> tensor<40xf32>
  return %y : tensor<40xf32>
}

// The status word is a buffer too.
func.func @gather(%p: !v, %q: !v, %i: tensor<8xi32>) -> !v {
  %g = view.gather %p[%i] axes [0] : (!v, tensor<8xi32>) -> !v
  %y = pw.map (%a = %g, %b = %q) : (!v, !v) -> !v { %0 = arith.addf %a, %b : f32  pw.yield %0 : f32 }
  return %y : !v
}
