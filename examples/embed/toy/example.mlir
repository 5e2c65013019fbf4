// One kernel: y = exp(roll(x)) * x.
func.func @main(%x: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %rolled = toy.roll %x by 3 : tensor<3x8xf32>
  %e = math.exp %rolled : tensor<3x8xf32>
  %y = arith.mulf %e, %x : tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}
