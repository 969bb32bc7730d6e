version: 1
summary: Netrans, the compiler for the Pnna NPU.
source: >
  Its manual, which lists Python functions. The ops here are those that the functions make in TensorFlow 1.15 and 2.
  The compiler itself could not be run.
tested: false

ops: >
  Placeholder Const Identity NoOp StopGradient Abs Add AddV2 AddN Sub Mul RealDiv FloorDiv Neg Pow Exp Floor Sqrt Rsqrt
  Square Maximum Minimum ClipByValue Cast Equal NotEqual Greater GreaterEqual Less LessEqual LogicalOr LogicalAnd Where
  Select SelectV2 Mean Sum ArgMin ArgMax SquaredDifference Relu Relu6 LeakyRelu Elu Sigmoid Tanh Softmax
  Conv2D Conv3D DepthwiseConv2dNative Conv2DBackpropInput BiasAdd MatMul BatchMatMul BatchMatMulV2 AvgPool MaxPool
  MaxPoolWithArgmax FusedBatchNorm FusedBatchNormV3 LRN Reshape ExpandDims Squeeze Transpose ConcatV2 Pack Unpack Split
  SplitV Slice StridedSlice Pad PadV2 MirrorPad Tile ReverseV2 ReverseSequence Gather GatherV2 GatherNd ScatterNd
  SpaceToDepth DepthToSpace SpaceToBatchND BatchToSpaceND ResizeBilinear ResizeNearestNeighbor CropAndResize

rules:
  - cause: a second input
    select: Placeholder() where not is_first(_)
  - cause: an attr that is newer than TensorFlow 2.12
    select: |
      MatMul|BatchMatMul*|GatherNd|ScatterNd()
      where [$key for $key in attrs(_) if $key in ["grad_a", "grad_x", "bad_indices_policy"]]
    mend: unset grad_a, grad_b, grad_x, grad_y, bad_indices_policy on any MatMul|BatchMatMul*|GatherNd|ScatterNd()
  - cause: a loop, which the manual knows only as dynamic_rnn makes it
    select: LoopCond|*While()
    mend: [unroll loops, 'use "std/strip-training"(strict=false); fold constants; unroll loops']
  - cause: an input whose sizes are not known, the batch aside
    select: Placeholder() where rank(_) < 0 or -1 in shape(_)[1:]

defines: |
  let $inputs = find any Placeholder()
  def is_first($input) = $input == $inputs[0]
