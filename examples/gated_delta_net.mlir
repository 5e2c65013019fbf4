// The gated delta rule over 64 steps, from a state of zeros.
//
//   frit-run examples/gated_delta_net.mlir --check --report

func.func @main(
    %q: tensor<2x64x4x32xf32> {frit.name = "q"},
    %k: tensor<2x64x4x32xf32> {frit.name = "k", seed.std = 0.17},
    %v: tensor<2x64x4x32xf32> {frit.name = "v"},
    %g: tensor<2x64x4xf32> {frit.name = "g", seed.range = [-0.2, 0.0]},
    %beta: tensor<2x64x4xf32> {frit.name = "beta", seed.range = [0.0, 1.0]})
    -> (tensor<2x64x4x32xf32> {frit.name = "y"},
        tensor<2x4x32x32xf32> {frit.name = "m"}) {
  %y, %m = fused.gated_delta_net %q, %k, %v, %g, %beta
      : (tensor<2x64x4x32xf32>, tensor<2x64x4x32xf32>, tensor<2x64x4x32xf32>,
         tensor<2x64x4xf32>, tensor<2x64x4xf32>)
      -> (tensor<2x64x4x32xf32>, tensor<2x4x32x32xf32>)
  return %y, %m : tensor<2x64x4x32xf32>, tensor<2x4x32x32xf32>
}
