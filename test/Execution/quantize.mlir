// DEFINE: %{run} = qkit-run %s --input 10=0.5,1.5,2.5,-0.5,-9,300,inf,-inf,nan,-0 --input 1=143.5
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 1.0:3>
!s8 = !quant.uniform<i8:f32, 0.5:-1>
!s16 = !quant.uniform<i16:f32, 1.0>
!narrow = !quant.uniform<i8<-7:7>:f32, 1.0>
!coarse = !quant.uniform<u8:f32, 41.0>

func.func @model(%x: tensor<10xf32>, %tie: tensor<1xf32>)
    -> (tensor<10x!u8>, tensor<10x!s8>, tensor<10x!s16>, tensor<10xf32>, tensor<1x!coarse>) {
  // Ties go to even before the zero point is added. Infinities saturate, and NaN is zero.
  // CHECK: output0: uint8[10] = 3 5 5 3 0 255 255 0 3 3
  %0 = qkit.quantize %x : tensor<10xf32> to tensor<10x!u8>
  // CHECK: output1: int8[10] = 0 2 4 -2 -19 127 127 -128 -1 -1
  %1 = qkit.quantize %x : tensor<10xf32> to tensor<10x!s8>
  // CHECK: output2: int16[10] = 0 2 2 0 -9 300 32767 -32768 0 0
  %2 = qkit.quantize %x : tensor<10xf32> to tensor<10x!s16>
  // CHECK: output3: float32[10] = 0 2 2 0 -7 7 7 -7 0 0
  %codes = qkit.quantize %x : tensor<10xf32> to tensor<10x!narrow>
  %3 = qkit.dequantize %codes : tensor<10x!narrow> to tensor<10xf32>
  // This is 3.5 steps. Multiplying by the f32 nearest to 1/41 would fall short, and give 3.
  // CHECK: output4: uint8[1] = 4
  %4 = qkit.quantize %tie : tensor<1xf32> to tensor<1x!coarse>
  return %0, %1, %2, %3, %4
      : tensor<10x!u8>, tensor<10x!s8>, tensor<10x!s16>, tensor<10xf32>, tensor<1x!coarse>
}
