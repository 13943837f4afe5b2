func.func @main(%x: tensor<?x?x?x3xf32>) -> tensor<?x1x1x3xf32> {
  %0 = qkit.avg_pool %x : (tensor<?x?x?x3xf32>) -> tensor<?x1x1x3xf32>
  return %0 : tensor<?x1x1x3xf32>
}
