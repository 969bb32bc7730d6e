version: 1
summary: TensorFlow Lite (LiteRT) with its built-in ops alone, through TFLiteConverter.from_frozen_graph.
source: >
  The converter's own errors, on small graphs, in TensorFlow 2.22. Rare ops are listed by TFLite's op names, untested.
tested: true
folds: true

ops: >
  Placeholder PlaceholderWithDefault Const Identity IdentityN NoOp StopGradient Snapshot Assert CheckNumerics
  EnsureShape PartitionedCall StatefulPartitionedCall If StatelessIf While StatelessWhile Switch Merge Enter Exit
  LoopCond NextIteration Conv2D Conv3D DepthwiseConv2dNative Conv2DBackpropInput Conv3DBackpropInputV2 MatMul
  BatchMatMul* Einsum BiasAdd FusedBatchNorm FusedBatchNormV3 LRN MaxPool AvgPool Mean Sum Max Min Prod All Any ArgMax
  ArgMin Cumsum TopKV2 Add AddV2 AddN Sub Mul Div RealDiv DivNoNan MulNoNan FloorDiv FloorMod Maximum Minimum Pow
  SquaredDifference Atan2 Neg Abs Sign Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Lgamma Floor Ceil Round Sin Cos
  Cast Relu Relu6 LeakyRelu Elu Selu Sigmoid Tanh Softplus Softsign Softmax LogSoftmax Equal NotEqual Greater
  GreaterEqual Less LessEqual LogicalAnd LogicalOr LogicalNot Select SelectV2 Where IsNan Reshape Squeeze ExpandDims
  Transpose Concat ConcatV2 Pack Unpack Split SplitV Slice StridedSlice Pad PadV2 MirrorPad Tile ReverseV2
  ReverseSequence Gather GatherV2 GatherNd ScatterNd OneHot Unique SparseToDense SegmentSum UnsortedSegment*
  SpaceToDepth DepthToSpace SpaceToBatchND BatchToSpaceND BroadcastTo BroadcastArgs MatrixSetDiag* Shape
  ShapeN Size Rank Fill Range ZerosLike OnesLike ResizeBilinear ResizeNearestNeighbor NonMaxSuppressionV4
  NonMaxSuppressionV5 FakeQuantWithMinMax* RandomUniform RandomStandardNormal Multinomial RFFT RFFT2D ComplexAbs Real
  Imag TensorListFromTensor TensorListGetItem TensorListSetItem TensorListStack TensorListReserve TensorListLength
  HashTableV2 LookupTableFindV2 LookupTableImportV2 LookupTableSizeV2 Bucketize BitwiseXor RightShift MatrixDiag
  MatrixDiagV2 MatrixDiagV3 NonMaxSuppressionV3 QuantizeAndDequantizeV2 QuantizeAndDequantizeV4 ToBool Inv Rint IsFinite
  IsInf TruncateDiv Xdivy Xlogy Xlog1py L2Loss Roll

accepts:
  - Mul(Mul(0.5, $x), Erfc(Mul(Neg($x), Const())))
  - Mul(Mul(0.5, $x), Add|AddV2(1, Erf(RealDiv|Mul($x, Const()))))

rules:
  - cause: a loop over TF1 tensor arrays, or over lists that freezing has put in Switch and Merge
    select: TensorArrayV3() | Enter(TensorListReserve|TensorListFromTensor())
    mend: [unroll loops, 'use "std/strip-training"(strict=false); fold constants; unroll loops']
  - cause: a tensor list whose items have no fixed shape
    select: TensorListReserve($shape) where not is_const($shape) or -1 in reshape($shape, [-1])
    mend: [unroll loops, 'use "std/strip-training"(strict=false); fold constants; unroll loops']
  - cause: an op that TFLite lacks for float16 or float64
    select: |
      Conv2D|DepthwiseConv2dNative|Pad|MaxPool|AvgPool|Relu|LeakyRelu|Elu|Selu|Softplus|Erf|Sigmoid(T=float16|float64)
      | MatMul|AddV2|Mul|Tanh|Softmax|Mean|Exp(T=float64)
  - cause: an op that TFLite lacks for bfloat16
    select: |
      Conv2D|DepthwiseConv2dNative|Pad|MaxPool|AvgPool|Relu|Relu6|LeakyRelu|Elu|Selu|Softplus|Erf|Sigmoid(T=bfloat16)
      | MatMul|BatchMatMul*|AddV2|BiasAdd|Sub|Mul|RealDiv|Tanh|Softmax|Mean|Exp|Rsqrt|ConcatV2(T=bfloat16)
      | GatherV2(Tparams=bfloat16)
  - cause: a product of matrices of whole numbers
    select: MatMul|BatchMatMul|BatchMatMulV2(T=int32|int64)
  - cause: a SpaceToBatchND over three axes
    select: SpaceToBatchND(_, $block) where size($block) > 2
  - cause: a Roll whose sizes are not known
    select: Roll() where size(_) < 0
  - cause: an Einsum whose sizes are not known
    select: Einsum() where size(_) < 0 or len(_.inputs) != 2
    mend: use "std/lower/einsum"
