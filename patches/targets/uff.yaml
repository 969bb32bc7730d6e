version: 1
summary: TensorRT's UFF converter and parser, which TensorRT 9 has removed.
source: converter_functions.py in NVIDIA's uff package. Plugin ops are named *_TRT; declare them with `extern op`.
tested: false

ops: >
  Placeholder Const Identity Add Sub Mul Div RealDiv Maximum Minimum Neg Abs Sqrt Rsqrt Square Exp Log Pow Relu Relu6
  LeakyRelu Tanh Sigmoid Softmax ArgMax ArgMin Sum Mean Max Min Prod Shape ExpandDims Squeeze Reshape Transpose Pack
  ConcatV2 StridedSlice Pad MaxPool AvgPool LRN MatMul Conv2D DepthwiseConv2dNative Conv2DBackpropInput BiasAdd
  FusedBatchNorm *_TRT

accepts:
  - BatchToSpaceND(Conv2D|DepthwiseConv2dNative(SpaceToBatchND(_, _, [[$a, $a], [$b, $b]])), _, [[0, 0], [0, 0]])

rules:
  - cause: a permutation, axis or weight that is no Const
    select: |
      Transpose|ExpandDims|ArgMax|ArgMin|ConcatV2|BiasAdd|Conv2D|DepthwiseConv2dNative|MatMul(_, $k)
      where op($k) not in ["Const", "Identity"] or not is_const($k)
    mend: ['use "std/static-shapes"', fold constants]
  - cause: a slice with an ellipsis or a new axis
    select: StridedSlice() where _.ellipsis_mask or _.new_axis_mask
    mend: use "std/lower/slices"
  - cause: an input whose sizes are not known, the batch aside
    select: Placeholder() where rank(_) < 0 or -1 in shape(_)[1:]

mends:
  AddV2: set op = Add on any AddV2()
  FusedBatchNormV3: ['use "std/fold-batch-norms"', 'use "std/tf1"(version=1.12)']
