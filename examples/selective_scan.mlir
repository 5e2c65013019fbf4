// Mamba's recurrence over 64 steps, continuing from the state `h0`.
//
//   frit-run examples/selective_scan.mlir --check --report

func.func @main(
    %x: tensor<2x64x96xf32> {frit.name = "x"},
    %delta: tensor<2x64x96xf32> {frit.name = "delta", seed.range = [0.01, 0.5]},
    %a: tensor<96x16xf32> {frit.name = "a", seed.range = [-2.0, -0.1]},
    %p: tensor<2x64x16xf32> {frit.name = "p"},
    %q: tensor<2x64x16xf32> {frit.name = "q"},
    %h0: tensor<2x96x16xf32> {frit.name = "h0"})
    -> (tensor<2x64x96xf32> {frit.name = "y"},
        tensor<2x96x16xf32> {frit.name = "h"}) {
  %y, %h = fused.selective_scan %x, %delta, %a, %p, %q state %h0
      : (tensor<2x64x96xf32>, tensor<2x64x96xf32>, tensor<96x16xf32>,
         tensor<2x64x16xf32>, tensor<2x64x16xf32>, tensor<2x96x16xf32>)
      -> (tensor<2x64x96xf32>, tensor<2x96x16xf32>)
  return %y, %h : tensor<2x64x96xf32>, tensor<2x96x16xf32>
}
