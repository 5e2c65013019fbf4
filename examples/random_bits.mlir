// Dropout with the probability 1/2: the sign of a random word chooses. The bits are never stored.
//
//   frit-run examples/random_bits.mlir --check --report

func.func @main(%x: tensor<33x100xf32> {frit.name = "x"}, %key: tensor<2xi32> {frit.name = "key"})
    -> (tensor<33x100xf32> {frit.name = "y"}) {
  %bits, %unused = fused.random_bits %key sizes [33, 100]
      : (tensor<2xi32>) -> (tensor<33x100xi32>, tensor<33x100xi32>)
  %y = pw.map (%a = %x, %word = %bits)
      : (tensor<33x100xf32>, tensor<33x100xi32>) -> tensor<33x100xf32> {
    %none = arith.constant 0 : i32
    %zero = arith.constant 0.0 : f32
    %keep = arith.cmpi slt, %word, %none : i32
    %twice = arith.addf %a, %a : f32
    %kept = arith.select %keep, %twice, %zero : f32
    pw.yield %kept : f32
  }
  return %y : tensor<33x100xf32>
}
