// RUN: not qkit-opt %s --qkit-plan-memory 2>&1 | FileCheck %s --check-prefix=UNFUSED
// RUN: not qkit-opt %s --qkit-fuse --qkit-plan-memory 2>&1 | FileCheck %s --check-prefix=UNSCHEDULED
// RUN: not qkit-opt %s --qkit-fuse --qkit-schedule=target=generic --qkit-plan-memory 2>&1 \
// RUN:   | FileCheck %s --check-prefix=HUGE

// UNFUSED: error: 'qkit.relu' op is outside a kernel; run qkit-fuse first
// UNSCHEDULED: error: 'func.func' op is not scheduled; run qkit-schedule first
// HUGE: error: {{.*}} needs a buffer of shape [?, 1048576], which has over 2^40 elements
func.func @model(%x: tensor<?x1048576xf32>)
    -> tensor<?x1048576xf32> attributes {qkit.chunk = 1048577} {
  %0 = qkit.relu %x : tensor<?x1048576xf32>
  %1 = qkit.softmax %0 {axis = 1} : (tensor<?x1048576xf32>) -> tensor<?x1048576xf32>
  return %1 : tensor<?x1048576xf32>
}
