// A load that does not vary with a loop must not happen if the loop is empty.
// RUN: frit-run %s --check
// RUN: frit-run %s --check --target=vulkan

func.func @the_same_index_at_each_step(%x: tensor<?xf32> {seed.shape = [0]}, %i: tensor<1xi32> {seed.range = [3, 3]}) -> tensor<i64> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %e = view.expand %i to [%n] : tensor<1xi32> -> tensor<?xi32>
  %g = view.gather %x[%e] axes [0] : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
  %y = axis.reduce argmax %g axes [0] : (tensor<?xf32>) -> tensor<i64>
  return %y : tensor<i64>
}

func.func @a_quotient_that_is_zero(%x: tensor<?x1xf32> {seed.shape = [0, 1]}, %m: index {seed.value = 0}) -> tensor<i64> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x1xf32>
  %e = view.expand %x to [%n, %m] : tensor<?x1xf32> -> tensor<?x?xf32>
  %c = arith.muli %n, %m : index
  %r = view.reshape %e to [%c] : tensor<?x?xf32> -> tensor<?xf32>
  %t = view.narrow %r axis 0 start 0 size %m : tensor<?xf32> -> tensor<?xf32>
  %s = axis.reduce argmax %t axes [0] : (tensor<?xf32>) -> tensor<i64>
  return %s : tensor<i64>
}
