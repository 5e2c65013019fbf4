// The source of module.frit, compiled with --no-fuse. It has a constant, a scalar, run-time sizes
// and a check of them, an index from data, a donated argument and a workspace.
//
//   total += scale * x + sum(table[ids])

func.func @main(%ids: tensor<?xi32> {frit.name = "ids"}, %x: tensor<?xf32> {frit.name = "x"},
                %scale: f32 {frit.name = "scale"},
                %total: tensor<?xf32> {frit.name = "total", frit.donated})
    -> (tensor<?xf32> {frit.name = "total"}) {
  %table = arith.constant dense<[1.0, 10.0, 100.0]> : tensor<3xf32>
  %rows = view.gather %table[%ids] axes [0] : (tensor<3xf32>, tensor<?xi32>) -> tensor<?xf32>
  %sum = axis.reduce sum %rows axes [0] : (tensor<?xf32>) -> tensor<f32>
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %sums = view.expand %sum to [%n] : tensor<f32> -> tensor<?xf32>
  %next = pw.map (%t = %total, %a = %x, %s = %sums)
      : (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32> {
    %0 = arith.mulf %a, %scale : f32
    %1 = arith.addf %0, %s : f32
    %2 = arith.addf %t, %1 : f32
    pw.yield %2 : f32
  }
  return %next : tensor<?xf32>
}
