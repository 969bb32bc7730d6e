version: 1
summary: OpenCV 4's dnn module, through readNetFromTensorflow. OpenCV 5 has no such importer.
source: Its importer, modules/dnn/src/tensorflow/tf_importer.cpp, and small graphs run in opencv-python 4.14.
tested: true

ops: >
  Placeholder Const Identity NoOp Conv2D Conv3D DepthwiseConv2dNative Conv2DBackpropInput MatMul BiasAdd
  FusedBatchNorm FusedBatchNormV3 LRN MaxPool MaxPool3D AvgPool AvgPool3D Mean Sum Max ArgMax ArgMin
  Add AddV2 AddN Sub Mul RealDiv Square Sqrt Reciprocal Exp Log Abs Sign Floor Ceil Round Erf ClipByValue
  Sin Cos Tan Sinh Cosh Asin Acos Atan Asinh Acosh Atanh
  Relu Relu6 LeakyRelu Elu Selu Sigmoid Tanh Softplus Softsign Softmax
  Reshape Squeeze ExpandDims Transpose Concat ConcatV2 Pack Split Slice StridedSlice Pad MirrorPad
  ResizeBilinear ResizeNearestNeighbor CropAndResize BlockLSTM Dequantize

defines: |
  let $images = find any Conv*|Depthwise*|*Pool()
  let $flat_biases = find any BiasAdd($x) where rank($x) == 2
  pattern Image = *() where rank(_) == 4
  pattern Vector = Const() where size(_) > 1
  pattern Short = $k @ Const() where is_abridged($k)
  pattern Side = StridedSlice(Shape())
  pattern Scale = Mul(Rsqrt(Add|AddV2(Const(), $epsilon @ Const())), $gamma @ Const()) where rank($gamma) == 1
  pattern Layer = MatMul|Conv2D|DepthwiseConv2dNative() | Mul(_, Vector())
  pattern Softmax3or4 = Softmax($x) where rank($x) in [3, 4]
  pattern Index = ArgMax|ArgMin($x) where rank($x) in [2, 4]
  pattern PerColumn = BiasAdd|Add|AddV2|Sub|Mul|RealDiv($x, Vector()) where rank($x) == 3
  pattern Dense = Reshape(MatMul(Reshape(Image()))) @ Image()
  pattern Narrow = Add|AddV2|Sub|Mul|RealDiv($a, $b)
    where rank(_) == 4 and shape(_)[3] > 1 and true in [not is_const($t) and shape($t)[-1:] == [1] for $t in [$a, $b]]
  def is_sliced_well($n) = $n.ellipsis_mask + $n.new_axis_mask + $n.shrink_axis_mask == 0
    and size($n.begin) == rank($n.input)

accepts:
  - Add|AddV2(Mul(_, $scale @ Scale()), Sub(Const(), Mul(Const(), $scale)))
  - Reshape(_, Pack([Side(), Const()] | [Side(), Const(), Const()]))
  - Conv2DBackpropInput(Pack([Side(), Mul(Side()) | Add(Mul(Side())), Mul(Side()) | Add(Mul(Side())), _]))
  - Maximum(Mul($x, Const()), $x)
  - Maximum(Minimum(_, Const()), Const())
  - |
    BatchToSpaceND(Conv2D|DepthwiseConv2dNative(SpaceToBatchND(_, $block, [[$a, $a], [$b, $b]])), _, [[0, 0], [0, 0]])
    where not is_abridged($block)

rules:
  - cause: a computed constant, where OpenCV needs a Const
    select: '* where is_const(_) and op(_) not in ["Const", "Identity", "NoOp", "Dequantize"] and readers(_) > 0'
    mend: use "std/strip-debug"; fold constants
  - cause: a loop
    select: LoopCond|*While()
    mend: [unroll loops, 'use "std/strip-training"(strict=false); fold constants; unroll loops']
  - cause: a node that nothing needs
    select: Placeholder|Const() where readers(_) == 0
    mend: [prune, 'use "std/strip-debug"; prune']
  - cause: a convolution that leaves out its data_format, from which OpenCV learns the layout
    select: Conv2D|DepthwiseConv2dNative() where "data_format" not in attrs(_)
    mend: set data_format = _.data_format on any Conv2D|DepthwiseConv2dNative|BiasAdd|FusedBatchNorm*|MaxPool|AvgPool()
  - cause: a dilated convolution, whose dilations OpenCV ignores
    select: SpaceToBatchND() | Conv2D|DepthwiseConv2dNative() where op(_) == "SpaceToBatchND" or _.dilations != [1] * 4
    mend: use "std/lower/dilations"
  - cause: a constant that comes first in Sub or RealDiv
    select: Sub|RealDiv($k) where is_const($k)
    mend: use "std/lower/neg"
  - cause: a slice or stack that OpenCV misreads
    select: StridedSlice|Pack() where not is_sliced_well(_) if op(_) == "StridedSlice" else _.axis != 0
    mend: ['use "std/static-shapes"', 'use "std/lower/slices"']
  - cause: a sum that OpenCV takes for a bias
    select: |
      Add|AddV2|BiasAdd($a @ Layer(), $b)
      where readers($a) > 1 if is_const($b) else op($a) in ["MatMul", "Mul"]
    mend: use "std/opencv/fusions"
  - cause: an op along the last axis, where OpenCV has the channels elsewhere
    select: Softmax3or4() | Index() | PerColumn() | Narrow() | Dense() | LogSoftmax()
    mend: ['use "std/merge-reshapes"', 'use "std/opencv/channels"']
  - cause: a change of shape that OpenCV gets wrong
    select: |
      ExpandDims|Squeeze|Reshape($x)
      where op($x) == "Placeholder" if op(_) == "ExpandDims"
        else _.squeeze_dims not in [[1, 2], [2, 1]] if op(_) == "Squeeze"
        else rank(_) == 4 and rank($x) < 4 and prod(shape(_)[1:3]) > 1 and shape(_)[3] > 1
          or $flat_biases and rank($x) == 3 or ($flat_biases or $images) and op($x) == "Placeholder" and rank($x) < 4
    mend: ['use "std/merge-reshapes"', 'use "std/opencv/reshapes"']
  - cause: a reduction other than of an image along one axis, or along height and width
    select: |
      Mean|Sum|Max($x, $axes) where rank($x) != 4 or not is_const($axes) or size($axes) > 1 and value($axes) != [1, 2]
    mend: use "std/merge-reshapes"
  - cause: a product whose right side is no plain constant
    select: MatMul(_, $w) where _.transpose_a or _.transpose_b or not is_const($w)
  - cause: a constant that differs from place to place in an image
    select: Add|AddV2|Sub|Mul|RealDiv(Image(), $k) where is_const($k) and size($k) > 1 and size($k) != shape($k)[-1]
  - cause: a Transpose of an image other than between NHWC and NCHW
    select: |
      Transpose(Image(), $perm) where not is_const($perm) or value($perm) not in [[0, 3, 1, 2], [0, 2, 3, 1], range(4)]
  - cause: a constant that lists one of its many equal values
    select: |
      *(Short()) | *(_, Short()) | *(_, _, Short()) | *(_, _, _, Short()) | ConcatV2([_, Short()] | [Short(), _])
      where op(_) not in ["Identity", "Mul", "Add", "AddV2", "Sub", "RealDiv"] or value($k) == 0
    mend: use "std/opencv/constants"
