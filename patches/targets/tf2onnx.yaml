version: 1
summary: tf2onnx at its default opset 15, with the result run in ONNX Runtime.
source: The handlers that tf2onnx 1.17 registers, and its errors on real and small graphs.
tested: true
folds: true

ops: >
  Abs Acos Acosh Add AddN AddV2 AdjustContrastv2 AdjustHue AdjustSaturation All Any ArgMax ArgMin AsString Asin Asinh
  Atan Atan2 Atanh AvgPool AvgPool3D BatchMatMul* BatchToSpaceND BiasAdd BiasAddV1 Bincount BroadcastTo CTCGreedyDecoder
  Cast Ceil CheckNumerics ClipByValue CombinedNonMaxSuppression ComplexAbs Concat ConcatV2 Const Conv2D
  Conv2DBackpropInput Conv3D Conv3DBackpropInputV2 Cos Cosh CropAndResize CudnnRNN Cumprod Cumsum DenseBincount
  DepthToSpace DepthwiseConv2dNative Div DivNoNan DynamicPartition DynamicStitch Einsum Elu EnsureShape Equal Erf Exp
  ExpandDims ExtractImagePatches FFT FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Fill Floor FloorDiv FloorMod
  FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 Gather GatherNd GatherV2 Greater GreaterEqual HashTableV2 Identity
  IdentityN If InvertPermutation IsFinite IsInf IsNan LRN LSTMBlockCell LeakyRelu LeftShift Less LessEqual Log
  LogSoftmax LogicalAnd LogicalNot LogicalOr LookupTableFindV2 LookupTableSizeV2 MatMul MatrixBandPart MatrixDeterminant
  MatrixDiag* MatrixSetDiagV3 Max MaxPool MaxPool3D MaxPoolV2 MaxPoolWithArgmax Maximum Mean Min Minimum MirrorPad Mul
  Multinomial Neg NoOp NonMaxSuppressionV* NotEqual OneHot OnesLike Pack Pad PadV2 Placeholder* Pow Prod RFFT RFFT2D
  Ragged* RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt Range RealDiv Reciprocal Relu Relu6 Reshape
  ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ReverseSequence ReverseV2 RightShift Rint Roll Round
  Rsqrt ScatterNd SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum Select SelectV2 Selu Shape Sigmoid Sign Sin
  Sinh Size Slice Softmax Softplus Softsign SpaceToBatchND SpaceToDepth SparseSegment* SparseToDense Split SplitV Sqrt
  Square SquaredDifference Squeeze StatelessIf StatelessWhile StopGradient StridedSlice StringLower StringToNumber
  StringUpper Sub Sum Tan Tanh TensorListFromTensor TensorListGetItem TensorListLength TensorListReserve
  TensorListResize TensorListSetItem TensorListStack TensorScatterUpdate Tile TopKV2 Transpose TruncateDiv Unique
  UniqueWithCounts Unpack UnsortedSegment* Where While ZerosLike Assert Switch Merge Enter Exit LoopCond NextIteration
  TensorArray*V3

rules:
  - cause: a loop over a tensor list that freezing has turned into Switch and Merge
    select: Enter(TensorListReserve|TensorListFromTensor())
    mend: unroll loops
  - cause: a loop that asks to be turned into Switch and Merge
    select: While|StatelessWhile(_lower_using_switch_merge=true)
    mend: set _lower_using_switch_merge = false on any While|StatelessWhile()
  - cause: an op that ONNX Runtime lacks for float64
    select: Conv2D|DepthwiseConv2dNative|AvgPool|LeakyRelu|Elu|Selu|Softplus|Erf(T=float64)
  - cause: an op that ONNX Runtime lacks for bfloat16
    select: Conv2D|DepthwiseConv2dNative|MatMul|AddV2|BiasAdd|Sub|Mul|RealDiv(T=bfloat16)
  - cause: a conditional on the last state of a TF1 loop
    select: Switch(TensorArrayReadV3(_, _, Exit()))
    mend: ['use "std/strip-training"(strict=false)', unroll loops]
