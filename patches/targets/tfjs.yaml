version: 1
summary: TensorFlow.js, as a graph model from tensorflowjs_converter.
source: tfjs-converter/docs/supported_ops.md in the tfjs repository.
tested: false
folds: true

ops: >
  Placeholder PlaceholderWithDefault Const Identity IdentityN NoOp Print Snapshot StopGradient FakeQuantWithMinMaxVars
  Add AddN AddV2 BiasAdd Div DivNoNan FloorDiv FloorMod Maximum Minimum Mod Mul Pow RealDiv SquaredDifference Sub Abs
  Acos Acosh Asin Asinh Atan Atan2 Atanh Ceil ClipByValue Complex ComplexAbs Cos Cosh Elu Erf Exp Expm1 Floor Imag IsNan
  LeakyRelu Log Log1p Neg Real Reciprocal Relu Relu6 Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Sqrt Square Tan
  Tanh Enter Exit LoopCond Merge NextIteration Switch If StatelessIf While StatelessWhile TensorArray*V3 TensorList*
  EmptyTensorList AvgPool AvgPool3D Conv2D Conv2DBackpropInput Conv3D DepthwiseConv2dNative Dilation2D MaxPool MaxPool3D
  MaxPoolWithArgmax Fill LinSpace Multinomial OneHot OnesLike RandomStandardNormal RandomUniform Range TruncatedNormal
  ZerosLike ListDiff NonMaxSuppressionV* Where LowerBound UpperBound TopKV2 Unique UniqueV2 Rank Shape ShapeN Size Equal
  Greater GreaterEqual Less LessEqual LogicalAnd LogicalNot LogicalOr NotEqual Select SelectV2 HashTable HashTableV2
  LookupTableFind* LookupTableImport* LookupTableSize* CropAndResize ResizeBilinear ResizeNearestNeighbor
  ImageProjectiveTransformV3 BatchMatMul BatchMatMulV2 Einsum MatMul MatrixBandPart Transpose EuclideanNorm
  FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 LogSoftmax LRN Softmax SparseToDense All Any ArgMax ArgMin Bincount
  DenseBincount Max Mean Min Prod Sum Cumprod Cumsum Concat ConcatV2 Gather GatherNd GatherV2 Pack Reverse ReverseV2
  ScatterNd Slice Split SplitV StridedSlice Tile Unpack FFT IFFT IRFFT RFFT BatchToSpaceND BroadcastArgs BroadcastTo
  Cast DepthToSpace ExpandDims MirrorPad Pad PadV2 Reshape SpaceToBatchND Squeeze
