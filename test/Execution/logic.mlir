// DEFINE: %{run} = qkit-run %s --input 4=nan,-0,1,inf --input 4=nan,0,2,inf \
// DEFINE:   --input 4=-7,7,5,-2147483648 --input 4=2,-2,0,-1
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!floats = tensor<4xf32>
!integers = tensor<4xi32>
!booleans = tensor<4xui1>

func.func @model(%x: !floats, %y: !floats, %a: !integers, %b: !integers)
    -> (!booleans, !booleans, !floats, !integers, !integers) {
  // CHECK: output0: {{.*}}[4] = 1 0 1 0
  %unequal = qkit.compare %x, %y {predicate = #qkit.predicate<ne>}
      : (!floats, !floats) -> !booleans
  %less = qkit.compare %a, %b {predicate = #qkit.predicate<lt>}
      : (!integers, !integers) -> !booleans
  // CHECK: output1: {{.*}}[4] = 1 0 0 0
  %both = qkit.integer %unequal, %less {kind = #qkit.operation<min>}
      : (!booleans, !booleans) -> !booleans
  %difference = qkit.sub %x, %y : (!floats, !floats) -> !floats
  // CHECK: output2: float32[4] = nan 0 -1 inf
  %chosen = qkit.select %unequal, %difference, %y : (!booleans, !floats, !floats) -> !floats
  // CHECK: output3: int32[4] = -1 1 5 0
  %rem = qkit.integer %a, %b {kind = #qkit.operation<rem>} : (!integers, !integers) -> !integers
  // CHECK: output4: int32[4] = 1 -1 5 0
  %mod = qkit.integer %a, %b {kind = #qkit.operation<mod>} : (!integers, !integers) -> !integers
  return %unequal, %both, %chosen, %rem, %mod
      : !booleans, !booleans, !floats, !integers, !integers
}
