version: 1
models:
  - model: models/*
    patches: [std/deploy]
    outputs:
      - output: dist/{name}.pb
      - output: dist/{name}-npu.pb
        patches: [patches/npu.gpatch]
        params: {batch: 1}
        target: tflite
