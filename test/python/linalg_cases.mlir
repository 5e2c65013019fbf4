// One result for each rule of the import that the examples and the export do not reach.
!x = tensor<?x6xf32>
!w = tensor<6x6xf32>
!v = tensor<6xf32>

func.func @main(%x: !x, %w: !w, %v: !v) -> (!x, !v, !v, !v, !v, !w, !w, !v, tensor<?x2xf32>, !w, tensor<2xf32>, !x) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %two = arith.constant 2.0 : f32
  %n = tensor.dim %x, %c0 : !x

  // A product that adds to its destination.
  %product = linalg.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x

  // A diagonal, a reversal, a remainder and a scalar operand.
  %maps = linalg.generic {iterator_types = ["parallel"], indexing_maps = [
        affine_map<(i) -> (i, i)>, affine_map<(i) -> (5 - i, 2)>, affine_map<(i) -> (i mod 4)>,
        affine_map<(i) -> ()>, affine_map<(i) -> (i)>]}
      ins(%w, %w, %v, %two : !w, !w, !v, f32) outs(%v : !v) {
  ^bb0(%a: f32, %b: f32, %c: f32, %d: f32, %out: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = math.fma %c, %d, %0 : f32
    %2 = arith.subf %1, %out : f32
    linalg.yield %2 : f32
  } -> !v

  // A reduction that is not associative, with two states.
  %horner, %last = linalg.generic {iterator_types = ["reduction", "parallel"], indexing_maps = [
        affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j)>]}
      ins(%x : !x) outs(%v, %v : !v, !v) {
  ^bb0(%a: f32, %s: f32, %t: f32):
    %0 = math.fma %s, %t, %a : f32
    linalg.yield %0, %a : f32, f32
  } -> (!v, !v)

  // A maximum that skips the NaN of negative elements.
  %roots = math.sqrt %x : !x
  %low = arith.constant dense<0.25> : !v
  %max = linalg.reduce { arith.maxnumf } ins(%roots : !x) outs(%low : !v) dimensions = [0]

  // Slices with steps, with a dropped axis, and with a start from data.
  %piece = tensor.extract_slice %w[1, 0] [2, 3] [3, 1] : !w to tensor<2x3xf32>
  %strided = tensor.insert_slice %piece into %w[2, 1] [2, 3] [1, 2] : tensor<2x3xf32> into !w
  %column = tensor.insert_slice %v into %w[0, 4] [6, 1] [1, 1] : !v into !w
  %first = tensor.extract %v[%c0] : !v
  %isSmall = arith.cmpf olt, %first, %two : f32
  %start = arith.select %isSmall, %c1, %c0 : index
  %row = tensor.extract_slice %w[%start, 0] [1, 6] [1, 1] : !w to !v

  %rows = affine.apply affine_map<()[n] -> (n * 3)>()[%n]
  %shape = arith.constant 2 : index
  %sizes = tensor.from_elements %rows, %shape : tensor<2xindex>
  %pairs = tensor.reshape %x(%sizes) : (!x, tensor<2xindex>) -> tensor<?x2xf32>

  %generated = tensor.generate {
  ^bb0(%i: index, %j: index):
    %k = affine.min affine_map<(i, j) -> (i + j, 5)>(%i, %j)
    %e = tensor.extract %v[%k] : !v
    tensor.yield %e : f32
  } : !w
  %listed = tensor.from_elements %first, %two : tensor<2xf32>
  %splat = tensor.splat %first[%n] : !x

  return %product, %maps, %horner, %last, %max, %strided, %column, %row, %pairs, %generated, %listed, %splat
      : !x, !v, !v, !v, !v, !w, !w, !v, tensor<?x2xf32>, !w, tensor<2xf32>, !x
}
