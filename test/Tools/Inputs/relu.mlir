func.func @model(%x: tensor<?x3xf32> {qkit.name = "x"}) -> (tensor<?x3xf32> {qkit.name = "y"}) {
  %0 = qkit.relu %x : tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}
