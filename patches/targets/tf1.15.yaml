version: 1
summary: TensorFlow 1.15 on a CPU.
source: The difference between the op definitions of TensorFlow 1.15.5 and 2.22, for the ops that patchlang can run.
tested: true

without: >
  Anonymous*Table* BandedTriangularSolve BatchMatMulV3 BesselI0 BesselI1 BesselJ* BesselK* BesselY* CTCLossV2
  CheckNumericsV2 Conv Conv2DBackprop*V2 Dawsn DecodeImage DecodeWebP DenseBincount *CountSparseOutput DeviceIndex Eig
  *TensorMap* Erfinv Expint ExtractGlimpseV2 *FFTND Fresnel* ImageProjectiveTransformV* IsotonicRegression
  Matrix*Diag*V3 Ndtri ParseExampleV2 ParseSequenceExampleV2 QuantizeAndDequantizeV4 RaggedBincount RaggedCross
  RaggedFillEmptyRows RngReadAndSkip *ScatterNdM* Segment*V2 SparseBincount SparseCrossV2 SparseCrossHashed Spence
  StatelessCase StatelessRandom*V2 StatelessRandomGet* StatelessShuffle StatelessTruncatedNormalV2 TensorScatterM*
  ToBool Uniform*uantize* Xlog1py

rules:
  - cause: an attr that TensorFlow 1.15 does not know
    select: |
      MatMul|BatchMatMul*|FusedBatchNorm*|DepthwiseConv2dNative|MaxPool|Dequantize|QuantizeV2()
      | GatherNd|*Scatter*|*RFFT*|TopKV2|TensorList*Item()
      where [$key for $key in attrs(_) if $key in ["grad_a", "grad_x", "exponential_avg_factor", "explicit_paddings",
             "narrow_range", "bad_indices_policy", "Treal", "Tk", "Tshape", "resize_if_index_out_of_bounds"]]
    mend: use "std/tf1"
  - cause: a channels-first layer, which its CPU kernels do not run
    select: Conv2D|Conv2DBackpropInput|DepthwiseConv2dNative|MaxPool|AvgPool(data_format="NCHW")
    mend: use "std/nhwc"

mends:
  Conv BatchMatMulV3 CheckNumericsV2 StatelessCase QuantizeAndDequantizeV4 Xlog1py ToBool: use "std/tf1"
