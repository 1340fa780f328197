func.func @main(%whole: tensor<2x!quant.uniform<i8:f32, 0.5:-3>>, %unsigned: tensor<!quant.uniform<u4:bf16, 2.0>>,
                %sliced: tensor<2x!quant.uniform<i8<-127:127>:f32:0, {0.5, 0.25:1}>>) {
  %0 = stablehlo.uniform_dequantize %whole : (tensor<2x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2xf32>
  return
}
