// Causal attention in upstream's dialects, as a frontend would write it.
!heads = tensor<2x6x4xf32>
!scores = tensor<2x6x6xf32>
#same = affine_map<(h, i, j) -> (h, i, j)>
#row = affine_map<(h, i, j) -> (h, i)>

func.func @main(%q: !heads, %k: !heads, %v: !heads) -> tensor<6x8xf32> {
  %zero = arith.constant 0.0 : f32
  %half = arith.constant 0.5 : f32
  %least = arith.constant 0xFF800000 : f32
  %e0 = tensor.empty() : tensor<2x4x6xf32>
  %kt = linalg.transpose ins(%k : !heads) outs(%e0 : tensor<2x4x6xf32>) permutation = [0, 2, 1]
  %e1 = tensor.empty() : !scores
  %z1 = linalg.fill ins(%zero : f32) outs(%e1 : !scores) -> !scores
  %s = linalg.batch_matmul ins(%q, %kt : !heads, tensor<2x4x6xf32>) outs(%z1 : !scores) -> !scores
  %masked = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%s : !scores) outs(%e1 : !scores) {
  ^bb0(%x: f32, %out: f32):
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %kept = arith.cmpi sle, %j, %i : index
    %scaled = arith.mulf %x, %half : f32
    %y = arith.select %kept, %scaled, %least : f32
    linalg.yield %y : f32
  } -> !scores

  %e2 = tensor.empty() : tensor<2x6xf32>
  %low = linalg.fill ins(%least : f32) outs(%e2 : tensor<2x6xf32>) -> tensor<2x6xf32>
  %max = linalg.reduce { arith.maximumf } ins(%masked : !scores) outs(%low : tensor<2x6xf32>) dimensions = [2]
  %maxes = linalg.broadcast ins(%max : tensor<2x6xf32>) outs(%e1 : !scores) dimensions = [2]
  %shifted = linalg.sub ins(%masked, %maxes : !scores, !scores) outs(%e1 : !scores) -> !scores
  %exp = math.exp %shifted : !scores
  %z2 = linalg.fill ins(%zero : f32) outs(%e2 : tensor<2x6xf32>) -> tensor<2x6xf32>
  %sum = linalg.reduce { arith.addf } ins(%exp : !scores) outs(%z2 : tensor<2x6xf32>) dimensions = [2]
  %p = linalg.generic {indexing_maps = [#same, #row, #same], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%exp, %sum : !scores, tensor<2x6xf32>) outs(%e1 : !scores) {
  ^bb0(%x: f32, %total: f32, %out: f32):
    %y = arith.divf %x, %total : f32
    linalg.yield %y : f32
  } -> !scores

  %e3 = tensor.empty() : !heads
  %z3 = linalg.fill ins(%zero : f32) outs(%e3 : !heads) -> !heads
  %o = linalg.batch_matmul ins(%p, %v : !scores, !heads) outs(%z3 : !heads) -> !heads
  %e4 = tensor.empty() : tensor<6x2x4xf32>
  %t = linalg.transpose ins(%o : !heads) outs(%e4 : tensor<6x2x4xf32>) permutation = [1, 0, 2]
  %merged = tensor.collapse_shape %t [[0], [1, 2]] : tensor<6x2x4xf32> into tensor<6x8xf32>
  return %merged : tensor<6x8xf32>
}
