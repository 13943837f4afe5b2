// Packs three rows, and sums bags of them. At 8 bits, rows of two values are exact.
func.func @model(%rows: tensor<3x2xf32> {qkit.name = "rows"},
                 %indices: tensor<?xi32> {qkit.name = "indices"},
                 %lengths: tensor<?xi32> {qkit.name = "lengths"})
    -> (tensor<?x2xf32> {qkit.name = "sums"}) {
  %table = qkit.rowwise_quantize %rows {bits = 8} : (tensor<3x2xf32>) -> tensor<3x10xui8>
  %sums = qkit.sparse_lengths_reduce %table, %indices, %lengths {bits = 8}
      : (tensor<3x10xui8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x2xf32>
  return %sums : tensor<?x2xf32>
}
