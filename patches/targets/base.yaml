version: 1
summary: What holds for every target, and which patch says each op in simpler ones.

rules:
  - cause: an input for dropout or the learning phase
    select: '*keep_prob*|*learning_phase* @ Placeholder()'
    mend: use "std/strip-training"(strict=false)
  - cause: an update of a variable that freezing has made a constant
    select: RefSwitch|Assign*($variable) where is_const($variable)
    mend: use "std/strip-training"(strict=false)

mends:
  "*": [fold constants]
  Assert Print PrintV2 CheckNumerics CheckNumericsV2 StopGradient PreventGradient Snapshot Identity IdentityN NoOp:
    use "std/strip-debug"
  PartitionedCall StatefulPartitionedCall: inline functions
  Switch Merge If StatelessIf PlaceholderWithDefault: ['use "std/strip-training"(strict=false)', unroll loops]
  Enter Exit LoopCond NextIteration While StatelessWhile:
    - unroll loops
    - use "std/strip-training"(strict=false); use "std/static-shapes"; unroll loops
  Shape Size Rank Prod Range Fill ZerosLike: ['use "std/static-shapes"', fold constants]
  Cast: [fold constants, 'use "std/float-input"']
  Pack Unpack SplitV ReverseV2 StridedSlice: ['use "std/static-shapes"', 'use "std/lower/slices"']
  GatherV2 Gather: ['use "std/static-shapes"', fold constants]
  Tile: [fold constants, 'use "std/lower/upsampling"']
  SpaceToBatchND BatchToSpaceND: use "std/dilated-convs"
  FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3: ['use "std/fold-batch-norms"', 'use "std/lower/fused-batch-norm"']
  Rsqrt Log1p Expm1 Pow: [fold constants, 'use "std/lower/powers"']
  RandomUniform StatelessRandomUniformV2: use "std/strip-training"(strict=false)
  AddN: use "std/lower/add-n"
  BatchMatMul BatchMatMulV2 BatchMatMulV3: use "std/lower/batch-matmul"
  ClipByValue: use "std/lower/clip-by-value"
  DepthToSpace SpaceToDepth: use "std/lower/depth-to-space"
  Dequantize: use "std/lower/dequantize"
  Einsum: use "std/lower/einsum"
  Elu Selu: use "std/lower/elu"
  Erf Erfc: use "std/lower/gelu"
  LeakyRelu: use "std/lower/leaky-relu"
  LogSoftmax: use "std/lower/log-softmax"
  Maximum Minimum: [fold constants, 'use "std/lower/maximum"']
  Neg: [fold constants, 'use "std/lower/neg"']
  Relu6: use "std/lower/relu6"
  Select SelectV2 Greater: use "std/lower/prelu"
  Softplus: use "std/lower/softplus"
  Softsign: use "std/lower/softsign"
  SquaredDifference: use "std/lower/squared-difference"
